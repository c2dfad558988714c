"""Stormlog 0.4's smaller names, and what reports make of its sinks and OOM bundles."""

import json
import shutil
import sys

import pytest

from floodmark import CPUMemoryTracker
from floodmark.report import Finding, build_report, load_report, write_report
from floodmark.telemetry import project_telemetry_event
from floodmark.telemetry_sink import AppendOnlyTelemetrySink, TelemetrySinkConfig
from support import CACHE, GIB, MIB, PACKAGE_ENV, ROOT, execute, floodmark, report, write_script

FIXTURES = ROOT / "tests" / "fixtures"
EVENT = {
    "schema_version": 3,
    "session_id": "s",
    "timestamp_ns": 5,
    "event_type": "sample",
    "collector": "stormlog.cuda_tracker",
    "sampling_interval_ms": 100,
    "pid": 7,
    "host": "h",
    "device_id": 0,
    "allocator_allocated_bytes": 1,
    "allocator_reserved_bytes": 2,
    "allocator_active_bytes": None,
    "allocator_inactive_bytes": None,
    "allocator_change_bytes": 0,
    "device_used_bytes": 3,
    "device_free_bytes": None,
    "device_total_bytes": 10,
    "context": "é",
    "job_id": "j",
    "rank": 1,
    "local_rank": 1,
    "world_size": 2,
    "metadata": {"backend": "cuda"},
}
ANSWERS = """
    import json, sys
    from stormlog import collector_health as h, exit_codes as x, report as r, telemetry as t
    from stormlog import telemetry_classification as c, telemetry_model as m
    from stormlog import derived_fields as d, phases as p

    records = json.load(sys.stdin)
    projected = t.project_telemetry_events(records)
    events = list(map(t.telemetry_event_from_record, records))
    kinds = [name for name in sorted(dir(c)) if name.startswith(("event_", "is_"))]
    finding = r.Finding("i", "k", "info", "t", "m", {"a": 1}, [r.Evidence("e", path="p")])
    a, b = (p.PhaseAttribution("unique", "exact", name, [name], name, 1, "t") for name in "ab")
    merged = [p.merge_phase_attributions(*two) for two in ((a, a), (None, a), (b, a), (None, None))]
    loaded = t.LoadedTelemetrySession(None, events)
    print(json.dumps([
        [[p.summarize_phase_attribution(x), p.phase_attribution_to_payload(x)] for x in merged],
        p.format_phase_path(["a", "", "b"]),
        [*map(d.enrich_event, records), *map(d.compute_event_fields, events)],
        [d.compute_session_fields(events[:end]) for end in (0, 2, None)],
        [loaded.resources(), loaded.correlations()],
        [t.REQUIRED_V2_FIELDS, t.REQUIRED_V4_FIELDS, t.OPTIONAL_V3_FIELDS, t.UNKNOWN_PID],
        *map(m.projected_record_to_dict, projected),
        m.unique_projected_resources(projected),
        m.unique_projected_correlations(projected),
        [[getattr(c, kind)(event) for kind in kinds] for event in events],
        [h.collector_retry_delay_seconds(n, initial_delay_s=1, factor=2, max_delay_s=5)
         for n in range(6)],
        h.CollectorHealthState("degraded", True, ("a",), "e", 2, 1.5).to_dict(),
        {status: x.exit_code_for_status(status) for status in x.VERDICT_STATUSES},
        [x.completed_with_findings(risk) for risk in (True, False)],
        r.build_report(
            report_kind="k", tool_name="t", command="c", exit_code=3, summary="s", argv=["x"],
            findings=[finding], artifacts=[r.Artifact("a", "p")], tool_version="1",
            payload={"b": 2}, generated_at_utc="2026-01-01T00:00:00Z",
        ),
    ]))
"""


def test_projection():
    record = project_telemetry_event(EVENT)
    assert record.record_id == "telemetry-87c2bc5a8c883006bce408b7ce19296a"  # Stormlog 0.4.3's
    assert (record.source_kind, record.severity, record.body) == ("cuda", "info", "é")
    assert record.attributes["memory.device.used_bytes"] == 3
    with pytest.raises(TypeError):
        record.resource["pid"] = 8
    with pytest.raises(ValueError, match="pid"):
        project_telemetry_event({**EVENT, "pid": "x"})


