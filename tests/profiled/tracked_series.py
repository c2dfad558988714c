"""The TensorFlow and JAX trackers. Only the counters that a CPU lacks are faked."""

import gzip
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax.numpy as jnp
import pytest
import tensorflow as tf
from checks import example, main

import floodmark.jax
import floodmark.tensorflow
from floodmark import classify_oom_exception, validate_telemetry_record
from floodmark.tensorflow.tracker import MemoryWatchdog
from support import GIB, MIB, report, wait_for


def ticks(tracker):
    def taken():
        statistics = tracker.get_statistics()
        return statistics["history_retained_samples"] + statistics["history_dropped_samples"]

    wanted = taken() + 2
    wait_for(lambda: taken() >= wanted)


def check_on_the_cpu_both_follow_the_resident_set():
    ours = floodmark.tensorflow.MemoryTracker(0.01), floodmark.jax.MemoryTracker(0.01)
    with ours[0], ours[1]:
        held = tf.ones((16, MIB)), jnp.ones((16, MIB)).block_until_ready()
        ticks(ours[0])
        ticks(ours[1])
    del held
    of_tf, of_jax = (tracker.stop_tracking() for tracker in ours)
    assert of_tf.peak_memory - of_tf.memory_usage[0] > 120
    assert of_jax.peak_memory_bytes - of_jax.memory_usage[0] > 120 * MIB
    assert (of_jax.memory_source, of_jax.device_memory_available) == ("process_rss", False)
    assert {event["event_type"] for event in of_tf.events} <= {"start", "sample", "peak", "stop"}
    for event in of_tf.events + of_jax.telemetry_events:
        assert (event["schema_version"], event["device_id"]) == (3, -1)
        validate_telemetry_record(event)


def check_tensorflows_counters_alerts_and_history():
    info, heard = {"current": 10 * MIB, "peak": 500 * MIB}, []
    tracker = floodmark.tensorflow.MemoryTracker(0.005, 50, "/GPU:0", max_history=3)
    tracker.add_alert_callback(heard.append)
    with mock.patch.object(tf.config.experimental, "get_memory_info", lambda _: dict(info)):
        tracker.start_tracking()
        ticks(tracker)
        assert not tracker.check_alerts()
        info["current"] = 60 * MIB
        ticks(tracker)
        info["peak"] = 600 * MIB
        ticks(tracker)
        assert tracker.get_current_memory() == 60
        result = tracker.stop_tracking()
    assert (result.min_memory, result.peak_memory, result.memory_usage) == (10, 600, [60] * 3)
    assert heard == result.alerts_triggered == tracker.alerts
    assert (tracker.memory_usage, tracker.timestamps) == (result.memory_usage, result.timestamps)
    assert tracker.events == result.events
    assert [(alert["memory_mb"], alert["threshold_mb"]) for alert in heard] == [(60, 50)]
    assert tracker.check_alerts()
    assert result.history_dropped_samples > 0
    assert result.events[-1]["allocator_reserved_bytes"] is None
    validate_telemetry_record(result.events[-1])


def check_a_gpu_that_tensorflow_lacks_gives_no_samples():
    with floodmark.tensorflow.MemoryTracker(device="/GPU:0") as tracker:
        assert tracker.get_statistics()["collector_health_status"] == "unhealthy"
        assert tracker.get_current_memory() is None
    assert tracker.get_tracking_results().memory_usage == []


def check_jaxs_counters():
    stats = {"bytes_in_use": 5 * MIB, "pool_bytes": 8 * MIB, "bytes_limit": 9 * MIB}
    device = SimpleNamespace(id=0, platform="tpu", memory_stats=lambda: stats)
    with (
        mock.patch("jax.local_devices", lambda: [device]),
        floodmark.jax.MemoryTracker() as tracker,
    ):
        pass
    result = tracker.get_tracking_results()
    assert (result.memory_usage[0], result.device_memory_available) == (5 * MIB, True)
    last = result.telemetry_events[-1]
    assert (last["allocator_reserved_bytes"], last["device_used_bytes"]) == (8 * MIB, None)


def check_real_ooms_and_the_jax_profile():
    with pytest.raises(tf.errors.ResourceExhaustedError) as raised:
        tf.ones((1 << 24, 1 << 24))
    assert classify_oom_exception(raised.value).reason == "tensorflow.ResourceExhaustedError"
    with tempfile.TemporaryDirectory() as folder:
        tracker = floodmark.jax.MemoryTracker(
            save_device_profile_on_stop=True, enable_oom_flight_recorder=True, oom_dump_dir=folder
        )
        held = jnp.ones(MIB)
        with tracker, pytest.raises(Exception, match="RESOURCE"), tracker.capture_oom():
            jnp.ones(1 << 48).block_until_ready()
        bundle = Path(tracker.last_oom_dump_path)
        (profile,) = bundle.glob("*.prof")
        assert profile.name in json.loads((bundle / "manifest.json").read_text())["files"]
        page = json.loads((bundle / "manifest.json").read_text())["jax_device_profile_html"]
        assert page == "jax-device-memory-graph.html"
        assert '"function":"check_real_ooms_and_the_jax_profile"' in (bundle / page).read_text()
        assert __file__ in [line["file"] for line in report(bundle)["spaces"][0]["at_oom"]]
        results = tracker.get_tracking_results()
        drawn = floodmark.jax.visualizer.MemoryVisualizer().plot_memory_timeline(results, True)
        unit = GIB if "GiB" in drawn.layout.yaxis.title.text else MIB
        assert max(drawn.data[0].y) * unit == max(results.memory_usage)
        assert b"tracked_series.py" in gzip.decompress(profile.read_bytes())
        assert json.loads((bundle / "events.json").read_text())[-1]["event_type"] == "error"
        assert Path(tracker.get_tracking_results().device_memory_profile_path).exists()
        del held


def check_watchdogs_leave_what_is_alive():
    array, variable, calls = jnp.ones(4), tf.Variable(2.0), []
    floodmark.jax.MemoryWatchdog().force_cleanup(aggressive=True)
    watchdog = MemoryWatchdog(cleanup_threshold_mb=1, check_interval=3600)
    watchdog.add_cleanup_callback(lambda: calls.append(1))
    watchdog.start()
    wait_for(lambda: calls)
    watchdog.stop()
    assert (float(array.sum()), float(variable)) == (4, 2)


def check_the_examples():
    assert example("track_jax.py")["result"].peak_memory_mb > 16
    assert example("track_tensorflow.py")["tracker"].get_statistics()["peak_memory_mb"] > 16


main(globals())
