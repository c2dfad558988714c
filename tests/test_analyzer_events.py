"""What the analyzers find in telemetry events, from Python objects and from files."""

import json
import random

import pytest
from telemetry_support import SAMPLES, START, as_csv, as_jsonl, needs_samples, record

from floodmark import MemoryAnalyzer, TrackingEvent, load_telemetry_events
from floodmark import telemetry_event_from_record as event
from floodmark.phases import PhaseReplayIndex, phase_attribution_to_payload
from support import MIB, report

TICK = 100_000_000
FLAT = [400] * 20


def trace(gaps, rank=0, world=1, pools=None, held=None, late=0, **changes):
    """A rank's samples on a 16 GiB card, from MiB."""
    pools = pools or [2000] * len(gaps)
    return [
        record(
            late + tick,
            size * MIB,
            allocator_reserved_bytes=pool * MIB,
            device_used_bytes=(pool + gap) * MIB,
            **{
                "device_total_bytes": 16384 * MIB,
                "session_id": f"rank{rank}",
                "job_id": "job",
                "rank": rank,
                "world_size": world,
                **changes,
            },
        )
        for tick, (gap, pool, size) in enumerate(zip(gaps, pools, held or pools, strict=True))
    ]


def levels(sizes, rank, **options):
    return trace([400] * len(sizes), rank, 2, pools=sizes, **options)


def phase(rows, name, first, last=None, thread=1):
    """Boundaries at two of a rank's samples."""
    scope = {"path": [name], "scope_id": f"{name}{first}", "thread_id": thread, "thread_name": "t"}
    return [
        rows[at] | {"event_type": kind, "metadata": {"phase_scope": scope | {"sequence": at}}}
        for at, kind in [(first, "phase_enter"), (last, "phase_exit")]
        if at is not None
    ]


def classes(rows):
    return [finding.classification for finding in MemoryAnalyzer().analyze_memory_gaps(rows)]


def first_cause(rows):
    return MemoryAnalyzer().analyze_cross_rank_timeline(rows)


def suspects(rows):
    return [
        (each["rank"], each["confidence"], each["lead_over_cluster_onset_ns"] / TICK)
        for each in first_cause(rows)["first_cause_suspects"]
    ]


def noisy(gaps, spread):
    chance = random.Random(1)
    return [gap + round(chance.gauss(0, spread)) for gap in gaps]


RAMP = [400 + 4 * i for i in range(300)]
GAPS = {
    "flat": ([1000] * 50, []),
    "noise in a long run": (noisy([1500] * 5000, 80), []),
    "a slight drift": ([1000 + i for i in range(40)], []),
    "one step": ([400] * 30 + [2400] * 30, []),
    "a late step": ([400] * 90 + [2400] * 10, []),
    "warm-up": ([min(400 + 50 * i, 1900) for i in range(50)], []),
    "too small for the card": ([100] * 9 + [700] + [100] * 9, []),
    "a spike in four samples": ([400, 400, 2400, 400], ["transient_spike"]),
    "a spike in noise": (noisy([900] * 500 + [2400] + [900] * 500, 50), ["transient_spike"]),
    "a spike at the end": ([*FLAT, 2400], ["transient_spike"]),
    "a ripple on a wide gap": ([3000] * 20 + [3100] + [3000] * 20, []),
    "a spike after a late step": (
        [400] * 90 + [1400] * 9 + [3400] + [1400] * 9,
        ["transient_spike"],
    ),
    "a spike at each step": ([400, 400, 400, 400, 2400, 400] * 1000, ["transient_spike"]),
    "drift in five samples": ([400, 600, 800, 1000, 1200], ["persistent_drift"]),
    "noisy drift": (noisy(RAMP, 60), ["persistent_drift"]),
    "both": ([*RAMP[:99], 9000, *RAMP[100:]], ["persistent_drift", "transient_spike"]),
}


@pytest.mark.parametrize("name", GAPS)
def test_gaps(name):
    gaps, expected = GAPS[name]
    assert sorted(classes(trace(gaps))) == expected


