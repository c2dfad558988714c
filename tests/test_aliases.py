"""The package's names, under each of its aliases."""

import importlib
import pickle
import sys

import pytest

import floodmark
from support import BUILD, PACKAGE_ENV, ROOT, execute, write_script

ALIASES = ["floodmark", "stormlog", "gpumemprof"]
NAMES = {
    "": """MemoryAnalyzer GapFinding
        GPUMemoryProfiler MemorySnapshot ProfileResult profile_context profile_function
        CPUMemoryProfiler CPUMemoryTracker MemoryTracker MemoryWatchdog TrackingEvent
        OOMFlightRecorder OOMFlightRecorderConfig OOMExceptionClassification classify_oom_exception
        TelemetryEventV2 TelemetryEventV4 telemetry_event_from_record telemetry_event_to_dict
        validate_telemetry_record load_telemetry_events resolve_distributed_identity
        DeviceMemoryCapabilities DeviceMemoryCollector DeviceMemorySample
        build_device_memory_collector detect_torch_runtime_backend TimelineMarker
        derive_timeline_markers derive_session_timeline_markers timeline_marker_to_dict get_gpu_info
        format_bytes convert_bytes MemoryVisualizer __version__""",
    ".analyzer": "MemoryAnalyzer MemoryPattern PerformanceInsight GapFinding",
    ".gap_analysis": "GapFinding",
    ".collective_attribution": "CollectiveAttributionResult CollectiveAttributionEvidence",
    ".tensorflow.analyzer": "MemoryAnalyzer GapFinding",
    ".jax.analyzer": "MemoryAnalyzer",
    ".profiler": "GPUMemoryProfiler MemorySnapshot ProfileResult",
    ".context_profiler": """profile_function profile_context get_global_profiler set_global_profiler
        start_monitoring stop_monitoring get_summary clear_results get_profile_results
        ProfiledModule MemoryProfiler profile_model_training""",
    ".cpu_profiler": "CPUMemoryProfiler CPUMemorySnapshot CPUProfileResult CPUMemoryTracker",
    ".tracker": "MemoryTracker MemoryWatchdog TrackingEvent",
    ".cuda_native_debug": "cuda_memory_history",
    ".derived_fields": "compute_event_fields",
    ".tensorflow.context_profiler": "ProfiledLayer profile_model get_global_profiler",
    ".tensorflow.utils": "get_gpu_info format_memory",
    ".jax.context_profiler": "JAXProfiler get_global_profiler",
    ".jax.utils": "get_backend_info format_memory",
    ".collector_health": "COLLECTOR_HEALTH_HEALTHY",
    ".device_collectors": """DeviceMemoryCollector DeviceMemorySample build_device_memory_collector
        detect_torch_runtime_backend""",
    ".exit_codes": "ExitCode",
    ".report": "load_report validate_report",
    ".oom_flight_recorder": """OOMFlightRecorder OOMFlightRecorderConfig OOMExceptionClassification
        classify_oom_exception""",
    ".phases": """PhaseHandle PhaseProtocolError PhaseReplayIndex PhaseSpan PhaseAttribution
        parse_phase_boundary is_phase_boundary_event format_phase_path summarize_phase_attribution
        phase_attribution_to_payload PHASE_ENTER_EVENT PHASE_EXIT_EVENT PHASE_SCOPE_METADATA_KEY""",
    ".session": """SessionSummary SESSION_STATUS_RUNNING SESSION_STATUS_COMPLETED
        SESSION_STATUS_INTERRUPTED SESSION_STATUS_INCOMPLETE create_session_summary
        update_session_summary finalize_session_summary session_summary_to_dict
        session_summary_from_dict sort_session_summaries select_default_session new_session_id
        now_ns""",
    ".telemetry": """TelemetryEvent TelemetryEventV2 TelemetryEventV3 TelemetryEventV4
        SCHEMA_VERSION_V2 SCHEMA_VERSION_V3 SCHEMA_VERSION_LATEST LoadedTelemetrySession
        load_telemetry_sessions load_telemetry_events resolve_distributed_identity""",
    ".telemetry_sink": """TelemetrySinkConfig AppendOnlyTelemetrySink read_telemetry_sink_manifest
        resolve_telemetry_sink_segment_paths""",
    ".timeline_markers": "TimelineMarker derive_timeline_markers timeline_marker_to_dict",
    ".telemetry_model": "ProjectedTelemetryRecord project_telemetry_mapping",
    ".visualizer": "MemoryVisualizer",
    ".tensorflow.visualizer": "MemoryVisualizer",
    ".jax.visualizer": "MemoryVisualizer",
    ".utils": "get_gpu_info format_bytes convert_bytes",
    ".tensorflow": """TensorFlowAnalyzer TensorFlowGapFinding TensorFlowVisualizer
        TFMemoryProfiler TensorFlowProfiler TensorFlowMemoryTracker MemoryTracker
        get_system_info __version__""",
    ".tensorflow.tracker": "MemoryTracker MemoryWatchdog",
    ".jax": """MemoryAnalyzer
        JAXMemoryProfiler MemoryTracker MemoryWatchdog JAXProfiler ProfiledFunction
        profile_function profile_context get_device_info get_system_info __version__""",
    ".jax.tracker": "MemoryTracker MemoryWatchdog",
}


