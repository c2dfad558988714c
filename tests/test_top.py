"""`floodmark top`, driven through tmux."""

import contextlib
import csv
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from snapshots import SEGMENT, random_snapshot, segment
from telemetry_support import as_jsonl, record

from floodmark.telemetry_sink import AppendOnlyTelemetrySink, TelemetrySinkConfig
from support import (
    BUILD,
    FLOODMARK,
    GPUSIM,
    MIB,
    ROOT,
    execute,
    floodmark,
    line_of,
    record_script,
    report,
    wait_for,
    write_script,
)
from terminal import Terminal

# It takes each step when a file of that name appears, and ends when its directory goes.
STEPPER = """
    import os, sys, time

    def reach(name):
        while not os.path.exists(name):
            if not os.path.exists("job.py"):
                sys.exit(9)
            time.sleep(0.02)

    print("\\x1b[2J\\x1b]0;title\\x07\\x1b[31mred\\x1b[0m 10%\\rloaded", os.getpid(), flush=True)
    first = b"x" * (96 << 20)  # first
    reach("grow")
    second = b"x" * (160 << 20)  # second
    reach("end")
    print("finished")
    sys.exit(3)
"""

BLOCKS = re.compile("[▁-█]")


@pytest.fixture
def terminal(tmp_path):
    opened = Terminal(tmp_path)
    yield opened
    (tmp_path / "job.py").unlink(missing_ok=True)
    opened.close()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    source = """
        import time

        def load():
            return b"x" * (200 << 20)  # load

        time.sleep(0.3)
        kept = b"x" * (64 << 20)  # kept
        passing = load()
        time.sleep(0.3)
        del passing
        time.sleep(0.3)
    """
    return record_script(tmp_path_factory.mktemp("top"), source)


@pytest.fixture
def stepper(tmp_path):
    """The stepper, started without Floodmark."""
    script = write_script(tmp_path, STEPPER)
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        yield job
        job.kill()


def row(*cells):
    return re.compile(r" +".join(re.escape(str(cell)) for cell in cells))


def statuses(directory):
    listed = json.loads(floodmark("sessions", "--json", directory / "floodmark-runs").stdout)
    return [session["status"] for session in listed["sessions"]]


def ignores(pid, number):
    mask = re.search(r"SigIgn:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1


def start_stepper(terminal):
    script = write_script(terminal.directory, STEPPER)
    terminal.top("--", sys.executable, "job.py")
    terminal.wait("is running", f"job.py:{line_of(script, 'first')}")
    return script


def test_without_a_terminal_it_says_so_and_starts_nothing(tmp_path):
    done = floodmark("top", "--", "touch", "ran", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "needs a terminal" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["absent"], 5, "absent"),
        (["2147483647"], 5, "there is no process 2147483647"),
        (["--", "no-such-command"], 127, "no-such-command"),
        (["--thresholds", "95,80"], 2, "two rising percentages"),
        (["--ranks", "3-1"], 2, "ranks are written as"),
        (["-i", "9999", "--", "true"], 2, "the interval must be"),
    ],
)
def test_what_cannot_begin_is_an_error_on_a_restored_terminal(terminal, arguments, status, cause):
    terminal.top(*arguments)
    terminal.wait(f"status {status}", cause)
    terminal.assert_restored()
    assert not list(terminal.directory.glob("floodmark-runs/*"))


def test_a_command_is_followed_from_start_to_end(terminal):
    script = start_stepper(terminal)
    assert "loaded" not in terminal.wait(row("96.0 MiB"), "Lines now")
    (terminal.directory / "grow").touch()
    screen = terminal.wait(
        re.compile(rf"160\.0 MiB .*job\.py:{line_of(script, 'second')} +second ="), "first ="
    )
    assert screen.index("second =") < screen.index("first =")

    terminal.press("f")
    pid = re.search(r"loaded (\d+)", terminal.wait(re.compile(r"^ loaded \d+", re.M), "1 Host"))[1]
    assert terminal.ask("pane_title") != "title"
    terminal.press("3")
    terminal.wait(re.compile(rf"{pid} +2\d\d\.\d MiB"))
    terminal.press("c", "n")
    terminal.wait("Asked the job")

    (terminal.directory / "end").touch()
    terminal.press("2")
    terminal.wait("(exit 3)", "Lines at the peak")
    terminal.press("f")
    terminal.wait("finished", "floodmark: ")