def test_stormlog_gives_the_same_answers(tmp_path):
    peer = CACHE / "peers" / "bin" / "python"
    if not peer.exists():
        pytest.skip("Stormlog is not installed")
    types = "start stop peak warning critical error collector_degraded collector_recovered"
    names = "cpu_tracker rocm_tracker tensorflow.memory_tracker jax.memory_tracker other"
    scope = {"name": "f", "scope_id": "s:2", "parent_scope_id": "s:1", "sequence": 2}
    changes = [
        *({"event_type": kind} for kind in types.split()),
        *({"collector": f"stormlog.{name}", "metadata": {}} for name in names.split()),
        {"collector": "x", "device_id": -1, "metadata": {}, "context": None, "job_id": None},
        {"allocator_inactive_bytes": 1, "collector": "legacy.unknown"},
        {"allocator_allocated_bytes": 0, "allocator_reserved_bytes": 0, "device_total_bytes": None},
        {"event_type": "error", "metadata": {"oom_reason": "x", "sampling_source": "y"}},
        {"metadata": {"severity": "Critical", "severity_text": "X", "list": [1, {"b": 2}]}},
        {"event_type": "phase_enter", "metadata": {"phase_scope": scope}},
    ]
    given = json.dumps([{**EVENT, **change} for change in changes])
    script = write_script(tmp_path, ANSWERS)
    ours = execute(sys.executable, script, input=given, env=PACKAGE_ENV)
    theirs = execute(peer, "-I", script, input=given)
    assert (ours.stderr, theirs.stderr) == ("", "")
    assert json.loads(ours.stdout) == json.loads(theirs.stdout)


def test_only_a_valid_report_is_written(tmp_path):
    path = tmp_path / "report.json"
    common = dict(report_kind="k", tool_name="t", command="c", exit_code=0, summary="s")
    write_report(path, good := build_report(**common))
    with pytest.raises(ValueError, match="severity"):
        write_report(path, build_report(**common, findings=[Finding("i", "k", "dire", "t")]))
    assert load_report(path) == good


@pytest.mark.parametrize("status", ["completed", "interrupted"])
def test_the_headline_and_rollups_of_a_sink(status, tmp_path):
    def headline():
        return floodmark("report", tmp_path).stdout.splitlines()[0]

    def check_sorted(pairs):
        assert [key for key, _ in pairs] == sorted(key for key, _ in pairs)
        return dict(pairs)

    sink = AppendOnlyTelemetrySink(TelemetrySinkConfig(tmp_path))
    sink.append({**EVENT, "session_id": sink.start_session().session_id})
    sink.flush(force=True)
    assert headline().endswith("; still running, or killed")
    sink.close(status)
    assert headline().partition("; ")[2] == ("" if status == "completed" else status)
    rollups = json.loads((tmp_path / "rollups.json").read_text(), object_pairs_hook=check_sorted)
    assert rollups["sessions"][0]["ranks"][0]["rank"] == 1


@pytest.fixture
def bundle(tmp_path):
    """An OOM bundle of gpu0 that names no line."""
    tracker = CPUMemoryTracker(enable_oom_flight_recorder=True, oom_dump_dir=str(tmp_path))
    path = tmp_path / tracker.handle_exception(RuntimeError("CUDA out of memory."))
    session = json.loads((path / "manifest.json").read_text())["session_id"]
    (path / "events.json").write_text(json.dumps([{**EVENT, "session_id": session}]))
    return path


def test_a_bundle_names_its_listed_lines(bundle):
    def row(file, line, size):
        return {"file": file, "line": line, "function": "f", "source": "x = y", "bytes": size}

    lines = [row("/job/a.py", 3, GIB), row("<unknown>", None, MIB)]
    listed = {"device_index": 1, "allocated_bytes": GIB + MIB, "lines": lines}
    listed["request"] = row("/job/a.py", 9, 5 * MIB)
    (bundle / "lines_at_oom.json").write_text(json.dumps(listed))
    found = report(bundle)
    assert [(e["file"], e["line"], e["bytes"]) for e in found["spaces"][1]["at_oom"]] == [
        (e["file"], e["line"], e["bytes"]) for e in lines
    ]
    oom = found["findings"][0]
    assert (oom["kind"], oom["space"], oom["line"], oom["bytes"]) == ("oom", "gpu1", 9, 5 * MIB)
    assert "a.py:3" in floodmark("report", bundle).stdout


@pytest.mark.parametrize("damage", ["{", "[]"])
def test_a_bundle_falls_back_on_its_snapshot(bundle, damage):
    snapshot = FIXTURES / "snapshot" / "oom.pickle"
    shutil.copy(snapshot, bundle / "cuda_allocator_snapshot.pickle")
    (bundle / "lines_at_oom.json").write_text(damage)
    found, alone = report(bundle), report(snapshot)
    assert found["spaces"][0]["at_oom"] == alone["spaces"][0]["at_oom"] != []
    assert found["findings"][0]["line"] == alone["findings"][0]["line"] is not None
    assert any("lines_at_oom.json" in warning for warning in found["warnings"])


def test_a_bundle_uses_a_jax_profile_of_its_own_device_only(bundle):
    profile = FIXTURES / "pprof" / "cpu.prof"
    shutil.copy(profile, bundle / "jax-device-memory-1.prof")
    assert report(bundle)["spaces"][0]["at_oom"] == []
    events = bundle / "events.json"
    events.write_text(events.read_text().replace('"device_id": 0', '"device_id": -1'))
    assert report(bundle)["spaces"][0]["at_oom"] == report(profile)["spaces"][0]["at_end"] != []