def test_ranks_and_devices_are_judged_apart():
    assert classes(trace(FLAT * 3, 0, 2) + trace([3000] * 5, 1, 2)) == []
    assert classes(trace(FLAT * 3) + trace([3000] * 5, device_id=1)) == []
    rows = trace([3000] * 300, 0, 2) + trace(RAMP, 1, 2, device_id=3)
    (drift,) = MemoryAnalyzer().analyze_memory_gaps(rows)
    assert (drift.evidence["rank"], drift.evidence["device_id"]) == (1, 3)
    assert drift.evidence["slope_bytes_per_sec"] == pytest.approx(40 * MIB)


def test_a_pool_that_grew_between_two_readings_is_no_spike():
    assert classes(trace([*FLAT, 2400, *FLAT], pools=[2000] * 21 + [4000] * 20)) == []


def test_an_idle_pool_needs_no_gap_but_reused_cache_is_not_idle():
    assert classes(trace([0] * 20, held=[800] * 20)) == ["fragmentation_like"]
    assert classes(trace([0] * 20, held=[500, 500, 500, 1900] * 5)) == []


def test_unknown_is_not_zero():
    rows = [event(row) for row in levels([2000] * 9 + [4000] * 11, 0) + levels([2000] * 20, 1)]
    rows[5].device_used_bytes = rows[7].allocator_reserved_bytes = None
    assert classes(rows) == []
    for row in rows:
        row.device_used_bytes = None
    found = first_cause(rows)
    assert found["first_cause_suspects"][0]["first_spike_timestamp_ns"] == START + 9 * TICK
    assert any("allocator's" in note for note in found["notes"])


def test_thresholds_apply_and_tracking_events_are_taken():
    rows = [
        TrackingEvent(i, "sample", 0, 0, 0, 0, device_used=gap * MIB, device_total=8192 * MIB)
        for i, gap in enumerate([*FLAT, 2400, *FLAT])
    ]
    analyzer = MemoryAnalyzer()
    (spike,) = analyzer.analyze_memory_gaps(rows)
    assert (spike.severity, spike.evidence_timestamp_ns) == ("critical", 20 * 10**9)
    analyzer.thresholds["gap_ratio_threshold"] = 0.5
    assert analyzer.analyze_memory_gaps(rows) == []


def rising(at, length=60, start=()):
    return [*start, *[2000] * (at - len(start)), *[5000] * (length - at)]


def test_a_late_start_is_not_skew():
    for host in "node", "other":
        rows = levels(rising(30), 0) + levels(rising(25, 50), 1, late=10, host=host)
        assert first_cause(rows)["alignment_offsets_ns"] == {"0": 0, "1": 0}
        assert suspects(rows) == [(0, "high", 5), (1, "low", 0)]


def test_hosts_are_aligned_where_their_phases_end():
    ranks = levels(rising(30), 0), levels(rising(25, 80), 1, late=70, host="other")
    steps = [row for rows in ranks for at in (5, 15, 35) for row in phase(rows, "step", at, at + 4)]
    rows = ranks[0] + ranks[1] + steps
    assert first_cause(rows)["alignment_offsets_ns"] == {"0": 0, "1": 70 * TICK}
    assert suspects(rows) == [(1, "high", 5), (0, "low", 0)]


def test_start_up_is_not_the_rise():
    early, slow = [0, 1000], [0] * 6 + [1000]
    assert suspects(levels(rising(45, start=early), 0) + levels(rising(40, start=slow), 1)) == [
        (1, "high", 5),
        (0, "low", 0),
    ]
    steps = [500, 1500, 2000] * 20
    assert suspects(levels(early + steps, 0) + levels(slow + steps, 1)) == []


def test_a_slow_rise_under_a_sawtooth_names_its_rank():
    def leaking(start):
        return [2000 + 100 * (i % 3) + 10 * max(i - start, 0) for i in range(300)]

    for start in 0, 100:
        first, second = suspects(levels(leaking(180), 0) + levels(leaking(start), 1))
        assert (first[:2], second[0]) == ((1, "high"), 0)


