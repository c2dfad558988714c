"""Floodmark: a memory profiler for ML jobs. Its names are imported on first use."""

from floodmark._lazy import exports as _exports
from floodmark._native import VERSION as _VERSION
from floodmark._native import phase as phase

__version__: str = _VERSION

# Each name is here for type checkers, and again below for Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    pass
else:
    __getattr__, __dir__, __all__ = _exports(
        __name__,
        {
            "_native": "phase",
            "context_profiler": "profile_context profile_function",
            "cpu_profiler": "CPUMemoryProfiler CPUMemoryTracker",
            "device_collectors": "DeviceMemoryCapabilities DeviceMemoryCollector "
            "DeviceMemorySample build_device_memory_collector detect_torch_runtime_backend",
            "oom_flight_recorder": "OOMExceptionClassification OOMFlightRecorder "
            "OOMFlightRecorderConfig classify_oom_exception",
            "profiler": "GPUMemoryProfiler MemorySnapshot ProfileResult",
            "telemetry": "TelemetryEventV2 load_telemetry_events resolve_distributed_identity "
            "telemetry_event_from_record telemetry_event_to_dict validate_telemetry_record",
            "timeline_markers": "TimelineMarker derive_session_timeline_markers "
            "derive_timeline_markers timeline_marker_to_dict",
            "tracker": "MemoryTracker MemoryWatchdog TrackingEvent",
            "utils": "convert_bytes format_bytes get_gpu_info",
        },
    )
