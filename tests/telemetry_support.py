"""Telemetry records for tests, and the real Stormlog to hold them against."""

import csv
import io
import json

import pytest

from floodmark.telemetry_sink import AppendOnlyTelemetrySink, TelemetrySinkConfig
from support import CACHE, MIB, SHARED, execute

START = 1_800_000_000_123_456_789
SAMPLES = SHARED / "samples" / "stormlog"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="Stormlog's samples are absent")


def record(tick=0, size=100 * MIB, **changes):
    """A valid record of schema 3, `tick` tenths of a second into its session."""
    return {
        "schema_version": 3,
        "session_id": "one",
        "timestamp_ns": START + tick * 100_000_000,
        "event_type": "sample",
        "collector": "stormlog.cuda_tracker",
        "sampling_interval_ms": 100,
        "pid": 42,
        "host": "node",
        "job_id": None,
        "rank": 0,
        "local_rank": 0,
        "world_size": 1,
        "device_id": 0,
        "allocator_allocated_bytes": size,
        "allocator_reserved_bytes": size + 20 * MIB,
        "allocator_active_bytes": None,
        "allocator_inactive_bytes": None,
        "allocator_change_bytes": 0,
        "device_used_bytes": size + 50 * MIB,
        "device_free_bytes": None,
        "device_total_bytes": 8192 * MIB,
        "context": None,
        "metadata": {},
        **changes,
    }


def boundary(tick, action, name, size=100 * MIB):
    scope = {"action": action, "name": name, "path": [name], "scope_id": name, "thread_id": 1}
    return record(tick, size, event_type=f"phase_{action}", metadata={"phase_scope": scope})


def run():
    """A whole session, whose peak of 700 MiB lies in the phase "fwd é"."""
    return [
        record(0, event_type="start", context='Said "go", then;\nwent'),
        record(1, 200 * MIB, metadata={"loss": 0.5, "ok": True, "tags": ["a'b", None]}),
        boundary(2, "enter", "fwd é", 200 * MIB),
        record(3, 700 * MIB),
        boundary(4, "exit", "fwd é", 300 * MIB),
        record(5, 300 * MIB),
        record(6, 300 * MIB, event_type="stop"),
    ]


def open_sink(directory, **limits):
    return AppendOnlyTelemetrySink(TelemetrySinkConfig(directory, **limits))


def append(sink, ticks, **changes):
    for tick in ticks:
        sink.append(record(tick, **changes))


def as_jsonl(records):
    return "".join(json.dumps(each) + "\n" for each in records)


def as_csv(records, **dialect):
    """As Stormlog writes it, with metadata as Python prints a dict."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), **{"lineterminator": "\n", **dialect})
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def in_stormlog(source, *arguments):
    """Runs a script under the real Stormlog, and returns the JSON that it prints."""
    peers = CACHE / "peers"
    if not any(peers.glob("lib/*/site-packages/stormlog-*.dist-info")):
        pytest.skip("the real Stormlog is not installed")
    done = execute(peers / "bin" / "python", "-I", "-c", source, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