def test_confidence():
    assert suspects(levels(rising(30), 0) + levels(rising(30), 1)) == [
        (0, "medium", 0),
        (1, "medium", 0),
    ]
    lone = levels(rising(30), 0) + levels(rising(60), 1)
    assert suspects(lone) == [(0, "low", 0)]
    assert first_cause(lone)["cluster_onset_timestamp_ns"] is None
    rows = [row | {"world_size": 3} for row in levels(rising(30), 0) + levels(rising(40), 1)]
    rows += trace(FLAT, 2, 3, job_id="another")
    assert suspects(rows) == [(0, "low", 10), (1, "low", 0)]
    assert (first_cause(rows)["job_id"], first_cause(rows)["missing_ranks"]) == ("job", [2])
    assert first_cause([])["world_size"] == 0


def reported(tmp_path, rows, kind):
    """What `floodmark report` finds in the same events."""
    path = tmp_path / "events.jsonl"
    path.write_text(as_jsonl(sorted(rows, key=lambda row: row["timestamp_ns"])))
    return [finding for finding in report(path)["findings"] if finding["kind"] == kind]


def climbing(start, rate=10, length=300):
    return [2000 + 100 * (i % 3) + rate * max(i - start, 0) for i in range(length)]


def loading(at, rest):
    return [0] * at + rest[at:]


RISES = {
    "a step": ([rising(30), rising(25), rising(40)], 1),
    "a lone step": ([rising(60), rising(30)], 1),
    "all at once": ([rising(30), rising(30)], None),
    "one sample ahead": ([rising(30), rising(29)], 1),
    "four samples": ([rising(3, 4), rising(3, 4), rising(1, 4)], 2),
    "a short ramp from the start": ([[2000 + 200 * i for i in range(10)], [2000] * 10], 0),
    "a spike that is given back": ([[2000] * 20 + [5000] + [2000] * 39, rising(40)], 0),
    "under a sawtooth": ([climbing(180), climbing(100)], 1),
    "from the first step": ([climbing(0), climbing(180)], 0),
    "loading after a wait": ([loading(at, [2000] * 300) for at in (40, 60)], None),
    "loading, then a step": ([loading(40, rising(120, 300)), loading(60, rising(90, 300))], 1),
    "one alone doubles early": ([rising(300, 300), rising(40, 300), rising(300, 300)], 1),
    "catching up": ([[5000] * 60, rising(30), [5000] * 60], None),
    "catching up, then a step": ([[5000] * 45 + [8000] * 15, rising(30), [5000] * 60], 0),
    "a small stage of a pipeline": ([[20000] * 60, [4000] * 30 + [6000] * 30], 1),
    "the first of two steps": ([rising(15)[:35] + [9000] * 25, rising(25)], 0),
}


@pytest.mark.parametrize("name", RISES)
def test_the_report_and_the_analyzer_name_the_same_rank(tmp_path, name):
    ranks, first = RISES[name]
    rows = [
        row
        for rank, sizes in enumerate(ranks)
        for row in trace([400] * len(sizes), rank, len(ranks), sizes, device_total_bytes=1 << 36)
    ]
    named = [rank for rank, confidence, _ in suspects(rows)[:1] if confidence != "medium"]
    found = [finding["rank"] for finding in reported(tmp_path, rows, "first_rank")]
    assert named == found == ([] if first is None else [first])


def test_a_slow_rise_that_began_first_is_noted(tmp_path):
    rows = levels(climbing(100, 5), 0) + levels(rising(130, 300), 1)
    assert [finding["rank"] for finding in reported(tmp_path, rows, "first_rank")] == [0]
    assert suspects(rows)[0][0] == 1
    assert "Rank 0 began to rise earlier, but more slowly." in first_cause(rows)["notes"]


@pytest.mark.parametrize("name", GAPS)
def test_the_report_and_the_analyzer_find_the_same_spike(tmp_path, name):
    rows = trace(GAPS[name][0])
    ours = [
        (each.evidence["max_gap_bytes"], each.evidence_timestamp_ns)
        for each in MemoryAnalyzer().analyze_memory_gaps(rows)
        if each.classification == "transient_spike"
    ]
    found = [f for f in reported(tmp_path, rows, "hidden_memory") if "spiked" in f["message"]]
    assert [f["evidence"]["hidden_bytes"] for f in found] == [size for size, _ in ours]
    for finding, (_, time) in zip(found, ours, strict=True):
        grain = 0.2 + len(rows) / 10_000  # a report has a thousand parts
        assert finding["time_seconds"] == pytest.approx((time - START) / 1e9, abs=grain)