@pytest.mark.parametrize("how", ["q", "C-c", "hang up"])
def test_the_job_and_its_recording_outlive_top(terminal, how):
    start_stepper(terminal)
    top = terminal.foreground()
    if how == "hang up":
        terminal.close()
    else:
        terminal.press(how)
        if how == "q":
            terminal.wait("quit and leave it")
            terminal.press("q")
        terminal.wait("the job runs on", "output.log")
        terminal.assert_restored()
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        wait_for(lambda: ") Z " in Path(f"/proc/{top}/stat").read_text())
    for step in ("grow", "end"):
        (terminal.directory / step).touch()
    wait_for(lambda: statuses(terminal.directory) == ["completed"])
    runs = terminal.directory / "floodmark-runs"
    assert report(runs)["sessions"][0]["exit_code"] == 3
    assert "finished" in next(runs.glob("*/output.log")).read_text()


def test_a_typed_command_runs_and_is_ended_only_when_asked(terminal):
    write_script(terminal.directory, STEPPER)
    terminal.top("--no-agent")
    terminal.wait("Largest processes")
    terminal.press("!")
    terminal.enter(f"{sys.executable} job.py")
    terminal.wait("first =")
    terminal.press("k", "x", "c", "n")
    terminal.wait("takes an agent", "is running")
    terminal.press("k", "t")
    terminal.wait("was killed", "SIGTERM)")


def test_recording_a_process_stops_and_starts_and_leaves_it_alone(terminal, stepper):
    terminal.top(stepper.pid)
    terminal.wait("is running", "Levels only", re.compile(r"host .* 1\d\d\.\d MiB of"))
    terminal.press("c", "n")
    terminal.wait("takes an agent")
    terminal.press("s")
    terminal.wait("Recording stopped", "was recorded for")
    terminal.press("s")
    terminal.wait("is running")
    os.kill(terminal.foreground(), signal.SIGKILL)
    wait_for(lambda: statuses(terminal.directory) == ["completed", "completed"])
    assert stepper.poll() is None


def test_a_job_that_is_being_recorded_is_joined_with_its_lines(terminal):
    write_script(terminal.directory, STEPPER)
    command = [FLOODMARK, "run", "-q", "-o", "elsewhere", "--", sys.executable, "-u", "job.py"]
    with subprocess.Popen(command, cwd=terminal.directory, stdout=subprocess.PIPE) as run:
        try:
            pid = run.stdout.readline().split()[-1].decode()
            wait_for(lambda: floodmark("report", terminal.directory / "elsewhere").returncode == 0)
            terminal.top(pid)
            terminal.wait("first =")
        finally:
            run.terminate()
    terminal.wait("was killed")
    assert not (terminal.directory / "floodmark-runs").exists()


def test_the_overview_lists_gpus_and_their_users_and_opens_a_recording(terminal, recording):
    source = """
        import ctypes, os, time
        ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(3 << 30))
        while os.path.exists("job.py"):
            time.sleep(0.1)
    """
    write_script(terminal.directory, source)
    beside = ("sh", "-c", f'{sys.executable} job.py & exec "$@"', "sh")
    terminal.top(
        "-o", recording.runs, prefix=(GPUSIM, "--gpus", 2, "--memory", "8GiB", "--", *beside)
    )
    terminal.wait(
        re.compile(r"gpu0 .* 3\.\d GiB of 8\.0 GiB"),
        re.compile(r"gpu1 .* 0 B of 8\.0 GiB"),
        re.compile(r"3\.\d GiB +gpu0 +python\S* job\.py"),
        recording.report["sessions"][0]["id"][:8],
    )
    terminal.press("Home", "Enter")
    terminal.wait("finished after", "200.0 MiB")


def test_moments_stacks_and_help(terminal, recording):
    load = f"job.py:{recording.line('load')}"
    terminal.top(recording.runs)
    screen = terminal.wait("Lines at the peak", re.compile(rf"200\.0 MiB .*{load}"), "? help")
    assert BLOCKS.search(screen)
    terminal.press("Down", "Enter")
    terminal.wait("in load", "passing = load()")
    terminal.press("x", "m")
    assert load not in terminal.wait("Lines at the end", "64.0 MiB")
    terminal.press(*["<"] * 7)
    assert "64.0 MiB " not in terminal.wait(re.compile(r"Lines at 0 ms")).partition("Lines at")[2]
    terminal.press("?")
    terminal.wait("switch screens")
    terminal.press("x", "q")
    terminal.wait("status 0")
    terminal.assert_restored()


