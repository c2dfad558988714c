"""Floodmark: a memory profiler for ML jobs."""

from floodmark._native import VERSION

__version__: str = VERSION
