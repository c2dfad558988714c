"""`floodmark diff` and `floodmark check`."""

import json
import os
import resource
import shutil
import signal
import time

import pytest
from telemetry_support import as_jsonl, record

from corpus import TWINS_ENV
from running import listener, recorder_of
from support import MIB, floodmark, record_script

BEFORE = """
def build():
    weights = b"w" * (60 << 20)
    batch = b"b" * (20 << 20)
    gone = b"g" * (10 << 20)
    return weights, batch, gone
kept = build()
"""

AFTER = """
# Every line has moved, and the batch now stands where the weights stood.

def build():
    batch = b"b" * (120 << 20)
    extra = b"e" * (30 << 20)
    weights = b"w" * (60 << 20)  # a new comment
    return weights, batch, extra
kept = build()
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [record_script(tmp_path_factory.mktemp("run"), text).runs for text in (BEFORE, AFTER)]


def test_diff_follows_lines_that_moved(runs):
    (host,) = json.loads(floodmark("diff", "--json", *runs).stdout)["spaces"]
    rows = [
        (e["line_before"], e["line_after"], e["bytes_before"] // MIB, e["bytes_after"] // MIB)
        for e in host["lines"]
        if e["function"] == "build"
    ]
    assert rows == [(3, 4, 20, 120), (None, 5, 0, 30), (4, None, 10, 0), (2, 6, 60, 60)]
    text = floodmark("diff", *runs).stdout
    assert "+100.0 MiB  job.py:4 (was 3)" in text
    assert "job.py:5 (not at peak before)" in text and "job.py:4 (not at peak after)" in text
    assert "weights" not in text


def test_diff_follows_lines_that_were_edited(tmp_path_factory):
    before = """
def load():
    return b"l" * (11 << 20)
kept = [load()]
kept.append(b"k" * (12 << 20))
old = b"r" * (13 << 20)
kept.append(b"#" * (14 << 20))
"""
    after = """
def load():
    return bytes(1) * (21 << 20)