def test_every_screen_fits_every_size(terminal, recording):
    terminal.top(recording.runs, prefix=("env", "COLUMNS=80", "LINES=24"))
    terminal.wait("Lines at the peak")
    for columns, rows in [(40, 10), (600, 90), (61, 13), (80, 24)]:
        terminal.tmux("resize-window", "-x", 20, "-y", 5)
        terminal.wait("Too small")
        terminal.tmux("resize-window", "-x", columns, "-y", rows)
        terminal.press(*"1345672")
        # A large frame takes several writes, and its last row comes last.
        lines = terminal.wait("Lines at the peak", "200.0 MiB", "q quit").splitlines()
        assert len(lines) == rows
        assert lines[-1].rstrip().endswith("q quit")
        assert len(lines[-1].rstrip()) == columns - 1


@pytest.mark.parametrize(
    ("variables", "colour", "unicode"),
    [
        (["LC_ALL=C"], True, False),
        (["NO_COLOR=1"], False, True),
        (["TERM=vt100", "LANG=C"], False, False),
        (["TERM=never-heard-of", "LANG="], True, True),
    ],
)
def test_it_suits_the_terminal(terminal, recording, variables, colour, unicode):
    terminal.top(recording.runs, prefix=("env", *variables))
    screen = terminal.wait("200.0 MiB", "q quit")
    assert bool(re.search(r"\x1b\[(3[0-8]|4[0-8])", terminal.text(colours=True))) == colour
    assert screen.isascii() != unicode
    assert BLOCKS.search(screen) if unicode else "####" in screen


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGABRT"])
def test_a_signal_restores_the_terminal(terminal, recording, name):
    terminal.enter("ulimit -c 0")
    terminal.top(recording.runs)
    terminal.wait("q quit")
    os.kill(terminal.foreground(), signal.Signals[name])
    terminal.wait(f"status {128 + signal.Signals[name]}")
    terminal.assert_restored()


@pytest.mark.parametrize("drawing", [False, True])
def test_it_can_be_suspended(terminal, recording, drawing):
    terminal.top(recording.runs)
    terminal.wait("q quit")
    if drawing:  # Ctrl+S holds up the frame that Ctrl+L asks for, and Ctrl+Z lets it go on.
        terminal.press("C-s", "C-l")
    wait_for(lambda: ignores(terminal.foreground(), signal.SIGTSTP) == drawing)
    terminal.press("C-z")
    terminal.wait("Stopped")
    terminal.assert_restored()
    terminal.enter("fg")
    terminal.wait("200.0 MiB", "q quit")
    terminal.press("4")
    terminal.wait("Alerts")
    terminal.press("q")
    terminal.assert_restored()


def test_exports_hold_the_job_in_view(terminal, recording):
    from matplotlib.image import imread

    terminal.top(recording.runs)
    terminal.wait("q quit")
    saved = {}
    for key, name in zip("cjrph", ["csv", "events_", "report_", "png", "html"], strict=True):
        terminal.press("e", key)
        path = re.search(r"Saved (\S+)", terminal.wait(re.compile(rf"Saved \S*{name}")))[1]
        saved[key] = terminal.directory / path
        terminal.press("r")
        wait_for(lambda: "Saved" not in terminal.text())
    peak = recording.space()["allocated_peak_bytes"]
    with saved["c"].open() as table:
        assert max(int(r["allocated_bytes"] or 0) for r in csv.DictReader(table)) > 264 * MIB
    assert json.loads(saved["j"].read_text())[0]["session_id"]
    assert json.loads(saved["r"].read_text())["spaces"][0]["allocated_peak_bytes"] == peak
    assert "return b" in saved["h"].read_text()
    pixels = (imread(saved["p"]) * 255).round().astype(int)
    assert (pixels == [0x00, 0x72, 0xB2]).all(axis=2).sum() > 500  # the lowest band

    # Stormlog's format can be opened in turn.
    terminal.press("o")
    terminal.enter(f"absent, {saved['j']}")
    terminal.wait("absent", "Open (")
    terminal.press("C-u")
    terminal.enter(str(saved["j"]))
    terminal.wait("This file has levels, but no lines")


def test_stormlogs_alerts_are_listed(terminal):
    alerts = [record(tick, event_type="critical", context=f"at {tick}%") for tick in (7, 8)]
    (terminal.directory / "events").write_text(as_jsonl([record(0), *alerts, record(20)]))
    terminal.top(terminal.directory / "events")
    terminal.wait("q quit")
    terminal.press("4")
    assert "at 8%" not in terminal.wait("critical", "logged: at 7%")


