"""Plots and exports of TensorFlow's results."""

from floodmark._profiling import MB
from floodmark._series_visualizer import SeriesVisualizer

__all__ = ["MemoryVisualizer", "TensorFlowVisualizer"]


class MemoryVisualizer(SeriesVisualizer):
    """Draws what `TFMemoryProfiler.get_results()` or a tracker's `stop_tracking()` returns."""

    _framework, _usage_unit, _column = "TensorFlow", MB, "gpu_memory_mb"


TensorFlowVisualizer = MemoryVisualizer
