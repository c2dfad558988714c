"""Profiling and tracking this process's resident set. It needs no framework."""

from floodmark._cpu_profiler import CPUMemoryProfiler, CPUMemorySnapshot, CPUProfileResult
from floodmark.tracker import CPUMemoryTracker, TrackingEvent

__all__ = [
    "CPUMemoryProfiler",
    "CPUMemorySnapshot",
    "CPUMemoryTracker",
    "CPUProfileResult",
    "TrackingEvent",
]