def test_ranks_sessions_and_thresholds(terminal):
    made = execute(BUILD / "bench" / "generate_capture", terminal.directory / "wide", 0.05, 2, 2)
    assert made.returncode == 0, made.stderr
    expected = report(terminal.directory / "wide")
    terminal.top("--thresholds", "98,99", "wide")
    terminal.wait("2 sessions", "node1 gpu1")
    terminal.press("5")
    peak = f"{expected['ranks'][3]['peak_bytes'] / 2**30:.1f} GiB"
    terminal.wait("4 of 4 ranks", re.compile(rf"^ +3 gpu1 .* {peak}", re.M))
    terminal.press("/")
    terminal.enter("0, 3-9")
    assert not re.search(r"^ +[12] gpu", terminal.wait("2 of 4 ranks"), re.M)
    terminal.press("Down", "Enter")
    assert "node0 gpu1" not in terminal.wait("▸ node1 gpu1", "of ranks 0, 3-9")

    terminal.press("4")
    assert "passed" not in terminal.wait("warning at 98%")
    terminal.press("w", "C-u")
    terminal.enter("10 99")
    assert terminal.wait("node1 gpu1 passed 10%").count("gpu1 passed") == 1

    terminal.press("6")
    terminal.wait("The newest job", *(session["id"][:8] for session in expected["sessions"]))
    terminal.press("Down", "Enter")
    assert "2 sessions" not in terminal.wait("Lines at")
    terminal.press("6", "j")
    terminal.wait("2 sessions")


def test_another_tools_file_is_followed_from_its_first_sample(terminal):
    log = terminal.directory / "mprofile.dat"
    log.write_text(
        "CMDLINE python \x1b[2J\x1b]0;title\x07 %s%n 模型 \u202e.py\nMEM 100.0 1700000000.0\n"
    )
    terminal.top(log)
    terminal.wait("only one sample", "100.0 MiB", "?[2J?]0;title? %s%n 模型 ?.py")
    assert terminal.ask("pane_title") != "title"
    with log.open("a") as more:
        more.write("MEM 300.0 1700000001.0\nMEM 200.0 1700000002.0\n")
    terminal.wait("300.0 MiB", BLOCKS)


def test_what_was_held_before_the_history_is_not_growth(terminal):
    snapshot, _ = random_snapshot(1)
    snapshot["segments"].append(segment(1 << 40, 50 * SEGMENT, [(50 * SEGMENT, 9)]))
    (terminal.directory / "snapshot.pickle").write_bytes(pickle.dumps(snapshot))
    terminal.top("snapshot.pickle")
    screen = terminal.wait("change since the start", re.compile(r"MiB .*\.py:9 "))
    assert "+" not in next(line for line in screen.splitlines() if ".py:9 " in line)


def test_a_log_shows_what_filled_the_card(terminal):
    terminal.top(ROOT / "tests" / "fixtures" / "log" / "two-ranks.out")
    terminal.wait(re.compile(r"9\.0 GiB +reserved but unallocated"))


def test_a_sink_is_followed_into_new_segments(terminal):
    config = TelemetrySinkConfig(terminal.directory / "sink", rollover_max_events=2)
    sink = AppendOnlyTelemetrySink(config)
    try:
        sink.append(record(0))
        sink.flush(force=True)
        terminal.top("sink")
        terminal.wait("100.0 MiB")
        for tick in range(1, 6):
            sink.append(record(tick, (100 + tick * 100) * MIB))
            sink.flush(force=True)
        terminal.wait("600.0 MiB", BLOCKS)
    finally:
        sink.close()
    assert len(list(terminal.directory.glob("sink/*.jsonl"))) > 1


def test_automatic_clean_up_waits_for_a_critical_gpu(terminal):
    source = """
        import ctypes, gc, os, time

        def take(size):
            ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size))

        def wait(name):
            while os.path.exists("job.py") and not os.path.exists(name):
                bytes(1 << 20), time.sleep(0.02)

        gc.disable()
        gc.callbacks.append(lambda *_: open("collected", "w").close())
        take(1 << 30)
        wait("grow")
        take(5 << 30)
        wait("end")
    """
    write_script(terminal.directory, source)
    card = (GPUSIM, "--memory", "8GiB", "--")
    terminal.top("--thresholds", "50,70", "--", sys.executable, "job.py", prefix=card)
    terminal.wait("is running", re.compile(r"gpu0 .* 1\.\d GiB of"))
    terminal.press("c", "a")
    terminal.wait("Automatic clean-up is on")
    terminal.press("r", "c")
    terminal.wait("no longer automatically")
    terminal.press("x")
    assert not (terminal.directory / "collected").exists()
    (terminal.directory / "grow").touch()
    wait_for((terminal.directory / "collected").exists)


def test_an_empty_capture_says_so_until_it_is_written(terminal, recording):
    (terminal.directory / "runs").mkdir()
    terminal.top("runs")
    terminal.wait("This capture is empty")
    shutil.copytree(recording.runs, terminal.directory / "runs", dirs_exist_ok=True)
    terminal.wait("200.0 MiB")
