"""Classifying OOMs, and their bundles."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from floodmark import (
    CPUMemoryTracker,
    OOMFlightRecorder,
    OOMFlightRecorderConfig,
    classify_oom_exception,
)
from support import MIB, PACKAGE_ENV, SHARED, record_script, report


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def read(bundle, name):
    return json.loads(Path(bundle, name).read_text())


def recording(directory, **options):
    return CPUMemoryTracker(
        3600, enable_oom_flight_recorder=True, oom_dump_dir=directory, **options
    )


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (MemoryError(), "MemoryError"),
        (RuntimeError("CUDA out of memory."), "message_pattern:out of memory"),
        (RuntimeError("std::bad_alloc\0\udc80"), "message_pattern:std::bad_alloc"),
        (type("ResourceExhaustedError", (Exception,), {})(), "tensorflow.ResourceExhaustedError"),
        (
            RuntimeError(
                "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"
            ),
            "message_format:cpu",
        ),
        (ValueError("shapes differ in memory layout"), None),
        (Unprintable(), None),
    ],
)
def test_classification(error, reason):
    found = classify_oom_exception(error)
    assert (found.is_oom, found.reason) == (reason is not None, reason)


def test_classification_of_the_sample_messages():
    folder = SHARED / "samples" / "oom-messages"
    if not folder.exists():
        pytest.skip("the sample messages are absent")
    expected = {k: v.get("fatal", True) for k, v in read(folder, "expected.json").items()}
    assert {
        name: classify_oom_exception(RuntimeError((folder / name).read_text())).is_oom
        for name in expected
    } == expected


def test_a_real_memory_error_is_bundled_and_raised(tmp_path):
    tracker, heard = recording(tmp_path, max_events=2, oom_buffer_size=4), []
    tracker.add_alert_callback(heard.append)
    with tracker:
        for _ in range(5):
            tracker.enter_phase("step").close()
        with pytest.raises(MemoryError), tracker.capture_oom("load", {"batch": np.int64(7)}):
            np.empty(1 << 60, np.uint8)
    bundle = tracker.last_oom_dump_path
    manifest, events = read(bundle, "manifest.json"), read(bundle, "events.json")
    assert sorted(manifest["files"]) == sorted(os.listdir(bundle))
    assert (manifest["event_count"], manifest["session_status"]) == (4, "running")
    assert events[-1]["context"] == heard[0].context == "OOM detected (MemoryError)"
    custom = read(bundle, "metadata.json")["custom_metadata"]
    assert custom["batch"] == 7
    assert custom["sample_allocated_bytes"] == events[-1]["memory_allocated"] > MIB
    assert read(bundle, "environment.json")["system"]["memory_total"] > MIB
    assert "oom" in {finding["kind"] for finding in report(bundle)["findings"]}


@pytest.mark.parametrize("request_", ["bytearray(1 << 30)", "numpy.ones(1 << 30, 'u1')"])
def test_under_run_a_host_bundle_names_the_lines_that_held_memory(tmp_path, request_):
    source = f"""
        import resource, numpy, floodmark
        tracker = floodmark.CPUMemoryTracker(enable_oom_flight_recorder=True)
        kept = numpy.ones(96 << 20, "u1")  # kept
        def load():
            batch = numpy.ones(64 << 20, "u1")  # batch
            return {request_}  # asked
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (200 << 20), -1))
        try:
            with tracker.capture_oom():
                load()
        except MemoryError:
            print(tracker.last_oom_dump_path)
        try:
            raise MemoryError
        except MemoryError as unrelated:
            print(tracker.handle_exception(unrelated))
    """
    run = record_script(tmp_path, source, env=PACKAGE_ENV)
    bundle, other = (tmp_path / name for name in run.done.stdout.split())
    held = read(bundle, "lines_at_oom.json")
    assert (held["device_index"], held["request"]["line"]) == (-1, run.line("asked"))
    expected = [(run.line("kept"), 96), (run.line("batch"), 64)]
    assert [(at["line"], at["bytes"] // MIB) for at in held["lines"][:2]] == expected
    found = report(bundle)
    (space,) = found["spaces"]
    assert [(at["line"], at["bytes"] // MIB) for at in space["at_oom"][:2]] == expected
    (oom,) = (finding for finding in found["findings"] if finding["kind"] == "oom")
    assert (oom["space"], oom["line"], oom["bytes"] // MIB) == ("host", run.line("asked"), 1024)
    assert "lines_at_oom.json" not in os.listdir(other)


def test_only_an_oom_with_the_recorder_on_is_bundled(tmp_path):
    assert CPUMemoryTracker().handle_exception(MemoryError()) is None
    tracker = recording(tmp_path)
    assert tracker.handle_exception(ValueError()) is None
    bundle = tracker.handle_exception(MemoryError())  # never started
    assert [event["event_type"] for event in read(bundle, "events.json")] == ["error"]


def test_a_bundle_that_cannot_be_written_is_reported(tmp_path, caplog):
    (tmp_path / "file").touch()
    tracker = recording(tmp_path / "file" / "dumps")
    with pytest.raises(MemoryError), tracker.capture_oom():
        raise MemoryError
    assert tracker.last_oom_dump_path is None
    assert "NotADirectoryError" in caplog.text


def test_retention_keeps_the_newest_and_what_is_not_a_bundle(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "oom_dump_link").symlink_to("notes")
    recorder = OOMFlightRecorder(OOMFlightRecorderConfig(True, tmp_path, 1, 2, 1))

    def dump():
        path = recorder.dump(reason="r", exception=MemoryError(), context=None, backend="cpu")
        os.utime(path, (0, int(path.rpartition("_")[2])))
        return Path(path).name

    def left():
        return set(os.listdir(tmp_path)) ^ {"notes", "oom_dump_link"}

    names = [dump() for _ in range(3)]
    assert left() == set(names[1:])
    recorder.record_event({"padding": "x" * 2 * MIB})
    oversized = dump()
    assert left() == {oversized}
