"""`floodmark report` on Stormlog's files, clean, re-saved and damaged."""

import gzip
import json
import random
import re

import pytest
from telemetry_support import SAMPLES, as_csv, as_jsonl, needs_samples, record, run

from support import MIB, floodmark, report


def report_on(tmp_path, content, name="export"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return report(path)


def refusal(tmp_path, text):
    (tmp_path / "export").write_text(text)
    done = floodmark("report", tmp_path / "export")
    assert done.returncode == 5
    return done.stderr


def peaks(found):
    return [(space["name"], space["allocated_peak_bytes"]) for space in found["spaces"]]


def respelt(spell):
    """The run, with its sizes as `spell` gives them."""
    sizes = ("allocator_allocated_bytes", "allocator_reserved_bytes", "device_used_bytes")
    return [{**each, **{key: spell(each[key]) for key in sizes}} for each in run()]


SAVED = {
    "jsonl": lambda: as_jsonl(run()),
    "indented": lambda: json.dumps(run(), indent=2),
    "wrapped": lambda: json.dumps(
        {"note": {"events": 1}, "memory_usage": [0] * 50000, "events": run()}
    ),
    "reversed": lambda: json.dumps(run()[::-1]),
    "gzip": lambda: gzip.compress(as_jsonl(run()).encode()),
    "utf-16": lambda: json.dumps(run(), ensure_ascii=False).encode("utf-16"),
    "bom, crlf, blanks": lambda: as_jsonl(run()).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "floats": lambda: json.dumps(respelt(float)),
    "strings": lambda: json.dumps(respelt(str)),
    "extra keys": lambda: as_jsonl({"step": float("nan"), **each} for each in run()),
    "csv": lambda: as_csv(run()),
    "csv twice": lambda: as_csv(run()[:3]) + as_csv(run()[3:]),
    "csv title": lambda: "Memory of run 7\n\n" + as_csv(run(), lineterminator="\r\n"),
    "csv tabs": lambda: as_csv(run(), delimiter="\t").encode("utf-16"),
    "csv commas": lambda: as_csv(respelt(lambda size: f"{size},0"), delimiter=";"),
    "csv from R": lambda: as_csv(
        [{k: "NA" if v is None else v for k, v in r.items()} for r in run()]
    ),
    "csv minus sign": lambda: as_csv([{**r, "allocator_change_bytes": "\u22125"} for r in run()]),
    "csv thousands": lambda: as_csv(respelt(lambda size: f"{size:,}")),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_report(tmp_path, form):
    clean = report_on(tmp_path, json.dumps(run()))
    (space,) = clean["spaces"]
    assert (space["name"], space["limit_bytes"]) == ("gpu0", 8192 * MIB)
    levels = [space[f"{level}_peak_bytes"] for level in ("allocated", "reserved", "used")]
    assert levels == [700 * MIB, 720 * MIB, 750 * MIB]
    assert (clean["sessions"][0]["status"], clean["warnings"]) == ("completed", [])
    assert "fwd é" in json.dumps(clean["phases"], ensure_ascii=False)
    assert report_on(tmp_path, SAVED[form]()) == clean


def test_times_that_a_spreadsheet_rounded_are_refused(tmp_path):
    def rounded(digits):
        return as_csv([{**r, "timestamp_ns": f"{r['timestamp_ns']:.{digits}E}"} for r in run()])

    assert re.search("line 2: .*lost digits", refusal(tmp_path, rounded(5)))
    assert peaks(report_on(tmp_path, rounded(14))) == [("gpu0", 700 * MIB)]


@pytest.mark.parametrize(
    "encode",
    [
        lambda rows: as_jsonl(rows).splitlines(),
        lambda rows: as_csv(rows).splitlines(),
        lambda rows: json.dumps({"events": rows}, indent=2).splitlines(),
    ],
)
def test_damage_to_a_line_costs_only_its_event(tmp_path, encode):
    chance = random.Random(7)
    for _ in range(25):
        sizes = chance.sample(range(100, 8000, 100), 12)
        lines = encode([record(tick, size * MIB) for tick, size in enumerate(sizes)])
        victim = max(sizes) if chance.random() < 0.5 else chance.choice(sizes)
        number = next(n for n, line in enumerate(lines) if re.search(rf"\b{victim * MIB},", line))
        end = lines[number].index(str(victim * MIB))
        lines[number] = lines[number][: chance.randrange(8, end)] + chance.choice(
            ["", "\0\0", "}x"]
        )
        found = report_on(tmp_path, "\n".join(lines) + "\n")
        assert peaks(found) == [("gpu0", max({*sizes} - {victim}) * MIB)]
        (warning,) = found["warnings"]
        assert int(re.search(r"line (\d+)", warning)[1]) in (number + 1, number + 2)


def test_a_cut_file_gives_what_it_has(tmp_path):
    for text in (json.dumps(run()), json.dumps({"events": run()}, indent=2), as_jsonl(run())):
        found = report_on(tmp_path, text[:-200])
        assert (peaks(found), found["sessions"][0]["status"]) == (
            [("gpu0", 700 * MIB)],
            "incomplete",
        )
        (warning,) = found["warnings"]
        assert "cut short" in warning


def test_limits_and_causes_are_named(tmp_path):
    good = as_jsonl([record()])
    assert "limit of 128" in refusal(tmp_path, good + '{"a":' * 100000)
    assert "limit of 16.0 MiB" in refusal(tmp_path, good + '{"a":"' + "x" * 17 * MIB)
    assert "too much is damaged" in refusal(tmp_path, good + "{" * MIB)
    assert "schema_version: 9" in refusal(tmp_path, as_jsonl([record(schema_version=9)]))
    assert "line 1: allocator_allocated_bytes" in refusal(tmp_path, as_jsonl([record(size=-1)]))


def test_placeholder_zeros_are_not_readings(tmp_path):
    zeros = {"allocator_reserved_bytes": 0, "device_used_bytes": 0}
    found = report_on(tmp_path, as_jsonl([record(size=0, event_type="start", **zeros)]))
    assert peaks(found) == [("gpu0", None)]
    assert "no reading" in found["warnings"][0]


def test_monitor_files_have_their_frameworks_units(tmp_path):
    file = {"peak_memory": 3, "memory_usage": [1, 3.0, 2], "timestamps": [10, 11, 12.5]}
    assert peaks(report_on(tmp_path, json.dumps({**file, "alerts": []}))) == [("device", 3 * MIB)]
    assert peaks(report_on(tmp_path, json.dumps({**file, "alerts": 0}))) == [("device", 3)]


def test_a_track_files_own_peak_outlasts_its_samples(tmp_path):
    file = {"peak_memory": 9.5, "memory_usage": [1, 3, 2], "timestamps": [10, 11, 12], "alerts": []}
    assert peaks(report_on(tmp_path, json.dumps(file))) == [("device", 9.5 * MIB)]


def test_growth_that_a_refusal_ended_is_a_leak_however_long_the_file_goes_on(tmp_path):
    rows = [record(tick, (1 + min(tick, 30)) * 64 * MIB) for tick in range(90)]
    rows[30] |= {"event_type": "error", "context": "OOM detected (x)"}
    found = report_on(tmp_path, as_jsonl(rows))
    assert [finding["kind"] for finding in found["findings"]] == ["oom", "leak"]
    exported = floodmark("export", tmp_path / "export", "-f", "stormlog").stdout
    assert report_on(tmp_path, exported, "again")["findings"] == found["findings"]


def test_ranks_that_fill_one_card_reach_its_limit_together(tmp_path):
    def seconds_left(*sizes):
        for rank, size in enumerate((lambda tick: tick * 4 * MIB, *sizes)):
            identity = {"session_id": f"s{rank}", "job_id": "job", "rank": rank, "world_size": 2}
            rows = [record(tick, size(tick), **identity) for tick in range(100)]
            (tmp_path / str(rank)).write_text(as_jsonl(rows))
        return report(tmp_path)["findings"][0]["evidence"]["until_limit_seconds"]

    alone = seconds_left()
    assert seconds_left(lambda tick: tick * 4 * MIB) == pytest.approx(alone / 2, rel=0.1)
    assert seconds_left(lambda tick: 900 * MIB * (tick > 40)) == pytest.approx(alone, rel=0.2)


def test_an_outage_of_the_driver_alone_is_a_gap(tmp_path):
    unknown = {"schema_version": 4} | {
        f"allocator_{x}_bytes": None for x in ("allocated", "reserved")
    }
    blind = {"collector_health_status": "unhealthy"}
    rows = [
        record(**unknown),
        record(1, event_type="collector_degraded", metadata=blind, **unknown),
    ]
    assert "has a gap" in report_on(tmp_path, as_jsonl(rows))["warnings"][0]


def test_rank_files_are_joined_by_job(tmp_path):
    for job, start in (("old", 0), ("new", 100)):
        for rank in range(2):
            identity = {"session_id": f"{job}{rank}", "job_id": job, "rank": rank, "world_size": 2}
            rows = [record(start + tick, (rank + 1) * MIB, **identity) for tick in range(3)]
            (tmp_path / f"{job}{rank}").write_text(as_csv(rows) if rank else json.dumps(rows))
    found = report(tmp_path)
    assert [session["id"] for session in found["sessions"]] == ["new0", "new1"]
    assert peaks(found) == [("gpu0", MIB), ("gpu0", 2 * MIB)]


def test_a_leak_and_its_end_are_found_in_a_long_file(tmp_path):
    rows = [record(tick, 100 * MIB + tick * 200000) for tick in range(20000)]
    rows.append(record(20000, 3915 * MIB, event_type="error", metadata={"oom_reason": "x"}))
    found = report_on(tmp_path, as_jsonl(rows))
    assert {"leak", "oom"} <= {finding["kind"] for finding in found["findings"]}
    assert (peaks(found), found["warnings"]) == ([("gpu0", 3915 * MIB)], [])


@needs_samples
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpumemprof/track-cpu.csv", [("host", 245952512)]),
        ("gpumemprof/track-v2.json", [("host", 243392512)]),
        ("gpumemprof/track-cuda-sim.json", [("gpu0", 8283750400)]),
        ("tfmemprof/track.json", [("host", 419999744)]),
        ("jaxmemprof/track.json", [("host", None)]),
        ("jaxmemprof/track-gpu-sim.json", [("gpu0", 1811939328)]),
        ("two-rank", [("host", 411631616), ("host", 411664384)]),
        ("constructed/collective.json", [("gpu0", 2097152000), ("gpu1", 2097152000)]),
        ("sink", [("host", 344383488)]),
        ("sink-unrecovered/manifest.json", [("host", 394731520)]),
        ("diagnose/gpumemprof", [("host", 245993472)]),
        ("diagnose/cuda-sim-risk", [("gpu0", 7759462400)]),
    ],
)
def test_the_samples_give_their_known_peaks(name, expected):
    assert sorted(peaks(report(SAMPLES / name))) == expected


