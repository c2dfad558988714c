"""floodmark.telemetry and floodmark.session, and their agreement with the real Stormlog."""

import json
import uuid
from dataclasses import asdict

import pytest
from telemetry_support import SAMPLES, as_csv, as_jsonl, in_stormlog, needs_samples, record, run

from floodmark import CPUMemoryTracker, session, telemetry
from floodmark.telemetry import (
    load_telemetry_events,
    load_telemetry_sessions,
    resolve_distributed_identity,
    telemetry_event_from_record,
    telemetry_event_to_dict,
    validate_telemetry_record,
)
from floodmark.telemetry_rollups import build_telemetry_rollups, read_telemetry_rollups
from floodmark.telemetry_sink import (
    AppendOnlyTelemetrySink,
    TelemetrySinkConfig,
    read_telemetry_sink_manifest,
)
from support import MIB

LEGACY = [
    {"timestamp": 1.5, "memory_mb": 2.5, "type": "peak", "message": "hi", "stranger": 1},
    {"timestamp": 1798166562.2943432, "memory_allocated": 3, "device": "cuda:1", "metadata_x": [1]},
    {"timestamp": 2, "memory_allocated": 3, "memory_reserved": 9, "memory_change": -4},
    {"timestamp": 2, "memory_allocated": 3, "backend": "rocm", "total_memory": 10, "device_id": 2},
    {
        "timestamp_ns": 7,
        "device_used_bytes": 5,
        "metadata": {"pid": 3, "host": "h", "total_bytes": 8},
    },
    {"timestamp": 2, "memory_mb": 1, "device": "/CPU:0", "metadata": {"rank": 1, "world_size": 2}},
]


def without(given, *keys):
    return {key: value for key, value in given.items() if key not in keys}


def loaded(path, **options):
    return [telemetry_event_to_dict(event) for event in load_telemetry_events(path, **options)]


def write_sink(directory, records, **limits):
    sink = AppendOnlyTelemetrySink(TelemetrySinkConfig(directory, **limits))
    sink.start_session(
        session.create_session_summary(
            source="test", session_id="one", started_at_ns=records[0]["timestamp_ns"]
        )
    )
    for each in records:
        sink.append(each)
    sink.close()


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"stranger": 1}, "stranger"),
        ({"schema_version": 5}, "schema_version"),
        ({"schema_version": "3"}, "schema_version"),
        ({"schema_version": 2}, "session_id"),
        ({"schema_version": 4}, "memory_capabilities"),
        ({"pid": True}, "pid"),
        ({"pid": -2}, "pid"),
        ({"timestamp_ns": 3.0}, "timestamp_ns"),
        ({"timestamp_ns": 2**63}, "timestamp_ns"),
        ({"host": " "}, "host"),
        ({"host": None}, "host"),
        ({"job_id": 7}, "job_id"),
        ({"rank": 1}, "rank"),
        ({"allocator_active_bytes": -1}, "allocator_active_bytes"),
        ({"allocator_allocated_bytes": None}, "allocator_allocated_bytes"),
        ({"device_total_bytes": 1}, "device_used_bytes"),
        ({"metadata": []}, "metadata"),
    ],
)
def test_a_bad_record_is_refused_by_the_name_of_its_key(changes, named):
    for check in (validate_telemetry_record, telemetry_event_from_record):
        with pytest.raises(ValueError, match=named):
            check(record(**changes))


def test_only_the_identity_is_optional():
    identity = ("job_id", "rank", "local_rank", "world_size")
    for key in record().keys() - {*identity}:
        with pytest.raises(ValueError, match=key):
            validate_telemetry_record(without(record(), key))
    event = telemetry_event_from_record(without(record(), *identity))
    assert list(telemetry_event_to_dict(event).items()) == list(record().items())
    assert event == telemetry.TelemetryEvent(**record())


