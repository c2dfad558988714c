"""Plots and exports of JAX's results."""

from floodmark._series_visualizer import SeriesVisualizer

__all__ = ["MemoryVisualizer"]


class MemoryVisualizer(SeriesVisualizer):
    """Draws what `JAXMemoryProfiler.get_results()` or a tracker's `stop_tracking()` returns."""

    _framework, _usage_unit, _column = "JAX", 1, "device_memory_mb"
