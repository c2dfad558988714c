"""The trackers without a framework. The checks that need one are in profiled/tracked_*.py."""

import csv
import ctypes
import json
import mmap
import os
import sys
import threading
import time

import numpy as np
import pytest

import floodmark
from floodmark import CPUMemoryTracker, MemoryTracker, MemoryWatchdog, _run
from floodmark.device_collectors import (
    DeviceMemoryCollector,
    DeviceMemorySample,
    DeviceMemorySampleResult,
)
from floodmark.telemetry import load_telemetry_sessions
from floodmark.telemetry_sink import TelemetrySinkConfig
from support import CACHE, MIB, PACKAGE_ENV, ROOT, execute, record_script, wait_for, write_script

NEVER = 3600  # an interval: only boundaries take readings


class Dial(DeviceMemoryCollector):
    """A device of 1000 MiB whose reading the test sets."""

    def __init__(self):
        self.mib, self.failure, self.partial, self.reads = 0, None, False, 0

    def name(self):
        return "dial"

    def is_available(self):
        return True

    def capabilities(self):
        return {"backend": "dial", "supports_device_total": True}

    def sample(self):
        self.reads += 1
        if self.failure:
            raise self.failure
        size = self.mib * MIB
        return DeviceMemorySample(size, size, size, None, 1000 * MIB, None, None, 0)

    def sample_with_diagnostics(self):
        if self.partial:
            errors = {"device_free_bytes": "no answer"}
            return DeviceMemorySampleResult(self.sample(), tuple(errors), errors)
        return super().sample_with_diagnostics()


def samples(tracker):
    return len(tracker.get_events("sample"))


def ticks(tracker, count=2):
    wanted = samples(tracker) + count
    wait_for(lambda: samples(tracker) >= wanted)


def turn(tracker, mib):
    tracker.collector.mib = mib
    ticks(tracker)