def test_events_are_checked_when_made():
    old = without(record(schema_version=2), "session_id")
    assert telemetry_event_to_dict(telemetry.TelemetryEventV2(**old)) == old
    assert telemetry_event_from_record(old, default_session_id="x").session_id == "x"
    with pytest.raises(ValueError, match="schema_version"):
        telemetry.TelemetryEventV2(**{**old, "schema_version": 3})
    with pytest.raises(ValueError, match="world_size"):
        telemetry.TelemetryEventV3(**record(local_rank=4))


def test_legacy_rows_are_converted_unless_forbidden():
    event = telemetry_event_from_record(LEGACY[0], default_sampling_interval_ms=9)
    assert (event.schema_version, event.timestamp_ns, event.sampling_interval_ms) == (3, 15e8, 9)
    assert (event.event_type, event.context, event.device_id) == ("peak", "hi", 0)
    assert event.allocator_reserved_bytes == event.device_used_bytes == 2.5 * MIB
    with pytest.raises(ValueError, match="Legacy"):
        telemetry_event_from_record(LEGACY[0], permissive_legacy=False)
    with pytest.raises(ValueError, match="timestamp"):
        telemetry_event_from_record({"memory_mb": 1})


@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        as_jsonl,
        as_csv,
        lambda rows: json.dumps({"n": [1], "events": rows[::-1]}, indent=2),
    ],
)
def test_every_export_loads_to_the_same_events(tmp_path, encode):
    path = tmp_path / "export"
    path.write_text(encode(run()))
    assert loaded(path) == run()
    (only,) = load_telemetry_sessions(path)
    assert (only.summary.status, only.sources_loaded) == ("completed", [str(path)])


def test_csv_metadata_is_data_and_never_code(tmp_path):
    path = tmp_path / "export.csv"
    literal = "{'a': np.float32(0.5), 1: (2,), 'b': '\\xe9', 'c': __import__('os'), 'd': -inf}"
    path.write_text(as_csv([record(metadata=literal, context="'=1+1")]))
    (event,) = load_telemetry_events(path)
    assert event.metadata == {
        "a": 0.5,
        "1": [2],
        "b": "é",
        "c": "__import__('os')",
        "d": -float("inf"),
    }
    assert event.context == "=1+1"