def test_thousands_of_ranks_stay_apart():
    rows = [row for n in range(4000) for row in trace([400], n, 4000, session_id=f"s{n}")]
    assert first_cause(rows)["participating_ranks"] == list(range(4000))


SPIKE = [*FLAT, 2400, 2500, *FLAT]


def collectives(rows, *settings):
    found = MemoryAnalyzer(None, *settings).analyze_collective_attribution(rows)
    return [(each.rank, each.classification, each.confidence) for each in found]


def test_a_long_collective_phase_is_matched():
    rows = trace(SPIKE)
    assert collectives(rows) == collectives(rows + phase(rows, "forward", 2, 38)) == []
    marked = rows + phase(rows, "All-Reduce", 2, 38)
    (found,) = MemoryAnalyzer().analyze_collective_attribution(marked)
    assert (found.confidence, found.evidence.peak_gap_bytes) == (0.51, 2500 * MIB)
    assert found.interval_start_ns == START + 20 * TICK - 120_000_000
    assert found.interval_end_ns == START + 21 * TICK + 120_000_000
    assert {"marker_spike_overlap", "single_rank_only"} < set(found.reason_codes)


def test_synchrony_presets_and_overrides():
    rows = trace(SPIKE, 0, 2) + trace(SPIKE, 1, 2, late=50, host="other")
    assert collectives(rows) == [(rank, "collective_suspect", 0.51) for rank in (0, 1)]
    assert collectives(rows, "LOW") == collectives(rows, "high", {"min_confidence": 0.6}) == []
    rows[20]["metadata"] = {"op": [{"name": "ncclKernel"}]}
    assert collectives(rows, "low") == [(0, "collective_confident", 1.0)]
    jitter = noisy([900] * 2000, 5)
    assert collectives(trace(jitter, 0, 2) + trace(jitter, 1, 2), "high") == []


@pytest.mark.parametrize(
    ("preset", "overrides"),
    [
        ("extreme", None),
        ("low", {"preset": "high"}),
        ("low", {"min_samples_per_rank": 2}),
        ("low", {"robust_zscore_threshold": 0}),
        ("low", {"min_confidence": 1.1}),
        ("low", {"min_gap_bytes": "1"}),
        ("low", {"marker_window_ns": float("nan")}),
    ],
)
def test_bad_settings(preset, overrides):
    with pytest.raises(ValueError, match=next(iter(overrides or [preset]))):
        MemoryAnalyzer(None, preset, overrides)


@pytest.mark.parametrize("seed", range(25))
def test_a_report_finds_the_phase_that_the_index_does(seed):
    chance = random.Random(seed)
    rows = trace(SPIKE)
    rows[21]["metadata"] = chance.choice([{}, {"origin_thread_id": 2}])
    for i in range(chance.randrange(12)):
        first = chance.randrange(40)
        last = chance.choice([None, min(first + chance.randrange(1, 9), 41), 41])
        rows += phase(rows, f"p{i}", first, last, chance.choice([1, 1, 2]))
    starts = [row["timestamp_ns"] for row in rows if row["event_type"] == "phase_enter"]
    rows = [r for r in rows if r["event_type"] == "sample" or starts.count(r["timestamp_ns"]) < 2]
    index = PhaseReplayIndex.from_events(rows)
    expected = index.resolve_for_event(rows[21])
    chance.shuffle(rows)
    (gap,) = MemoryAnalyzer().generate_optimization_report(events=rows)["gap_analysis"]
    assert gap["phase_attribution"] == phase_attribution_to_payload(expected)
    (finding,) = MemoryAnalyzer().analyze_memory_gaps(rows, phase_resolver=index)
    assert finding.phase_attribution == expected


def test_event_findings_lower_the_score():
    analyzer = MemoryAnalyzer()
    healthy, drifting = (
        analyzer.generate_optimization_report(events=trace(gaps)) for gaps in (FLAT, RAMP)
    )
    assert healthy["optimization_score"]["score"] == 100
    assert "cross_rank_analysis" not in healthy
    assert drifting["optimization_score"]["score"] == 80
    assert [each["category"] for each in drifting["recommendations"]] == ["persistent_drift"]
    assert "gap_analysis" not in analyzer.generate_optimization_report()


