"""`analyze`, in each of its spellings."""

import gzip
import json

import pytest
from telemetry_support import as_jsonl, record

from floodmark import MemoryAnalyzer, load_telemetry_events
from scripts import figure, load, script
from support import MIB, SHARED

PNG = b"\x89PNG"


@pytest.fixture
def samples():
    path = SHARED / "samples/stormlog"
    return path if path.exists() else pytest.skip("the samples are absent")


def write_rank(path, sizes, rank=0, world_size=1):
    """A sample every 0.1 s, in MiB."""
    shared = {"job_id": "job", "rank": rank, "world_size": world_size, "session_id": f"s{rank}"}
    rows = [
        {"timestamp": 1.8e9 + i / 10, "memory_allocated": size * MIB, "device_id": 0, **shared}
        for i, size in enumerate(sizes)
    ]
    path.write_text(json.dumps(rows))
    return path


@pytest.mark.parametrize(
    ("source", "name"), [("sink", "sink"), ("constructed/collective.json", "collective")]
)
def test_the_summary_and_the_keys_are_stormlogs(tmp_path, samples, source, name):
    files = ("--report", tmp_path / "a.txt", "--output", tmp_path / "new/a.json")
    done = script("gpumemprof", "analyze", source, *files, cwd=samples)
    ours, theirs = (
        path.read_text() for path in (tmp_path / "a.txt", samples / f"analyze/{name}.txt")
    )
    assert ours.partition("Notes: ")[0] == theirs.partition("Notes: ")[0]
    assert done.stdout.startswith(ours)
    ours, theirs = load(tmp_path / "new/a.json"), load(samples / f"analyze/{name}.json")
    assert (ours.keys(), ours["session"]) == (theirs.keys(), theirs["session"])


def test_a_session_can_be_chosen(samples):
    done = script("tfmemprof", "analyze", "--input", samples / "sink")
    assert "selected: 94cc0ae0" in done.stdout
    killed = load(samples / "sink/manifest.json")["sessions"][1]["session_id"]
    done = script("tfmemprof", "analyze", samples / "sink", "--session-id", killed)
    assert f"selected: {killed} (interrupted, " in done.stdout
    assert figure(done.stdout, "Peak Memory") == round(394731520 / MIB, 2)


def test_a_jax_file_gives_what_jaxmemprof_prints(samples):
    path = samples / "jaxmemprof/track-gpu-sim.json"
    text = script("jaxmemprof", "analyze", "--input", path, "--detect-leaks").stdout
    labels = (
        "Peak Memory",
        "Average Memory",
        "Duration",
        "Alerts Triggered",
        "Potential memory leaks",
    )
    assert [figure(text, label) for label in labels] == [1728, 1408, 2.21, 2, 1]


def test_a_track_files_own_figures_count_however_it_is_saved(tmp_path):
    events = load(write_rank(tmp_path / "t.json", [100, 200]))
    given = {"peak_memory": 900, "average_memory": 450.5, "duration": 60, "alerts": [{}, {}, {}]}
    text = json.dumps({**given, "events": events})
    for content in text.encode(), gzip.compress(text.encode("utf-16")):
        (tmp_path / "t.json").write_bytes(content)
        shown = script("jaxmemprof", "analyze", tmp_path / "t.json").stdout
        labels = "Peak Memory", "Average Memory", "Duration", "Alerts Triggered"
        assert [figure(shown, label) for label in labels] == [900, 450.5, 60, 3]


def test_the_report_is_the_analyzers(tmp_path):
    path = write_rank(tmp_path / "t.json", [100] * 20)
    script("jaxmemprof", "analyze", path, "--output", tmp_path / "a.json")
    saved = load(tmp_path / "a.json")
    assert saved.pop("session")["selected_session_id"] == "s0"
    assert saved == MemoryAnalyzer().generate_optimization_report(
        events=load_telemetry_events(path)
    )


def test_a_leak_is_listed_and_costs_points(tmp_path):
    def analyze(sizes):
        path = write_rank(tmp_path / "t.json", sizes)
        flags = ("--detect-leaks", "--optimize", "--format", "txt", "--output", tmp_path / "a.txt")
        script("tfmemprof", "analyze", path, *flags)
        return (tmp_path / "a.txt").read_text()

    steady, leaking = analyze([100, 300] * 50 + [100]), analyze(range(100, 2100, 20))
    labels = "Peak Memory", "Average Memory", "Memory Allocations", "Potential memory leaks"
    assert [figure(steady, label) for label in labels] == [300, 200, 50, 0]
    assert figure(leaking, "Potential memory leaks") == 1
    assert figure(leaking, "Overall Score") < figure(steady, "Overall Score") == 10


def test_ranks_are_joined_and_drawn(tmp_path):
    (tmp_path / "ranks").mkdir()
    for rank in 0, 1:
        write_rank(tmp_path / f"ranks/{rank}.json", [100] * (30 - 5 * rank) + [900] * 9, rank, 3)
    flags = ("--visualization", "--plot", "t.png", "--output", "out")
    done = script("gpumemprof", "analyze", "ranks", *flags, cwd=tmp_path)
    assert "Participating ranks: 0, 1\nMissing ranks: 2\n" in done.stdout
    for name in "plots/cross_rank_timeline.png", "out/t.png":
        assert (tmp_path / name).read_bytes().startswith(PNG)
    done = script("gpumemprof", "analyze", "ranks/0.json", "--visualization", cwd=tmp_path)
    assert "Visualization skipped" in done.stdout


def test_input_that_is_not_telemetry(tmp_path):
    path = tmp_path / "a.json"
    assert f"{path}: No such file" in script("gpumemprof", "analyze", path, status=5).stderr
    path.write_text("{oops")
    assert "a.json" in script("gpumemprof", "analyze", path, status=5).stderr
    path.write_text('{"b": 1, "a": 2}')
    done = script("gpumemprof", "analyze", path, "--output", tmp_path / "out.json")
    assert "does not contain telemetry" in done.stdout
    assert load(tmp_path / "out.json")["top_level_keys"] == ["a", "b"]
    write_rank(path, [1, 2])
    assert "s9" in script("gpumemprof", "analyze", path, "--session-id", "s9", status=5).stderr
    script("gpumemprof", "analyze", status=2)


def test_the_input_is_never_overwritten(tmp_path):
    path = write_rank(tmp_path / "track.json", [1, 2])
    before = path.read_bytes()
    for command in (
        ("gpumemprof", "analyze", path, "--output"),
        ("tfmemprof", "analyze", "--input", path, "--report"),
        ("gmprof", "report", path, "-o"),
    ):
        assert "is the input" in script(*command, path, status=2).stderr
    assert path.read_bytes() == before


def test_a_session_may_be_named_by_the_start_of_its_id(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text(as_jsonl([record(session_id="abc1"), record(9, session_id="abd2")]))
    assert "selected: abc1" in script("gpumemprof", "analyze", path, "--session-id", "abc").stdout
    script("gpumemprof", "analyze", path, "--session-id", "ab", status=5)