def test_only_a_torn_last_line_is_forgiven(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text(as_jsonl(run())[:-30])
    (only,) = load_telemetry_sessions(path)
    assert (len(only.events), only.summary.status) == (6, "incomplete")
    assert "line 7" in only.warnings[0]
    for text in (as_jsonl(run())[:-30] + "\n", "{]\n" + as_jsonl(run()), json.dumps(run())[:-1]):
        path = tmp_path / "events.json"
        path.write_text(text)
        with pytest.raises(ValueError, match=r"events\.json, line"):
            load_telemetry_events(path)


def test_choosing_what_to_load(tmp_path):
    path = tmp_path / "export.json"
    later = [record(50, session_id="two")]
    path.write_text(json.dumps({"rows": run() + later}))
    assert loaded(path, events_key="rows") == run()
    assert loaded(path, events_key="rows", session_id="two") == later
    for options in ({}, {"events_key": "other"}, {"events_key": "rows", "session_id": "three"}):
        with pytest.raises(ValueError, match=r"export\.json"):
            load_telemetry_events(path, **options)
    with pytest.raises(FileNotFoundError):
        load_telemetry_events(tmp_path / "absent")
    path.write_text("[]")
    assert loaded(path) == []


def test_a_directory_gives_each_session_once(tmp_path):
    write_sink(tmp_path / "sink", run())
    (tmp_path / "copy.csv").write_text(as_csv(run()))
    (tmp_path / "other.json").write_text(json.dumps([record(session_id="two")]))
    (tmp_path / "config.json").write_text('{"lr": 0.1}')
    found = {s.summary.session_id: len(s.events) for s in load_telemetry_sessions(tmp_path)}
    assert found == {"one": 7, "two": 1}


def test_events_without_a_session_get_a_stable_id(tmp_path):
    path = tmp_path / "old.json"
    path.write_text(json.dumps(LEGACY[0]))
    expected = uuid.uuid5(uuid.NAMESPACE_URL, f"{path.resolve()}::json")
    assert load_telemetry_events(path)[0].session_id == f"legacy-{expected}"
    for name in ("x" * length for length in range(130)):
        assert session.stable_legacy_session_id(name)[7:] == str(
            uuid.uuid5(uuid.NAMESPACE_URL, name)
        )


def test_identity_comes_from_arguments_then_metadata_then_the_launcher():
    env = {"RANK": "9", "SLURM_PROCID": "3", "SLURM_NTASKS": "4", "SLURM_JOB_ID": "77"}
    found = resolve_distributed_identity(env=env)
    assert found == {"job_id": "77", "rank": 3, "local_rank": 3, "world_size": 4}
    found = resolve_distributed_identity(rank=1, metadata={"rank": 2, "local_rank": 0}, env=env)
    assert (found["rank"], found["local_rank"]) == (1, 0)
    for bad in ({"rank": 1}, {"rank": -1}, {"world_size": 0}, {"rank": "x"}, {"rank": True}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            resolve_distributed_identity(**bad)


def test_sessions_sort_by_status_and_then_by_time():
    def made(status, start, end=None):
        return session.create_session_summary(
            source="test", status=status, started_at_ns=start, ended_at_ns=end
        )

    order = [made("completed", 1, 9), made("completed", 5, 6), made("interrupted", 20)]
    order += [made("incomplete", 30), made("running", 40)]
    assert session.sort_session_summaries(order[::-1]) == order
    assert session.select_default_session(order[::-1]) is order[0]
    assert session.select_default_session([]) is None
    assert session.finalize_session_summary(order[4], ended_at_ns=41).status == "completed"
    assert session.finalize_session_summary(order[3]).status == "incomplete"
    assert session.update_session_summary(order[0], status="running").ended_at_ns == 9
    assert session.session_summary_from_dict(session.session_summary_to_dict(order[0])) == order[0]
    assert uuid.UUID(order[0].session_id).version == 4
    with pytest.raises(ValueError, match="status"):
        made("done", 1)


@needs_samples
def test_the_samples_load_with_their_known_figures():
    expected = {
        "gpumemprof/track-cpu.csv": (6, 245952512),
        "gpumemprof/track-v2.json": (3, 243392512),
        "gpumemprof/track-cuda-sim.json": (33, 8283750400),
        "tfmemprof/track.json": (7, 419999744),
        "jaxmemprof/track-gpu-sim.json": (13, 1811939328),
        "oom/cuda-sim": (28, 8283750400),
        "sink": (30, 344383488),
        "sink-unrecovered": (32, 294092800),
    }
    for name, figures in expected.items():
        sizes = [event.allocator_allocated_bytes for event in load_telemetry_events(SAMPLES / name)]
        assert (len(sizes), max(sizes)) == figures, name
    sim = SAMPLES / "gpumemprof" / "track-cuda-sim"
    assert loaded(sim.with_suffix(".csv")) == loaded(sim.with_suffix(".json"))
    assert read_telemetry_rollups(SAMPLES / "sink-unrecovered") is None


@needs_samples
def test_our_sink_passes_stormlogs_schemas(tmp_path):
    validate = pytest.importorskip("jsonschema").validate
    schemas = {p.name[:-12]: json.loads(p.read_text()) for p in SAMPLES.glob("schemas/*.json")}
    write_sink(tmp_path, run())
    validate(json.loads((tmp_path / "rollups.json").read_text()), schemas["telemetry_rollup_v1"])
    for line in (tmp_path / "segment-000001.jsonl").read_text().splitlines():
        validate(json.loads(line), schemas["telemetry_event_v3"])
    for each in loaded(SAMPLES / "diagnose" / "cuda-sim-risk"):
        validate(each, schemas["telemetry_event_v4"])


STORMLOG = """
import json, sys
from stormlog.telemetry import *
from stormlog.telemetry_rollups import read_telemetry_rollups
from stormlog.telemetry_sink import *
ours, theirs, legacy = sys.argv[1:]
(session,) = load_telemetry_sessions(ours)
current = read_telemetry_rollups(ours) is not None
sink = AppendOnlyTelemetrySink(TelemetrySinkConfig(theirs, rollup_window_seconds=1))
sink.start_session(session.summary)
records = [telemetry_event_to_dict(event) for event in session.events]
for record in records:
    sink.append(record)
sink.close()
converted = [telemetry_event_to_dict(telemetry_event_from_record(r)) for r in json.loads(legacy)]
print(json.dumps([session.summary.status, current, records, converted]))
"""


def plain(given):
    """Later releases of Stormlog turn every event into schema 4."""
    rest = without(given, "schema_version", "session_id")
    return {**rest, "metadata": without(given["metadata"], "memory_capabilities")}


def test_stormlog_reads_our_sink_and_we_read_its(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    health = "collector_health_status"
    records = [
        *run()[:-1],
        record(11, event_type="collector_degraded", metadata={health: "unhealthy"}),
        record(14, event_type="collector_recovered", metadata={health: "healthy"}),
        record(15, event_type="warning"),
        record(35, device_used_bytes=900 * MIB),
        record(36, event_type="error", context="OOM detected (x)", metadata={"oom_reason": "x"}),
    ]
    write_sink(ours, records, flush_every_events=2, rollover_max_events=4, rollup_window_seconds=1)
    status, current, seen, converted = in_stormlog(STORMLOG, ours, theirs, json.dumps(LEGACY))
    assert (status, current) == ("completed", True)
    assert list(map(plain, seen)) == list(map(plain, records))
    assert loaded(theirs) == seen
    mine = [telemetry_event_to_dict(telemetry_event_from_record(each)) for each in LEGACY]
    assert list(map(plain, mine)) == list(map(plain, converted))

    written, reference = (read_telemetry_rollups(sink).sessions[0] for sink in (ours, theirs))
    own = ("session", "source_count", "sources_loaded")
    assert without(asdict(written), *own) == without(asdict(reference), *own)
    sessions, manifest = load_telemetry_sessions(ours), read_telemetry_sink_manifest(ours)
    assert build_telemetry_rollups(sessions, manifest, window_duration_ns=10**9).sessions == [
        written
    ]


EXPORTS = """
import json, sys, time
from stormlog.cpu_profiler import CPUMemoryTracker
from stormlog.telemetry import *
from stormlog.telemetry_sink import TelemetrySinkConfig
directory, *ours = sys.argv[1:]
tracker = CPUMemoryTracker(0.01, telemetry_sink_config=TelemetrySinkConfig(directory + "/sink"))
tracker.start_tracking()
with tracker.phase("step", metadata={"epoch": 1}):
    time.sleep(0.05)
tracker.stop_tracking()
for format in ("json", "csv"):
    tracker.export_events(f"{directory}/track.{format}", format)
paths = [directory + "/track.json", *ours]
print(json.dumps([[telemetry_event_to_dict(e) for e in load_telemetry_events(p)] for p in paths]))
"""


def test_the_trackers_files_cross_both_ways(tmp_path):
    ours = [tmp_path / name for name in ("track.json", "sink", "unknown.json")]
    tracker = CPUMemoryTracker(0.01, telemetry_sink_config=TelemetrySinkConfig(ours[1]))
    with tracker, tracker.phase("step", metadata={"where": tmp_path}):
        pass
    tracker.export_events(str(ours[0]), "json")
    monitor = tmp_path / "monitor.json"
    monitor.write_text('{"memory_usage": [1.5], "timestamps": [7]}')
    ours[2].write_text(json.dumps(loaded(monitor)))
    assert loaded(ours[2])[0]["schema_version"] == 4

    theirs = tmp_path / "theirs"
    own, *seen = in_stormlog(EXPORTS, theirs, *ours)
    for path, events in zip(ours, seen, strict=True):
        assert events
        assert list(map(plain, events)) == list(map(plain, loaded(path)))
    assert len(own) >= 4
    for name in ("track.json", "track.csv", "sink"):
        assert list(map(plain, loaded(theirs / name))) == list(map(plain, own))
