"""Floodmark: a memory profiler for ML jobs. Its names are imported on first use."""

from floodmark._lazy import exports as _exports
from floodmark._native import VERSION as _VERSION
from floodmark._native import phase as phase

__version__: str = _VERSION

# Each name is here for type checkers, and again below for Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from floodmark.analyzer import GapFinding as GapFinding
    from floodmark.analyzer import MemoryAnalyzer as MemoryAnalyzer
    from floodmark.context_profiler import profile_context as profile_context
    from floodmark.context_profiler import profile_function as profile_function
    from floodmark.cpu_profiler import CPUMemoryProfiler as CPUMemoryProfiler
    from floodmark.device_collectors import DeviceMemoryCapabilities as DeviceMemoryCapabilities
    from floodmark.device_collectors import DeviceMemoryCollector as DeviceMemoryCollector
    from floodmark.device_collectors import DeviceMemorySample as DeviceMemorySample
    from floodmark.device_collectors import (
        build_device_memory_collector as build_device_memory_collector,
    )
    from floodmark.device_collectors import (
        detect_torch_runtime_backend as detect_torch_runtime_backend,
    )
    from floodmark.oom_flight_recorder import (
        OOMExceptionClassification as OOMExceptionClassification,
    )
    from floodmark.oom_flight_recorder import OOMFlightRecorder as OOMFlightRecorder
    from floodmark.oom_flight_recorder import OOMFlightRecorderConfig as OOMFlightRecorderConfig
    from floodmark.oom_flight_recorder import classify_oom_exception as classify_oom_exception
    from floodmark.profiler import GPUMemoryProfiler as GPUMemoryProfiler
    from floodmark.profiler import MemorySnapshot as MemorySnapshot
    from floodmark.profiler import ProfileResult as ProfileResult
    from floodmark.telemetry import TelemetryEventV2 as TelemetryEventV2
    from floodmark.telemetry import TelemetryEventV3 as TelemetryEventV3
    from floodmark.telemetry import TelemetryEventV4 as TelemetryEventV4
    from floodmark.telemetry import load_telemetry_events as load_telemetry_events
    from floodmark.telemetry import resolve_distributed_identity as resolve_distributed_identity
    from floodmark.telemetry import telemetry_event_from_record as telemetry_event_from_record
    from floodmark.telemetry import telemetry_event_to_dict as telemetry_event_to_dict
    from floodmark.telemetry import validate_telemetry_record as validate_telemetry_record
    from floodmark.timeline_markers import TimelineMarker as TimelineMarker
    from floodmark.timeline_markers import (
        derive_session_timeline_markers as derive_session_timeline_markers,
    )
    from floodmark.timeline_markers import derive_timeline_markers as derive_timeline_markers
    from floodmark.timeline_markers import timeline_marker_to_dict as timeline_marker_to_dict
    from floodmark.tracker import CPUMemoryTracker as CPUMemoryTracker
    from floodmark.tracker import MemoryTracker as MemoryTracker
    from floodmark.tracker import MemoryWatchdog as MemoryWatchdog
    from floodmark.tracker import TrackingEvent as TrackingEvent
    from floodmark.utils import convert_bytes as convert_bytes
    from floodmark.utils import format_bytes as format_bytes
    from floodmark.utils import get_gpu_info as get_gpu_info
    from floodmark.visualizer import MemoryVisualizer as MemoryVisualizer
else:
    __getattr__, __dir__, __all__ = _exports(
        __name__,
        {
            "_native": "phase",
            "analyzer": "GapFinding MemoryAnalyzer",
            "context_profiler": "profile_context profile_function",
            "cpu_profiler": "CPUMemoryProfiler",
            "device_collectors": "DeviceMemoryCapabilities DeviceMemoryCollector "
            "DeviceMemorySample build_device_memory_collector detect_torch_runtime_backend",
            "oom_flight_recorder": "OOMExceptionClassification OOMFlightRecorder "
            "OOMFlightRecorderConfig classify_oom_exception",
            "profiler": "GPUMemoryProfiler MemorySnapshot ProfileResult",
            "telemetry": "TelemetryEventV2 TelemetryEventV3 TelemetryEventV4 "
            "load_telemetry_events resolve_distributed_identity "
            "telemetry_event_from_record telemetry_event_to_dict validate_telemetry_record",
            "timeline_markers": "TimelineMarker derive_session_timeline_markers "
            "derive_timeline_markers timeline_marker_to_dict",
            "tracker": "CPUMemoryTracker MemoryTracker MemoryWatchdog TrackingEvent",
            "utils": "convert_bytes format_bytes get_gpu_info",
            "visualizer": "MemoryVisualizer",
        },
    )