def touched(mib):
    return mmap.mmap(-1, mib * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def run_script(directory, source):
    done = execute(sys.executable, write_script(directory, source), env=PACKAGE_ENV, cwd=directory)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def dialled():
    with MemoryTracker(sampling_interval=0.005, collector=Dial()) as tracker:
        yield tracker


@pytest.mark.parametrize(
    "arguments",
    [
        {"sampling_interval": 0},
        {"sampling_interval": float("nan")},
        {"max_events": 0},
        {"rank": 2, "world_size": 2},
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        CPUMemoryTracker(**arguments)


def test_a_session_of_the_resident_set():
    tracker = CPUMemoryTracker(sampling_interval=0.005)
    assert tracker.get_session_summary() is None
    assert tracker.get_statistics()["current_memory_allocated"] > MIB
    with tracker:
        assert tracker.get_session_summary().status == "running"
        ticks(tracker)
        with touched(64):
            ticks(tracker)
        ticks(tracker)
    events, statistics = tracker.get_events(), tracker.get_statistics()
    assert [events[0].event_type, events[-1].event_type] == ["start", "stop"]
    assert statistics["peak_memory"] == max(e.memory_allocated for e in events)
    assert statistics["peak_memory"] - events[0].memory_allocated > 60 * MIB
    steps = [e.memory_change for e in events if e.event_type.endswith("allocation")]
    last = tracker.get_events("sample")[-1]
    assert sum(steps) == last.memory_allocated - events[0].memory_allocated
    assert last.device_used == last.memory_allocated < last.device_total
    assert statistics["session_status"] == "completed"
    assert tracker.get_statistics() == statistics

    with tracker:
        assert tracker.get_events("stop") == []
        assert tracker.get_session_summary().session_id != statistics["session_id"]


def test_a_spike_between_readings_is_the_peak_and_in_its_phase(tmp_path):
    out = run_script(
        tmp_path,
        f"""
        import floodmark
        with floodmark.CPUMemoryTracker({NEVER}) as tracker, tracker.phase("spike"):
            len(b"x" * (200 << 20))
        print(*(event.event_type for event in tracker.events))
        print(tracker.get_statistics()["peak_memory"] - tracker.events[0].memory_allocated >> 20)
        """,
    )
    order, rise = out.splitlines()
    assert order == "start phase_enter peak phase_exit stop"
    assert 195 <= int(rise) <= 205


def test_sampling_goes_on_while_the_gil_is_held():
    with CPUMemoryTracker(sampling_interval=0.002) as tracker:
        begun = time.time()
        ctypes.PyDLL(None).usleep(500_000)
        inside = [e for e in tracker.get_events("sample", since=begun) if e.timestamp < begun + 0.5]
    assert len(inside) > 5


def test_history_is_bounded_and_filtered():
    with CPUMemoryTracker(NEVER, max_events=10) as tracker:
        for step in range(20):
            tracker.enter_phase(f"step {step}").close()
    events, statistics = tracker.get_events(), tracker.get_statistics()
    assert len(events) == statistics["total_events"] == statistics["events_last_hour"] == 10
    assert statistics["history_dropped_events"] >= 32
    assert [e.context[-2:] for e in tracker.get_events("phase_exit", last_n=2)] == ["18", "19"]
    times = [event.timestamp for event in events]  # neighbours can share one
    assert tracker.get_events(since=times[6]) == events[times.index(times[6]) :]
    assert tracker.get_events(last_n=0, since=0) == events
    timeline = tracker.get_memory_timeline(60)
    assert timeline["timestamps"] == [events[0].timestamp]
    assert timeline["allocated"] == [events[-1].memory_allocated]
    with pytest.raises(ValueError, match="interval"):
        tracker.get_memory_timeline(0)
    tracker.clear_events()
    assert (tracker.get_events(), tracker.get_statistics()["peak_memory"]) == ([], 0)


def test_alerts_come_once_and_in_order(dialled):
    heard = []
    dialled.add_alert_callback(heard.append)
    turn(dialled, 830)
    turn(dialled, 964)
    assert [(e.event_type, e.context) for e in dialled.get_alerts()] == [
        ("warning", "WARNING: Memory usage at 83.0%"),
        ("warning", "Large allocation detected: 830.00 MB"),
        ("critical", "CRITICAL: Memory usage at 96.4%"),
        ("warning", "Large allocation detected: 134.00 MB"),
    ]
    wait_for(lambda: heard == dialled.get_alerts())
    assert heard[0].metadata["usage_percent"] == 83
    turn(dialled, 100)
    dialled.thresholds["memory_warning_percent"] = 5
    ticks(dialled)
    assert dialled.get_alerts(1)[0].context == "WARNING: Memory usage at 10.0%"
    dialled.enable_alerts = False
    turn(dialled, 999)
    assert dialled.get_statistics()["alert_count"] == 5
    with pytest.raises(ValueError, match="nonsense"):
        dialled.set_threshold("nonsense", 1)


def test_callbacks_that_raise_exit_or_hang_do_not_stall_sampling(dialled, caplog):
    entered, released = threading.Event(), threading.Event()
    dialled.add_alert_callback(lambda event: 1 / 0)
    dialled.add_alert_callback(lambda event: sys.exit(3))
    dialled.add_alert_callback(lambda event: (entered.set(), released.wait()))
    turn(dialled, 900)
    assert entered.wait(60)
    ticks(dialled, 5)
    dialled.stop_tracking()
    released.set()
    assert "ZeroDivisionError" in caplog.text


def test_a_callback_can_stop_the_tracker(dialled):
    dialled.add_alert_callback(lambda event: dialled.stop_tracking())
    dialled.collector.mib = 900
    wait_for(lambda: dialled.get_session_summary().status == "completed")


def test_a_failing_source_backs_off_and_invents_nothing(dialled):
    dial = dialled.collector
    turn(dialled, 50)
    dial.failure = OSError("the driver is gone")
    (degraded,) = wait_for(lambda: dialled.get_events("collector_degraded"))
    assert degraded.metadata["collector_retry_delay_s"] == 1
    assert degraded.metadata["collector_last_error"] == "the driver is gone"
    assert degraded.memory_allocated is None
    statistics = dialled.get_statistics()
    assert statistics["collector_health_status"] == "unhealthy"
    assert statistics["current_memory_allocated"] is None
    dial.failure = None
    (recovered,) = wait_for(lambda: dialled.get_events("collector_recovered"))
    assert recovered.timestamp - degraded.timestamp > 0.9
    assert recovered.memory_allocated == 50 * MIB
    assert dialled.get_events("deallocation") == []

    dial.partial = True
    ticks(dialled)
    assert dialled.get_events()[-1].metadata["collector_partial_fields"] == ["device_free_bytes"]
    statistics = dialled.get_statistics()
    assert statistics["collector_health_status"] == "degraded"
    assert statistics["collector_failure_event_count"] == 3


def test_a_source_that_hangs_times_the_stop_out(dialled, monkeypatch):
    monkeypatch.setattr(_run, "_STOP_TIMEOUT", 0.05)
    entered, released = threading.Event(), threading.Event()
    dialled.collector.sample = lambda: (entered.set(), released.wait(), 1 / 0)
    assert entered.wait(60)
    with pytest.raises(TimeoutError):
        dialled.stop_tracking()
    released.set()
    assert dialled.events[-1].event_type == "stop"


def test_the_watchdog_honours_both_thresholds(dialled):
    watchdog = MemoryWatchdog(dialled, cleanup_threshold=0.3, aggressive_cleanup_threshold=0.6)
    turn(dialled, 200)
    assert watchdog.cleanup_count == 0
    turn(dialled, 400)
    wait_for(lambda: watchdog.cleanup_count)
    turn(dialled, 700)
    assert watchdog.get_cleanup_stats()["cleanup_count"] == 1
    watchdog.min_cleanup_interval = 0
    wait_for(lambda: watchdog.cleanup_count > 1)
    assert [e.context.split()[1] for e in dialled.get_events("cleanup")[:2]] == [
        "standard",
        "aggressive",
    ]


def test_a_devices_timeline_has_its_levels():
    dial = Dial()
    dial.mib = 300
    with MemoryTracker(collector=dial, sampling_interval=NEVER) as tracker:
        timeline = tracker.get_memory_timeline(NEVER)
    levels = [timeline[f"device_{level}"] for level in ("used", "free", "total")]
    assert levels == [[300 * MIB], [None], [1000 * MIB]]


def written(directory):
    return sum(path.read_bytes().count(b"\n") for path in directory.glob("*.jsonl"))


@pytest.mark.parametrize(("count", "seconds"), [(1, NEVER), (7, NEVER), (70, NEVER), (10**6, 0.5)])
def test_batched_samples_meet_each_of_the_sinks_limits(tmp_path, count, seconds):
    config = TelemetrySinkConfig(tmp_path, flush_every_events=count, flush_every_seconds=seconds)
    with CPUMemoryTracker(0.005, telemetry_sink_config=config) as tracker:
        wait_for(lambda: written(tmp_path) > 2 * min(count, 70))
        with tracker.phase("between ticks"):
            tracker.clear_events()
        ticks(tracker)
    (session,) = load_telemetry_sessions(tmp_path)
    kept = [(event.event_type, event.timestamp) for event in tracker.get_events(last_n=10**30)]
    assert [(e.event_type, e.timestamp_ns / 1e9) for e in session.events[-len(kept) :]] == kept


def test_statistics_count_a_full_disk(tmp_path):
    source = """
        import resource, time
        from floodmark import CPUMemoryTracker, load_telemetry_events
        from floodmark.telemetry_sink import TelemetrySinkConfig
        config = TelemetrySinkConfig("sink", flush_every_events=5)
        with CPUMemoryTracker(0.005, telemetry_sink_config=config) as tracker:
            _, hard = before = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, hard))
            while not tracker.get_statistics()["sink_failure_count"]:
                time.sleep(0.02)
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        figures = tracker.get_statistics()
        assert "too large" in figures["sink_last_error"] and figures["sink_dropped_events"] == 0
        assert len(load_telemetry_events("sink")) == figures["total_events"]
    """
    script = write_script(tmp_path, source)
    done = execute(sys.executable, script, env=PACKAGE_ENV, cwd=tmp_path, timeout=60)
    assert done.returncode == 0, done.stderr


def test_exports_and_the_sink_hold_the_same_events(tmp_path, monkeypatch):
    for name, value in {"RANK": "1", "WORLD_SIZE": "2", "SLURM_JOB_ID": "77"}.items():
        monkeypatch.setenv(name, value)
    tracker = CPUMemoryTracker(0.005, telemetry_sink_config=TelemetrySinkConfig(tmp_path / "sink"))
    tracker.export_events(tmp_path / "none.csv")
    assert not (tmp_path / "none.csv").exists()
    attributes = {"loss": np.float32(0.5), "shape": np.arange(2), "odd": {1}}
    with tracker, tracker.phase('a "b",\n\udc80é', metadata=attributes):
        ticks(tracker)
    tracker.export_events(tmp_path / "events.json", "json")
    table = tracker.export_events_with_timestamp(tmp_path / "out", "csv")
    rows = json.loads((tmp_path / "events.json").read_text())
    assert {(r["schema_version"], r["rank"], r["world_size"], r["job_id"]) for r in rows} == {
        (3, 1, 2, "77")
    }
    (entry,) = (row for row in rows if row["event_type"] == "phase_enter")
    assert entry["metadata"]["phase_scope"]["attributes"]["shape"] == [0, 1]
    with open(table, newline="") as file:
        assert [row["context"] for row in csv.DictReader(file)] == [r["context"] for r in rows]
    (session,) = load_telemetry_sessions(tmp_path / "sink")
    assert [floodmark.telemetry_event_to_dict(event) for event in session.events] == rows
    assert session.summary.status == "completed"
    assert tracker.get_statistics()["final_retained_files"] == 1
    with pytest.raises(ValueError, match="xml"):
        tracker.export_events(tmp_path / "events.xml", "xml")
    with pytest.raises(FileNotFoundError):
        tracker.export_events(tmp_path / "absent" / "events.csv")


def test_stormlog_agrees_and_loads_what_we_write(tmp_path):
    peer = CACHE / "peers" / "bin" / "python"
    if not peer.exists():
        pytest.skip("Stormlog is not installed")
    script = write_script(
        tmp_path,
        """
        import dataclasses, json, sys, time
        import stormlog
        from stormlog.phases import PhaseReplayIndex, phase_attribution_to_payload
        from stormlog.telemetry_sink import TelemetrySinkConfig

        if sys.argv[1] == "write":
            sink = TelemetrySinkConfig(sys.argv[2] + "-sink")
            tracker = stormlog.CPUMemoryTracker(0.01, telemetry_sink_config=sink)
            tracker.start_tracking()
            with tracker.phase(" train "), tracker.phase("step", metadata={"n": 1}) as handle:
                while not tracker.get_events("sample"):
                    time.sleep(0.01)
            tracker.stop_tracking()
            tracker.export_events(sys.argv[2] + ".json", "json")
            scopes = [e.metadata["phase_scope"] for e in tracker.events if e.metadata]
            keys = "action name path depth sequence thread_name attributes".split()
            print(json.dumps({
                "statistics": list(tracker.get_statistics()),
                "fields": [field.name for field in dataclasses.fields(tracker.events[0])],
                "handle": [handle.phase_path, handle.closed, handle.scope_id[-2:]],
                "scopes": [[scope.get(key) for key in keys] for scope in scopes],
                "words": [tracker.get_events(t)[0].context for t in ("start", "sample", "stop")],
            }))
        else:
            views = []
            for path in sys.argv[2:]:
                events = stormlog.load_telemetry_events(path)
                index = PhaseReplayIndex.from_events(events)
                markers = stormlog.derive_timeline_markers(events)
                views += [phase_attribution_to_payload(index.resolve_for_event(e)) for e in events]
                for marker in markers:  # Stormlog adds this as it loads
                    marker.metadata.pop("memory_capabilities", None)
                views += [stormlog.timeline_marker_to_dict(marker) for marker in markers]
            print(json.dumps(views))
        """,
    )

    def both(*arguments, names=("", "")):
        sides = ((sys.executable, PACKAGE_ENV), (peer, {"PYTHONPATH": ""}))
        for (python, env), name in zip(sides, names, strict=True):
            done = execute(python, script, *arguments, *name.split(), env=env, cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            yield json.loads(done.stdout)

    ours, theirs = both("write", names=("ours", "theirs"))
    assert set(ours.pop("statistics")) >= set(theirs.pop("statistics"))
    assert ours == theirs
    ours, theirs = both("read", "ours.json", "ours-sink", "theirs.json", "theirs-sink")
    assert ours == theirs
    assert {"phase_resolution": "unique", "phase_path": "train / step"}.items() <= next(
        view for view in ours if view and view.get("phase_path") == "train / step"
    ).items()


def test_forks_neither_hang_nor_repeat_events(tmp_path):
    run_script(
        tmp_path,
        """
        import os, sys, warnings
        import floodmark
        from floodmark.telemetry_sink import TelemetrySinkConfig

        warnings.simplefilter("ignore", DeprecationWarning)
        sink = TelemetrySinkConfig("sink")
        with floodmark.CPUMemoryTracker(0.0002, 10**6, telemetry_sink_config=sink) as tracker:
            for number in range(8):
                with tracker.phase("forking"):
                    if not (pid := os.fork()):
                        assert not tracker.is_tracking and tracker.get_events() == []
                        with tracker.phase("worker"):
                            if number == 0:
                                with tracker:
                                    pass
                        sys.exit()
                assert os.waitpid(pid, 0)[1] == 0
        tracker.export_events("parent.json", "json")
        """,
    )
    written = json.loads((tmp_path / "parent.json").read_text())
    parent, child = sorted(
        load_telemetry_sessions(tmp_path / "sink"), key=lambda s: s.summary.started_at_ns
    )
    assert [e.timestamp_ns for e in parent.events] == [row["timestamp_ns"] for row in written]
    assert child.summary.pid != parent.summary.pid
    assert (parent.summary.status, child.summary.status) == ("completed", "completed")


def test_exit_without_a_stop_is_clean_and_loses_nothing(tmp_path):
    run_script(
        tmp_path,
        """
        import threading
        import floodmark
        from floodmark.telemetry_sink import TelemetrySinkConfig

        sink = TelemetrySinkConfig("sink", flush_every_events=10**6, flush_every_seconds=3600)
        tracker = floodmark.CPUMemoryTracker(0.001, telemetry_sink_config=sink)
        called = threading.Event()
        tracker.add_alert_callback(lambda event: (called.set(), threading.Event().wait()))
        tracker.set_threshold("memory_warning_percent", 0)
        tracker.start_tracking()
        tracker.enter_phase("unfinished")
        called.wait()
        """,
    )
    (session,) = load_telemetry_sessions(tmp_path / "sink")
    assert session.summary.status == "interrupted"
    assert {"start", "phase_enter", "warning"} <= {event.event_type for event in session.events}


def test_a_trackers_phase_reaches_the_capture(tmp_path):
    recording = record_script(
        tmp_path,
        """
        import floodmark
        with floodmark.CPUMemoryTracker() as tracker, tracker.phase("tracked step"):
            data = b"x" * (64 << 20)
        """,
        env=PACKAGE_ENV,
    )
    assert "tracked step" in json.dumps(recording.report["phases"])


def test_the_example(tmp_path):
    example = ROOT / "examples" / "track_cpu.py"
    done = execute(sys.executable, example, env=PACKAGE_ENV, cwd=tmp_path)
    assert 190 < float(done.stdout.split()[-2]) < 260, done.stderr
    assert os.path.getsize(tmp_path / "events.json")
