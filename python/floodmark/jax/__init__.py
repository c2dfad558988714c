"""Profiling and tracking JAX, which is imported only on first use."""

from floodmark import __version__ as __version__
from floodmark._lazy import exports as _exports

# Each name is here for type checkers, and again below for Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from floodmark.jax.analyzer import MemoryAnalyzer as MemoryAnalyzer
    from floodmark.jax.context_profiler import JAXProfiler as JAXProfiler
    from floodmark.jax.context_profiler import ProfiledFunction as ProfiledFunction
    from floodmark.jax.context_profiler import profile_context as profile_context
    from floodmark.jax.context_profiler import profile_function as profile_function
    from floodmark.jax.profiler import JAXMemoryProfiler as JAXMemoryProfiler
    from floodmark.jax.tracker import MemoryTracker as MemoryTracker
    from floodmark.jax.tracker import MemoryWatchdog as MemoryWatchdog
    from floodmark.jax.utils import get_device_info as get_device_info
    from floodmark.jax.utils import get_system_info as get_system_info
else:
    __getattr__, __dir__, __all__ = _exports(
        __name__,
        {
            "analyzer": "MemoryAnalyzer",
            "context_profiler": "JAXProfiler ProfiledFunction profile_context profile_function",
            "profiler": "JAXMemoryProfiler",
            "tracker": "MemoryTracker MemoryWatchdog",
            "utils": "get_device_info get_system_info",
        },
    )