@needs_samples
def test_the_rank_that_rose_first_is_named_in_a_short_file():
    (first,) = report(SAMPLES / "two-rank")["findings"]
    assert (first["kind"], first["rank"]) == ("first_rank", 1)
    assert first["evidence"]["lead_seconds"] == pytest.approx(0.38, abs=0.01)


def test_an_oom_bundle_gives_the_refused_request(tmp_path):
    error = {"event_type": "error", "context": "OOM detected (x)"}
    events = [{"timestamp": 5.0, "memory_allocated": 900 * MIB, "device_id": 1, **error}]
    message = "CUDA out of memory. Tried to allocate 512.00 MiB"
    session = {"session_id": "one", "started_at_ns": 10**9, "status": "running"}
    parts = {
        "manifest": {"session": session},
        "events": events,
        "metadata": {"exception_message": message},
    }
    for name, content in parts.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    (finding,) = report(tmp_path)["findings"]
    assert (finding["kind"], finding["space"], finding["bytes"]) == ("oom", "gpu1", 512 * MIB)
    heading = floodmark("report", tmp_path).stdout.split("\n\n")[0]
    assert "ran out of memory" in heading
    assert "still running" not in heading


def test_the_highest_ranks_overflow_nothing(tmp_path):
    rows = [record(rank=rank, world_size=2**40) for rank in (0, 2**31 - 2, 2**31 - 1)]
    warnings = report_on(tmp_path, as_jsonl(rows))["warnings"]
    assert "line 3: rank is out of range" in warnings[0]
    assert warnings[1].startswith(f"{2**31 - 3} of {2**31 - 1} ranks")


def test_a_profilers_export_has_its_calls_peaks(tmp_path):
    def snapshot(second, size):
        sizes = {"allocated_memory": size * MIB, "reserved_memory": 900 * MIB}
        return {"timestamp": 1.8e9 + second, "operation": "monitor", **sizes, "device_id": 1}

    moments = {"before": snapshot(1, 100), "after": snapshot(3, 150), "peak": snapshot(2, 700)}
    call = {"memory_allocated": 50 * MIB} | {f"memory_{k}": v for k, v in moments.items()}
    snapshots = [snapshot(0, 90), snapshot(4, 160)]
    for text, peak in [
        (json.dumps({"metadata": {}, "results": [call], "snapshots": snapshots}, indent=2), 700),
        (json.dumps({"metadata": {}, "results": [], "snapshots": snapshots}), 160),
        (as_csv(snapshots), 160),
    ]:
        found = report_on(tmp_path, text)
        assert (peaks(found), found["warnings"]) == ([("gpu1", peak * MIB)], [])
        assert found["sessions"][0]["duration_seconds"] == 4