kept = [load()]
kept.append( b'#'*(14<<20) ) # restyled
kept.append(bytearray(b"new") * (5 << 20))
kept.append(b"k" * (22 << 20))
new = b"r" * (13 << 20)
"""
    runs = [record_script(tmp_path_factory.mktemp("run"), text).runs for text in (before, after)]
    (host,) = json.loads(floodmark("diff", "--json", *runs).stdout)["spaces"]
    large = [e for e in host["lines"] if e["source"] and e["bytes_after"] > 10 * MIB]
    pairs = {e["line_after"]: e["line_before"] for e in large}
    assert pairs == {2: 2, 4: 6, 5: None, 6: 4, 7: 5}


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ([], 0, "Nothing critical"),
        (["--max-peak", "host=1GiB", "--no-leak"], 0, "within 1.0 GiB"),
        (["--max-peak", "host=1G", "--max-peak", "host=100MiB"], 4, "job.py:4 held 120.0 MiB"),
        (["--max-peak", "gpu0=70GiB"], 4, "No peak was recorded for gpu0"),
        (["--baseline", 0], 4, "job.py:4 holds 100.0 MiB more"),
        (["--baseline", 0, "--tolerance", "200%"], 0, "against the baseline"),
        (["--baseline", 1], 0, "against the baseline"),
        (["--baseline", "absent"], 5, "absent"),
        (["--max-peak", "70GiB"], 2, "SPACE=SIZE"),
        (["--tolerance", "-1"], 2, "percentage"),
    ],
)
def test_check(runs, flags, code, words):
    flags = [runs[flag] if isinstance(flag, int) else flag for flag in flags]
    done = floodmark("check", runs[1], *flags)
    assert done.returncode == code
    assert words in " ".join((done.stdout + done.stderr).split())
    if code in (0, 4):
        assert json.loads(floodmark("check", "--json", runs[1], *flags).stdout)["passed"] == (
            not code
        )


def test_check_fails_on_a_leak(tmp_path):
    source = """
        from twins import lasting_steps
        kept = []
        for step in lasting_steps(80, 4):
            kept.append(b"x" * (3 << 20))
    """
    done = floodmark("check", "--no-leak", record_script(tmp_path, source, env=TWINS_ENV).runs)
    assert (done.returncode, "job.py:4" in done.stdout) == (4, True)


def test_a_failed_jobs_peak_passes_with_a_caveat(runs, tmp_path):
    failed = record_script(
        tmp_path, "import time; time.sleep(0.3); raise SystemExit(3)", status=3
    ).runs
    for job, caveat in (failed, True), (runs[0], False):
        done = floodmark("check", "--json", "--max-peak", "host=1GiB", "--baseline", runs[1], job)
        gates = json.loads(done.stdout)["gates"]
        assert [(g["passed"], "may need more" in g["message"]) for g in gates] == [
            (True, caveat)
        ] * 2


def verdicts(baseline, *job):
    """Whether each kind of gate passed, and its message, under budgets that any test job meets."""
    gates = []
    for flags in ["--max-peak", "host=1GiB", "--no-leak", "--baseline", baseline], []:
        done = floodmark("check", "--json", *flags, *job)
        result = json.loads(done.stdout)
        assert done.returncode == (0 if result["passed"] else 4)
        gates += result["gates"]
    assert [g["gate"] for g in gates] == ["max_peak", "no_leak", "baseline", "no_critical"]
    return [(g["passed"], g["message"]) for g in gates]


def sessions(path):
    return json.loads(floodmark("sessions", "--json", path).stdout)["sessions"]


def session_directory(capture, second):
    path = capture / time.strftime("%Y%m%dT%H%M%SZ-0123abcd", time.gmtime(second))
    path.mkdir()
    return path


@pytest.mark.parametrize(
    ("after", "content", "words"),
    [
        (5, None, "A later recording"),
        (5, b"", "A later recording"),
        (5, b"damaged" * 20, "A later recording"),
        (0, None, "A recording of the same second"),
    ],
)
def test_no_gate_passes_on_the_run_before_an_unrecorded_one(runs, tmp_path, after, content, words):
    capture = shutil.copytree(runs[0], tmp_path / "runs")
    (older,) = sessions(capture)
    newer = session_directory(capture, older["started_at_ns"] // 10**9 + after)
    if content is not None:
        (newer / "00000001.fmk").write_bytes(content)
    os.utime(newer, (time.time() + 3600,) * 2)  # however slow the test, its last try is recent
    reason = f"{words}, {newer.name}, is empty or unreadable."
    assert reason in json.loads(floodmark("check", "--json", capture).stdout)["warnings"]
    for job in [capture], [capture, runs[0]]:
        assert [(ok, text.endswith(reason)) for ok, text in verdicts(runs[1], *job)] == [
            (False, True)
        ] * 4
    assert all(ok for ok, _ in verdicts(runs[1], capture, "--session", older["id"]))


def test_a_baseline_that_is_not_the_newest_is_called_so(runs, tmp_path):
    baseline = shutil.copytree(runs[1], tmp_path / "runs")
    (older,) = sessions(baseline)
    newer = session_directory(baseline, older["started_at_ns"] // 10**9 + 5)
    (newer / "00000001.fmk").write_bytes(b"damaged" * 20)
    passed, message = verdicts(baseline, runs[0])[2]
    assert passed
    assert f"The baseline may not be the newest. A later recording, {newer.name}," in message
    assert "newest" not in verdicts(runs[1], runs[0])[2][1]


def test_check_fails_straight_after_a_run_that_could_not_write(runs, tmp_path):
    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    capture = shutil.copytree(runs[0], tmp_path / "runs")
    floodmark("run", "-q", "-o", capture, "true", preexec_fn=prepare)
    assert floodmark("check", "--max-peak", "host=1GiB", capture).returncode == 4


def test_an_earlier_empty_session_is_listed_and_fails_no_gate(runs, tmp_path):
    capture = shutil.copytree(runs[0], tmp_path / "runs")
    session_directory(capture, 1_600_000_000)
    empty, whole = sessions(capture)
    assert (empty["id"], empty["status"], whole["status"]) == (
        "0123abcd",
        "interrupted",
        "completed",
    )
    assert empty["started_at_ns"] == 1_600_000_000 * 10**9
    assert all(ok for ok, _ in verdicts(runs[1], capture))
    done = floodmark("check", "--session", "0123abcd", capture)
    assert (done.returncode, "no reading was recorded" in done.stderr) == (5, True)


def test_no_gate_passes_once_the_recording_has_stopped_before_the_job(runs, tmp_path):
    capture = tmp_path / "runs"
    with listener(tmp_path) as (process, _):
        running = verdicts(runs[1], capture)
        os.kill(recorder_of(process.pid), signal.SIGKILL)
        process.communicate()
    assert all(ok for ok, _ in running)
    assert running[0][1].endswith("The job has not run to its end, so it may need more.")
    for passed, message in verdicts(runs[1], capture):
        assert (passed, "The recording stops after" in message) == (False, True)
        assert "not run to its end" not in message
    (over,) = json.loads(floodmark("check", "--json", "--baseline", capture, runs[1]).stdout)[
        "gates"
    ]
    assert over["message"].endswith(
        "The baseline was not recorded to its end, so it may need more."
    )


def test_every_gate_that_passes_says_that_the_job_failed(runs, tmp_path):
    failed = record_script(tmp_path, "raise ValueError", status=1).runs
    for job, caveat in (failed, True), (runs[0], False):
        said = [(ok, "The job failed, so" in text) for ok, text in verdicts(runs[1], job)]
        assert said == [(True, caveat)] * 4


def test_no_gate_passes_on_a_file_that_was_cut_before_the_jobs_end(runs, tmp_path):
    with listener(tmp_path) as (process, _):
        (segment,) = (tmp_path / "runs").glob("*/*.fmk")
        size = segment.stat().st_size
        process.communicate()
    os.truncate(segment, size + 1)
    for passed, message in verdicts(runs[1], segment):
        assert (passed, "The recording stops after" in message) == (False, True)


@pytest.mark.parametrize(("size", "code"), [(900, 0), (1200, 4)])
def test_a_baseline_that_lost_its_card_is_compared_by_its_allocator(tmp_path, size, code):
    lost = {"schema_version": 4, "device_used_bytes": None}
    (tmp_path / "a.jsonl").write_text(as_jsonl([record(0), record(1, 900 * MIB, **lost)]))
    (tmp_path / "b.jsonl").write_text(as_jsonl([record(0), record(1, size * MIB)]))
    done = floodmark("check", "--baseline", "a.jsonl", "b.jsonl", cwd=tmp_path)
    assert (done.returncode, "allocated" in done.stdout) == (code, True), done.stdout


def test_check_warns_of_a_missing_rank(tmp_path):
    (tmp_path / "events.jsonl").write_text(as_jsonl([record(world_size=2)]))
    result = json.loads(floodmark("check", "--json", tmp_path / "events.jsonl").stdout)
    assert result["warnings"] == ["1 of 2 ranks has no recording here: 1."]


def test_no_leak_says_when_it_is_too_short_and_names_a_rank(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text(as_jsonl([record(tick) for tick in range(5)]))
    (gate,) = json.loads(floodmark("check", "--json", "--no-leak", path).stdout)["gates"]
    assert (gate["passed"], "too short to judge" in gate["message"]) == (True, True)
    rows = [
        record(tick, (500 + 9 * rank * tick) * MIB, rank=rank, world_size=2)
        for tick in range(100)
        for rank in (0, 1)
    ]
    path.write_text(as_jsonl(rows))
    assert floodmark("check", "--no-leak", path).stdout.startswith("FAIL  Rank 1: ")


def test_files_are_named_and_no_leak_fails_without_times(tmp_path):
    (tmp_path / "a.csv").write_text("index, memory.used\n0, 5\n0, 900\n")
    done = floodmark("check", "--no-leak", "a.csv", cwd=tmp_path)
    assert (done.returncode, "Leaks cannot be judged" in done.stdout) == (4, True)
    heading = floodmark("diff", "a.csv", "a.csv", cwd=tmp_path).stdout.splitlines()[0]
    assert heading.split() == ["before", "unknown", "a.csv"]