@pytest.mark.parametrize("alias", ALIASES)
def test_every_name_is_the_same_object(alias):
    for path, names in NAMES.items():
        module = importlib.import_module(alias + path)
        assert module is sys.modules["floodmark" + path]
        assert module.__spec__.name == "floodmark" + path
        wanted = [*names.split(), *getattr(module, "__all__", ())]
        assert [name for name in wanted if not hasattr(module, name)] == []
    with pytest.raises(ModuleNotFoundError, match=f"{alias}.absent"):
        importlib.import_module(f"{alias}.absent")
    assert not hasattr(importlib.import_module(alias), "absent")


def test_gmprof():
    import gmprof

    assert gmprof.vram_overview is floodmark.gmprof.vram_overview
    assert gmprof.vram_profile is floodmark.gmprof.vram_profile


def test_pickles_load_under_any_name():
    event = floodmark.TrackingEvent(1.5, "sample", 1, 2, 0, 0)
    saved = pickle.dumps(event, protocol=0)
    for alias in ALIASES:
        assert pickle.loads(saved.replace(b"floodmark", alias.encode())) == event


def test_no_framework_is_loaded_and_a_missing_one_names_its_extra(tmp_path):
    script = write_script(
        tmp_path,
        """
        import sys
        import stormlog.jax, stormlog.tensorflow
        from stormlog import *

        CPUMemoryTracker().start_tracking()
        frameworks = ["torch", "tensorflow", "jax", "numpy"]
        assert not sys.modules.keys() & set(frameworks)
        sys.modules.update(dict.fromkeys(frameworks))
        print(MemoryTracker().backend)
        for use in (
            lambda: MemoryTracker("cuda"),
            stormlog.tensorflow.MemoryTracker,
            stormlog.jax.MemoryTracker,
        ):
            try:
                use()
            except ImportError as error:
                print(str(error).split()[-1])
        """,
    )
    done = execute(sys.executable, script, env=PACKAGE_ENV)
    extras = [f"'floodmark[{extra}]'" for extra in ("torch", "tf", "jax")]
    assert done.stdout.split() == ["cpu", *extras], done.stderr


def test_type_checkers_see_every_alias(tmp_path):
    lines = ["import gmprof.utils", "gmprof.vram_overview", "gmprof.utils.used_bytes"]
    for alias in ALIASES:
        for path, names in NAMES.items():
            module = importlib.import_module("floodmark" + path)
            listed = {*names.split(), *getattr(module, "__all__", ())}
            # A stub's star import passes on no name that starts with an underscore.
            wanted = sorted(listed - {"__version__"} if path else listed)
            lines += [f"def use{len(lines)}() -> None:"]
            lines += [f"    from {alias}{path} import {', '.join(wanted)}"]
    lines += ["import stormlog", "stormlog.CPUMemoryTracker(max_events='ten')"]
    script = write_script(tmp_path, "\n".join(lines))
    path = {"MYPYPATH": f"{ROOT / 'python'}:{BUILD / 'stubs'}"}
    options = ["--follow-imports=silent", "--no-site-packages"]
    done = execute(sys.executable, "-m", "mypy", *options, script, env=path, cwd=tmp_path)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1, done.stdout + done.stderr
    assert "max_events" in errors[0]


def test_tfmemprof_is_the_tensorflow_package():
    source = (
        "import sys, tfmemprof.tracker, stormlog.tensorflow as new; from tfmemprof import profiler;"
        "assert tfmemprof is new and tfmemprof.tracker.MemoryTracker is new.MemoryTracker;"
        "assert profiler.TFMemoryProfiler is new.TFMemoryProfiler;"
        "assert 'tensorflow' not in sys.modules"
    )
    done = execute(sys.executable, "-c", source, env=PACKAGE_ENV)
    assert done.returncode == 0, done.stderr
