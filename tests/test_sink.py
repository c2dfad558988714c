"""The append-only sink: limits, recovery, sharing, forks and a disk that fills."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from telemetry_support import SAMPLES, append, needs_samples, open_sink, record

from floodmark.telemetry import load_telemetry_events, load_telemetry_sessions
from floodmark.telemetry_rollups import read_telemetry_rollups
from floodmark.telemetry_sink import (
    TelemetrySinkConfig,
    read_telemetry_sink_manifest,
    resolve_telemetry_sink_segment_paths,
)
from support import ROOT, execute, wait_for

PRELUDE = f"""
import os, resource, signal, sys
sys.path[:0] = [{str(ROOT / "tests")!r}, {str(ROOT / "python")!r}]
from telemetry_support import append, open_sink
directory = sys.argv[1]
"""


def script(source, *arguments):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(source), *map(str, arguments)]


def segments(directory):
    listed = read_telemetry_sink_manifest(directory).segments
    assert [(s.filename, s.size_bytes) for s in listed] == [
        (path.name, path.stat().st_size) for path in resolve_telemetry_sink_segment_paths(directory)
    ]
    return [(int(s.filename[8:14]), s.event_count, s.closed) for s in listed]


def sessions(directory):
    found = load_telemetry_sessions(directory)
    return {s.summary.session_id: (s.summary.status, len(s.events)) for s in found}


@pytest.mark.parametrize(
    "limits",
    [{"flush_every_events": 0}, {"flush_every_seconds": -1}, {"retention_max_total_bytes": 5}],
)
def test_bad_limits_are_refused(limits):
    with pytest.raises(ValueError, match=next(iter(limits))):
        TelemetrySinkConfig("anywhere", **limits)


def test_batches_roll_over_and_the_oldest_go(tmp_path):
    limits = {"flush_every_events": 2, "rollover_max_events": 3, "retention_max_files": 2}
    sink = open_sink(tmp_path, flush_every_seconds=1e6, **limits)
    append(sink, range(3))
    assert segments(tmp_path) == [(1, 2, False)]
    with pytest.raises(ValueError, match="two"):
        sink.append(record(session_id="two"))
    append(sink, range(3, 13))
    sink.close()
    assert segments(tmp_path) == [(3, 4, True), (4, 1, True)]
    size = len(json.dumps(record())) + 1
    assert sink.get_diagnostics() == {
        "rollover_count": 3,
        "pruned_segment_count": 2,
        "pruned_bytes": 8 * size,
        "final_retained_files": 2,
        "final_retained_bytes": 5 * size,
    }
    assert read_telemetry_rollups(tmp_path).sessions[0].event_count == 5

    append(sink, range(8), session_id="two")
    sink.close("interrupted")
    assert sessions(tmp_path) == {"one": ("completed", 0), "two": ("interrupted", 8)}
    assert load_telemetry_events(tmp_path)[0].session_id == "two"


def test_by_default_only_size_limits_what_is_kept(tmp_path):
    for name, limits, kept in [("default", {}, 10), ("asked", {"retention_max_files": 8}, 8)]:
        sink = open_sink(tmp_path / name, **limits)
        for number in range(10):
            sink.append(record(session_id=str(number)))
            sink.close()
        assert len(segments(tmp_path / name)) == kept


def test_an_idle_sink_writes_what_it_holds(tmp_path):
    sink = open_sink(tmp_path, flush_every_seconds=0.05)
    append(sink, [0])
    wait_for(lambda: sessions(tmp_path) == {"one": ("running", 1)})
    sink.close()


def test_any_metadata_is_written(tmp_path):
    class Broken:
        def __str__(self):
            raise RuntimeError

    cycle = []
    cycle.append(cycle)
    pairs = {
        "float": (np.float32(0.5), 0.5),
        "int": (np.int64(3), 3),
        "flag": (np.bool_(True), True),
        "array": (np.eye(2, dtype=int), [[1, 0], [0, 1]]),
        "large": (np.zeros((1000, 1000)), "<array of shape (1000, 1000)>"),
        "nan": (float("nan"), None),
        "path": (Path("/a"), "/a"),
        "keys": ({1: 2, "b": {3}}, {"1": 2, "b": [3]}),
        "text": ("\ud800\n\u2028é\U0001f600", "?\n\u2028é\U0001f600"),
        "cycle": (cycle, ["..."]),
        "broken": (Broken(), "<unprintable>"),
    }
    sink = open_sink(tmp_path)
    sink.append(record(metadata={key: given for key, (given, _) in pairs.items()}))
    sink.close()
    (line,) = (tmp_path / "segment-000001.jsonl").read_text().splitlines()
    expected = {key: written for key, (_, written) in pairs.items()}
    assert json.loads(line)["metadata"] == load_telemetry_events(tmp_path)[0].metadata == expected


def test_a_killed_writer_is_recovered_though_its_worker_lives(tmp_path):
    source = """
        sink = open_sink(directory, flush_every_events=1)
        append(sink, range(5))
        if os.fork() == 0:
            print(flush=True)
            sys.stdin.read()
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(script(source, tmp_path), **pipes) as job:
        assert job.wait() == -signal.SIGKILL
        job.stdout.readline()
        with (tmp_path / "segment-000001.jsonl").open("a") as file:
            file.write(json.dumps(record(5)) + '\n{"torn')
        assert sessions(tmp_path) == {"one": ("running", 6)}
        open_sink(tmp_path)
    (summary,) = read_telemetry_sink_manifest(tmp_path).sessions
    assert (summary.status, summary.ended_at_ns) == ("interrupted", record(5)["timestamp_ns"])
    assert segments(tmp_path) == [(1, 6, True)]
    assert load_telemetry_sessions(tmp_path)[0].warnings == []