def test_files_give_the_same_report_and_join_ranks_by_job(tmp_path):
    ranks = [trace(SPIKE, rank, 3) for rank in range(3)]
    ranks = [rows + phase(rows, "all_gather", 19, 23) for rows in ranks]
    (tmp_path / "0.json").write_text(json.dumps(ranks[0]))
    (tmp_path / "1.jsonl").write_text(as_jsonl(ranks[1]))
    (tmp_path / "2.csv").write_text(as_csv(ranks[2]))
    (tmp_path / "old.jsonl").write_text(as_jsonl(trace(RAMP, 1, 3, late=-9000, session_id="old")))
    analyzer = MemoryAnalyzer()
    report = analyzer._report_files(tmp_path)
    assert sorted(report.pop("session")["discovered_session_ids"])[:2] == ["old", "rank0"]
    assert report == analyzer.generate_optimization_report(events=ranks[0] + ranks[1] + ranks[2])
    phases = [each["phase_attribution"]["phase_path"] for each in report["collective_attribution"]]
    assert phases == ["all_gather"] * 3
    json.dumps(report, allow_nan=False)

    old = analyzer._report_files(tmp_path, session_id="old")
    assert old["gap_analysis"][0]["classification"] == "persistent_drift"
    assert "cross_rank_analysis" not in old
    with pytest.raises(ValueError, match="absent"):
        analyzer._report_files(tmp_path, session_id="absent")


def test_bad_files(tmp_path):
    path, report = tmp_path / "events.json", MemoryAnalyzer()._report_files
    with pytest.raises(FileNotFoundError):
        report(path)
    path.write_text('{"loss": 1}')
    assert report(path) is None
    path.write_text(as_jsonl(trace(FLAT)) + "oops\n" + as_jsonl(trace(FLAT, late=20)))
    assert "events.json" in report(path)["warnings"][0]
    path.write_text(as_jsonl(trace(FLAT, 0, 10**9)))
    with pytest.raises(ValueError, match="limit"):
        report(path)


def figures(value):
    """Without the words, and the keys that say where a gap was."""
    if isinstance(value, list):
        return [figures(item) for item in value]
    if not isinstance(value, dict):
        return value
    dropped = {"description", "remediation", "notes"}
    dropped |= {"rank", "device_id"} if "device_id" in value else set()
    return {key: figures(item) for key, item in value.items() if key not in dropped}


def sample_reports(source, name):
    theirs = json.loads((SAMPLES / "analyze" / f"{name}.json").read_text())
    return figures(MemoryAnalyzer()._report_files(SAMPLES / source)), figures(theirs)


@needs_samples
def test_stormlogs_reports():
    ours, theirs = sample_reports("sink", "sink")
    assert ours == theirs

    ours, theirs = sample_reports("constructed/drift.json", "drift")
    assert list(ours) == list(theirs)
    assert ours["gap_analysis"] == theirs["gap_analysis"]
    events = load_telemetry_events(SAMPLES / "constructed" / "drift.json")
    assert classes(events) == ["persistent_drift", "fragmentation_like"]

    ours, theirs = sample_reports("constructed/collective.json", "collective")
    for key in "collective_attribution", "cross_rank_analysis", "session":
        assert ours[key] == theirs[key]
    for key in "classification", "severity", "evidence_timestamp_ns", "phase_attribution":
        assert ours["gap_analysis"][0][key] == theirs["gap_analysis"][0][key]

    # Stormlog takes rank 1's later start on the same host for skew.
    ours, theirs = (each["cross_rank_analysis"] for each in sample_reports("two-rank", "two-rank"))
    start, theirs["alignment_offsets_ns"]["1"] = theirs["alignment_offsets_ns"]["1"], 0
    theirs["first_cause_suspects"][0]["aligned_first_spike_timestamp_ns"] += start
    theirs["first_cause_suspects"][0]["lead_over_cluster_onset_ns"] -= start
    assert ours == theirs
