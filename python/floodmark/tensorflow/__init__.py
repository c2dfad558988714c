"""Profiling and tracking TensorFlow, which is imported only on first use."""

from floodmark import __version__ as __version__
from floodmark._lazy import exports as _exports

# Each name is here for type checkers, and again below for Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from floodmark.tensorflow.analyzer import TensorFlowAnalyzer as TensorFlowAnalyzer
    from floodmark.tensorflow.analyzer import TensorFlowGapFinding as TensorFlowGapFinding
    from floodmark.tensorflow.context_profiler import TensorFlowProfiler as TensorFlowProfiler
    from floodmark.tensorflow.profiler import TFMemoryProfiler as TFMemoryProfiler
    from floodmark.tensorflow.tracker import MemoryTracker as MemoryTracker
    from floodmark.tensorflow.tracker import TensorFlowMemoryTracker as TensorFlowMemoryTracker
    from floodmark.tensorflow.utils import get_system_info as get_system_info
    from floodmark.tensorflow.visualizer import TensorFlowVisualizer as TensorFlowVisualizer
else:
    __getattr__, __dir__, __all__ = _exports(
        __name__,
        {
            "analyzer": "TensorFlowAnalyzer TensorFlowGapFinding",
            "context_profiler": "TensorFlowProfiler",
            "profiler": "TFMemoryProfiler",
            "tracker": "MemoryTracker TensorFlowMemoryTracker",
            "utils": "get_system_info",
            "visualizer": "TensorFlowVisualizer",
        },
    )