@pytest.mark.parametrize("manifest", ["{", '{"segments": [{"filename": "../precious"}]}', None])
def test_a_lost_manifest_is_rebuilt(tmp_path, manifest):
    (tmp_path / "precious").touch()
    directory = tmp_path / "sink"
    sink = open_sink(directory)
    append(sink, range(3))
    sink.close()
    (directory / "manifest.json").unlink()
    if manifest:
        (directory / "manifest.json").write_text(manifest)
    sink = open_sink(directory, retention_max_files=2)
    append(sink, range(2), session_id="two")
    sink.close()
    assert segments(directory) == [(1, 3, True), (2, 2, True)]
    assert sessions(directory) == {"one": ("incomplete", 3), "two": ("completed", 2)}
    assert (tmp_path / "precious").exists()


@needs_samples
def test_stormlogs_own_sink_is_recovered(tmp_path):
    shutil.copytree(SAMPLES / "sink-unrecovered", tmp_path / "sink", copy_function=shutil.copyfile)
    (tmp_path / "sink").chmod(0o755)
    open_sink(tmp_path / "sink")
    assert sorted(sessions(tmp_path / "sink").values()) == [("completed", 32), ("interrupted", 20)]


def test_ranks_share_a_directory_and_a_fork_repeats_nothing(tmp_path):
    source = """
        limits = dict(flush_every_events=5, rollover_max_events=20, retention_max_files=100)
        sink = open_sink(directory, **limits)
        append(sink, range(3))
        ranks = []
        for rank in range(4):
            if (pid := os.fork()) == 0:
                assert sink.current_session() is None
                own = sink if rank % 2 else open_sink(directory, **limits)
                append(own, range(103), session_id=str(rank), rank=rank, world_size=4)
                own.close()
                sys.exit(0)
            ranks.append(pid)
        assert all(os.waitpid(pid, 0)[1] == 0 for pid in ranks)
        print(open(directory + "/manifest.json").read())
        sink.close()
    """
    done = execute(*script(source, tmp_path))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["sessions"][0]["status"] == "running"
    ranks = {str(rank): ("completed", 103) for rank in range(4)}
    assert sessions(tmp_path) == {"one": ("completed", 3), **ranks}
    assert sum(count for _, count, _ in segments(tmp_path)) == 415
    assert read_telemetry_rollups(tmp_path).coverage.retained_event_count == 415


def test_retention_wipes_out_no_rank(tmp_path):
    limits = {"flush_every_events": 1, "rollover_max_events": 2, "retention_max_files": 2}
    sinks = [open_sink(tmp_path, **limits) for _ in range(3)]
    for rank, sink in enumerate(sinks):
        append(sink, range(6), session_id=str(rank))
    for sink in sinks:
        sink.close()
    assert sessions(tmp_path) == dict.fromkeys("012", ("completed", 2))


FULL_DISK = """
    import json
    sink = open_sink(directory, flush_every_events=2, failure_backoff_seconds=0.01,
                     failure_backoff_max_seconds=0.02, max_buffer_bytes=json.loads(sys.argv[2]))
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, most))
    append(sink, range(20))
    try:
        sink.flush(force=True)
    except OSError as error:
        print("raised", error, file=sys.stderr)
    during = sink.failure_diagnostics()
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    from support import wait_for
    wait_for(lambda: sink.failure_diagnostics()["buffered_records"] == 0)
    append(sink, [20])
    sink.close()
    print(json.dumps([during, sink.failure_diagnostics()]))
"""


@pytest.mark.parametrize("buffer", [None, 4000])
def test_writing_resumes_after_the_disk_was_full(tmp_path, buffer):
    done = execute(*script(FULL_DISK, tmp_path, json.dumps(buffer)))
    assert done.returncode == 0, done.stderr
    during, after = json.loads(done.stdout)
    assert during["consecutive_flush_failures"] > 0 == after["consecutive_flush_failures"]
    assert "segment-000001.jsonl" in during["last_flush_error"]
    assert "Telemetry sink" in done.stderr
    assert ("raised" in done.stderr) == (buffer is None) == (after["dropped_records"] == 0)
    status = "incomplete" if buffer else "completed"
    assert sessions(tmp_path) == {"one": (status, 21 - after["dropped_records"])}
    times = [event.timestamp_ns for event in load_telemetry_events(tmp_path)]
    assert len(set(times)) == len(times)
    assert times[-1] == record(20)["timestamp_ns"]


def test_a_deleted_directory_is_made_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sink = open_sink("sink", flush_every_events=1)
    append(sink, range(2))
    os.chdir("/")
    shutil.rmtree(tmp_path / "sink")
    append(sink, range(2, 5))
    sink.close()
    assert sessions(tmp_path / "sink") == {"one": ("completed", 3)}
