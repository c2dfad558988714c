"""Whatever happens to the recording, the job runs on and the report stays true."""

import contextlib
import itertools
import json
import math
import os
import random
import re
import resource
import shutil
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from running import listener, recorder_of
from support import FLOODMARK, GPUSIM, MIB, PACKAGE_ENV, floodmark, record_script, report, wait_for

BLOCK_MARK = b"\xf1\x0d\xb7"


def test_the_job_outlives_the_recorder(tmp_path):
    with listener(tmp_path) as (process, _):
        os.kill(recorder_of(process.pid), signal.SIGKILL)
        os.kill(process.pid, signal.SIGUSR1)
        assert process.stdout.readline() == b"got 10\n"
        out, err = process.communicate()
    assert (process.returncode, out) == (7, b"done\n")
    assert b"the recorder died" in err
    result = report(tmp_path / "runs")
    assert result["sessions"][0]["status"] == "interrupted"
    assert result["sessions"][0]["exit_code"] is None
    assert result["spaces"][0]["at_peak"][0]["line"] == 4


def test_the_job_outlives_floodmark_itself(tmp_path):
    with listener(tmp_path) as (process, _):
        assert report(tmp_path / "runs")["sessions"][0]["status"] == "running"
        process.kill()
        wait_for(lambda: report(tmp_path / "runs")["sessions"][0]["status"] == "interrupted")
        assert process.communicate()[0] == b"done\n"


def test_the_job_outlives_a_disk_that_takes_nothing(tmp_path):
    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    done = floodmark("run", "-o", tmp_path, "sh", "-c", "echo hi; exit 3", preexec_fn=prepare)
    assert (done.returncode, done.stdout) == (3, "hi\n")
    assert done.stderr.count("\n") == 1
    assert "File too large" in done.stderr


def test_a_file_size_limit_that_leaves_no_ledger_is_named_once(tmp_path):
    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    job = "import time; kept = b'x' * (200 << 20); time.sleep(2)"
    floodmark("run", "-o", tmp_path, sys.executable, "-c", job, preexec_fn=prepare)
    (warning,) = report(tmp_path)["warnings"]
    assert "ulimit -f" in warning


def test_recording_resumes_when_the_disk_clears(tmp_path):
    with listener(tmp_path) as (process, _):
        recorder = recorder_of(process.pid)
        limits = resource.prlimit(recorder, resource.RLIMIT_FSIZE)
        resource.prlimit(recorder, resource.RLIMIT_FSIZE, (1, limits[1]))
        files = Path(f"/proc/{recorder}/fd")
        wait_for(lambda: not any(os.path.realpath(f).endswith(".fmk") for f in files.iterdir()))
        resource.prlimit(recorder, resource.RLIMIT_FSIZE, limits)
        process.communicate()
    result = report(tmp_path / "runs")
    assert (process.returncode, result["sessions"][0]["exit_code"]) == (7, 7)
    assert result["sessions"][0]["status"] == "incomplete"
    assert any("File too large" in warning for warning in result["warnings"])
    assert any("of the timeline is missing" in warning for warning in result["warnings"])
    assert result["spaces"][0]["at_peak"][0]["line"] == 4


def shimmed(source, flag):
    """An environment that preloads this C, in which FLAG names the file that sets it off."""
    shim = flag.with_suffix(".so")
    compiler = ["cc", "-shared", "-fPIC", f'-DFLAG="{flag}"', "-xc", "-", "-o", shim]
    subprocess.run(compiler, input=source, text=True, check=True)
    return {**os.environ, **PACKAGE_ENV, "LD_PRELOAD": str(shim)}


FULL_DISK = """
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
int access(const char *path, int mode);
int mkdir(const char *path, mode_t mode) {
    if (access(path, 0) == 0 || access(FLAG, 0) < 0) return mkdirat(AT_FDCWD, path, mode);
    errno = ENOSPC;
    return -1;
}
"""


def test_a_job_starts_on_a_full_disk_and_is_recorded_once_it_clears(tmp_path):
    full = tmp_path / "full"
    full.touch()
    job = "import time; kept = b'x' * (40 << 20); time.sleep(1.5); print(flush=True); input()"
    run = [FLOODMARK, "run", "-o", tmp_path / "runs", sys.executable, "-c", job]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(run, env=shimmed(FULL_DISK, full), **pipes) as process:
        process.stdout.readline()
        full.unlink()
        process.communicate(b"\n")
    result = report(tmp_path / "runs")
    assert (process.returncode, result["sessions"][0]["exit_code"]) == (0, 0)
    assert result["spaces"][0]["at_peak"][0]["bytes"] // MIB == 40
    assert any("No space left" in warning for warning in result["warnings"])


def test_a_deleted_directory_is_made_again_with_the_peak(tmp_path):
    with listener(tmp_path) as (process, _):
        time.sleep(1)  # less than that is not worth a note
        # Moved first, or the recorder could make a new file in it before it is removed.
        shutil.rmtree((tmp_path / "runs").rename(tmp_path / "gone"))
        process.communicate()
    result = report(tmp_path / "runs")
    assert result["spaces"][0]["at_peak"][0]["bytes"] // MIB == 40
    assert any("deleted" in warning for warning in result["warnings"])
    assert result["sessions"][0]["status"] == "incomplete"
    assert " incomplete " in floodmark("sessions", tmp_path / "runs").stdout
    assert any("kept only as its peaks" in note for note in result["notes"])


def test_a_flipped_bit_or_a_cut_file_is_stated_and_keeps_the_peak(tmp_path):
    with listener(tmp_path) as (process, _):
        (segment,) = (tmp_path / "runs").glob("*/*.fmk")
        cut = max(segment.read_bytes().count(BLOCK_MARK), 5)  # the peak is in an earlier block
        wait_for(lambda: segment.read_bytes().count(BLOCK_MARK) > cut)
        process.communicate()
    whole, clean = segment.read_bytes(), report(segment)
    starts = [mark.start() for mark in re.finditer(BLOCK_MARK, whole)]

    flipped = bytearray(whole)
    flipped[starts[3] + 9] ^= 4
    segment.write_bytes(flipped)
    result = report(segment)
    damage, gap = result["warnings"]
    assert f"is damaged at byte {starts[3]}" in damage
    assert "of the timeline is missing" in gap
    assert (result["sessions"][0]["status"], result["sessions"][0]["exit_code"]) == (
        "incomplete",
        7,
    )
    assert result["spaces"] == clean["spaces"]

    segment.write_bytes(whole[: starts[cut] + 9])
    result = report(segment)
    (warning,) = result["warnings"]
    assert "in a file that is cut short" in warning
    assert result["sessions"][0]["exit_code"] is None
    assert result["spaces"][0]["at_peak"][0]["line"] == 4


def test_a_capture_cut_by_less_than_a_block_still_has_its_end(tmp_path):
    with listener(tmp_path) as (process, _):
        process.communicate()
    (segment,) = (tmp_path / "runs").glob("*/*.fmk")
    clean = report(segment)
    segment.write_bytes(segment.read_bytes()[:-1])
    assert report(segment) == clean


@pytest.mark.soak
def test_a_stalled_disk_only_delays_the_exit(tmp_path):
    with listener(tmp_path) as (process, _):
        (segment,) = (tmp_path / "runs").glob("*/*.fmk")
        os.mkfifo(segment.with_name("00000002.fmk"))  # opening it never returns
        kept = tmp_path / "kept.fmk"
        shutil.copy(segment, kept)
        segment.unlink()
        out, err = process.communicate(timeout=120)
    assert (process.returncode, out) == (7, b"done\n")
    assert b"stalled" in err
    assert "how the job ended is unknown" in report(kept)["warnings"][0]


STEPPED_CLOCK = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    int rc = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && access(FLAG, F_OK) == 0) now->tv_sec += SECONDS;
    return rc;
}
"""


@pytest.fixture(params=[-86400, 86400])
def stepping(request, tmp_path):
    """An environment whose wall clock steps by a day once the file `step` exists."""
    return shimmed(STEPPED_CLOCK.replace("SECONDS", str(request.param)), tmp_path / "step")


TRACKS_ACROSS_A_STEP = """
import time, floodmark
from floodmark.telemetry_sink import TelemetrySinkConfig
sink = TelemetrySinkConfig("sink")
with floodmark.CPUMemoryTracker(sampling_interval=0.05, telemetry_sink_config=sink):
    time.sleep(0.1)
    open("step", "w").close()
    time.sleep(1)
"""


def test_a_step_of_the_wall_clock_leaves_a_trackers_timeline_alone(tmp_path, stepping):
    start = time.monotonic()
    job = [sys.executable, "-c", TRACKS_ACROSS_A_STEP]
    subprocess.run(job, env=stepping, cwd=tmp_path, check=True)
    (session,) = report(tmp_path / "sink")["sessions"]
    assert 1.1 <= session["duration_seconds"] < time.monotonic() - start


def test_a_step_of_the_wall_clock_leaves_the_timeline_alone(tmp_path, stepping):
    start = time.monotonic()
    with listener(tmp_path, env=stepping) as (process, _):
        (tmp_path / "step").touch()
        time.sleep(1)
        process.communicate()
    result = report(tmp_path / "runs")
    assert 1 < result["sessions"][0]["duration_seconds"] < time.monotonic() - start
    assert (result["sessions"][0]["status"], result["warnings"]) == ("completed", [])


LOSES_CARD = """
import sys, time, torch, floodmark

def wait_until(tracker, holds):
    for _ in range(1200):
        if holds(tracker.get_events("sample")[-1:]):
            return
        time.sleep(0.05)
    sys.exit("the tracker never saw it")

small = torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
with floodmark.MemoryTracker(sampling_interval=0.05) as tracker:
    wait_until(tracker, lambda last: last and last[0].device_used)
    time.sleep(1)
    open(sys.argv[1], "w").close()
    wait_until(tracker, lambda last: last[0].metadata["collector_health_status"] == "degraded")
    time.sleep(1)
    large = torch.empty(500 << 20, dtype=torch.uint8, device="cuda")
"""


def test_a_lost_card_degrades_a_tracker_and_passes_no_gate(tmp_path):
    prefix = GPUSIM, "--lose-on", tmp_path / "lost", "--"
    run = record_script(tmp_path, LOSES_CARD, tmp_path / "lost", prefix=prefix, env=PACKAGE_ENV)
    done = floodmark("check", "--max-peak", "gpu0=500MiB", run.runs)
    assert done.returncode == 4
    assert "over 500.0 MiB" in done.stdout


CAUGHT_THEN_FAILS = """
import sys
print(flush=True)
sys.stdin.read()
try:
    bytearray(1 << 50)
except MemoryError:
    block = bytes(100 << 20)
raise ValueError
"""


def test_a_late_recorder_does_not_lengthen_the_life_after_a_refusal(tmp_path):
    run = [FLOODMARK, "run", "-o", tmp_path, sys.executable, "-c", CAUGHT_THEN_FAILS]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for(lambda: " allocated" in floodmark("report", tmp_path).stdout)
        recorder = recorder_of(process.pid)
        os.kill(recorder, signal.SIGSTOP)
        process.stdin.close()
        time.sleep(1.3)
        os.kill(recorder, signal.SIGCONT)
    (oom,) = (each for each in report(tmp_path)["findings"] if each["kind"] == "oom")
    assert "may have caught" in oom["message"]


@pytest.mark.soak
def test_a_job_that_is_suspended_as_it_starts_gets_no_warning(tmp_path):
    job = "import time; kept = b'x' * (40 << 20); time.sleep(0.4)"

    def record(trial):
        time.sleep(trial % 16 / 16)
        run = [FLOODMARK, "run", "-o", tmp_path / str(trial), sys.executable, "-c", job]
        with subprocess.Popen(run, stderr=subprocess.PIPE, start_new_session=True) as process:
            time.sleep(trial % 80 / 10_000)
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            for number, pause in (signal.SIGSTOP, 1.1), (signal.SIGCONT, 0):
                for pid in process.pid, *map(int, children):
                    os.kill(pid, number)
                time.sleep(pause)
            return b"No lines" in process.communicate()[1]

    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(record, range(800))) == 0


def test_64_writers_share_a_directory(tmp_path):
    run = [FLOODMARK, "run", "-q", "-o", tmp_path / "a" / "b", sys.executable, "-Sc"]
    job = "import sys, time\n{}kept = bytes((8 + {n}) << 20)\ntime.sleep(0.5); sys.exit({n})"
    writers = [subprocess.Popen([*run, job.format("\n" * n, n=n)]) for n in range(64)]
    assert [writer.wait() for writer in writers] == list(range(64))
    listed = json.loads(floodmark("sessions", "--json", tmp_path / "a" / "b").stdout)
    assert sorted(session["exit_code"] for session in listed["sessions"]) == list(range(64))
    assert listed["warnings"] == []
    for session in listed["sessions"]:
        n, top = session["exit_code"], report(session["path"])["spaces"][0]["at_peak"][0]
        assert (top["line"], top["bytes"] // MIB) == (n + 2, 8 + n)


# Holds an untouched block from each of its argument squared of distinct stacks. Then it keeps one
# more block every 10 ms, and prints when. It ends when stdin does.
GROWER = """
import ctypes, os, select, sys, time
kept, lines, malloc = [], int(sys.argv[1]), ctypes.CDLL(None).malloc
source = "def leaves():\\n pass\\n" + " malloc(1 << 16)\\n" * lines + "leaves()\\n" * lines
exec(compile(source, "stacks.py", "exec"))  # the frames of a bare string would be dropped
ballast = bytes(4 << 20)  # more than compiling took, so that every block makes a new peak
os.write(1, b"%d\\n" % os.getpid())
while not select.select([0], [], [], 0.01)[0]:
    kept.append(bytes(1 << 17))
    os.write(1, b"%d\\n" % time.time_ns())
"""
GROWER_LINE, GROWER_BLOCK = 9, sys.getsizeof(bytes(1 << 17))


def seconds_waited(pid):
    """How long a process's threads have been ready to run but without a core."""
    waited = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            waited += int((task / "schedstat").read_text().split()[1])
    return waited / 1e9


def seconds_lost(runs, chance, stacks=0):
    """Kills the job, the recorder or everything. Returns how much the capture lacks, of the
    timeline or of the line's blocks, and how long the recorder had just gone without a core."""
    run = [
        FLOODMARK,
        "run",
        "-q",
        "-o",
        runs,
        sys.executable,
        "-Sc",
        GROWER,
        str(math.isqrt(stacks)),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(run, **pipes, bufsize=0, start_new_session=True) as process:
        job = int(process.stdout.readline())
        wait_for(lambda: floodmark("report", runs).returncode == 0)
        recorder = recorder_of(process.pid)
        victim = chance.choice([job, recorder, -process.pid])
        delay = chance.uniform(0, 0.7)
        time.sleep(max(delay - 0.3, 0))
        earlier = seconds_waited(recorder) if delay > 0.3 else 0  # else all of its short life
        time.sleep(min(delay, 0.3))
        starved = seconds_waited(recorder) - earlier
        killed_at = time.time_ns()
        os.kill(victim, signal.SIGKILL)
        taken_at = [int(line) for line in process.communicate()[0].split()]
    result = wait_for(lambda: (r := report(runs))["sessions"][0]["status"] != "running" and r)
    (session,), host = result["sessions"], result["spaces"][0]
    assert session["status"] == ("completed" if victim == job else "interrupted")
    assert (victim == job) != any("The recording stops" in text for text in result["warnings"])
    assert host["used_peak_bytes"] > 0
    places = {(line["file"], line["line"]): line["bytes"] for line in host["at_peak"]}
    held = places.get(("<string>", GROWER_LINE), 0)
    if victim == job:
        spread = sum(size for (file, _), size in places.items() if "stacks.py" in (file or ""))
        assert spread >= math.isqrt(stacks) ** 2 << 16
    end = session["started_at_ns"] + session["duration_seconds"] * 1e9
    shutil.rmtree(runs)
    return (killed_at - min([end, *taken_at[held // GROWER_BLOCK :]])) / 1e9, starved


def test_every_capture_opens_after_a_kill(tmp_path):
    chance = random.Random(1)
    assert max(seconds_lost(tmp_path / str(n), chance)[0] for n in range(9)) < 5


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.soak)])
def test_a_kill_at_the_start_leaves_a_capture_that_opens(tmp_path, count):
    chance = random.Random(3)
    for runs in (tmp_path / str(n) for n in range(count)):
        run = [FLOODMARK, "run", "-o", runs, "sh", "-c", "echo; read line"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(run, **pipes, start_new_session=True) as process:
            process.stdout.readline()
            time.sleep(chance.choice([0, chance.uniform(0, 0.02)]))
            os.killpg(process.pid, signal.SIGKILL)
        wait_for(lambda runs=runs: "interrupted" in floodmark("sessions", runs).stdout)
        assert report(runs)["sessions"][0]["status"] == "interrupted"


def test_an_older_job_does_not_pass_for_one_that_was_killed_at_the_start(tmp_path):
    unwritten = tmp_path / "20200101T000000Z-0123abcd"
    unwritten.mkdir()
    os.utime(unwritten, (0, 0))
    assert "before its first reading" in report(tmp_path)["warnings"][0]
    floodmark("run", "-o", tmp_path, "true")
    unwritten.touch()  # as a copy does
    time.sleep(0.2)
    assert report(tmp_path)["warnings"] == []
    later = tmp_path / time.strftime("%Y%m%dT%H%M%SZ-0123abcd", time.gmtime(time.time() + 1))
    later.mkdir()
    assert report(tmp_path)["warnings"] == [
        f"A later recording, {later.name}, is empty or unreadable."
    ]


@pytest.mark.soak
@pytest.mark.parametrize(("count", "stacks"), [(1000, 0), (100, 101_000)])
def test_kills_lose_at_most_250_ms_each(tmp_path, count, stacks):
    chance = random.Random(2)
    kills = [seconds_lost(tmp_path / str(n), chance, stacks) for n in range(count)]
    late = sorted(kill for kill in kills if kill[0] > 0.25)
    print(f"worst loss {max(kills)[0]:.3f} s; over 250 ms, as (loss, wait for a core): {late}")
    # No recorder writes while it has no core, but that must not excuse many.
    assert [(lost, starved) for lost, starved in late if lost - starved > 0.25] == []
    assert len(late) <= count // 50


# The first batch fills the table of processes, which has room for 20,000.
CHURNS = """
import os, time
for batch in range(6):
    for child in range(5_000 if batch else 25_000):
        if os.fork() == 0:
            block = b"x" * (1 << 20)
            time.sleep(0.002)
            os._exit(0)
        if batch or child > 2:
            os.wait()
    print(flush=True)
    input()
"""


@pytest.mark.soak
def test_the_recorders_memory_stays_flat_as_processes_come_and_go(tmp_path):
    run = [FLOODMARK, "run", "-i", "0.001", "-o", tmp_path, sys.executable, "-c", CHURNS]
    sizes = []
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        while process.stdout.readline():
            status = Path(f"/proc/{recorder_of(process.pid)}/status").read_text()
            sizes.append(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10)
            process.stdin.write(b"\n")
    # The median, because the first roll-over to a new segment adds a buffer.
    assert statistics.median(b - a for a, b in itertools.pairwise(sizes)) < 64 << 10, sizes
    assert sizes[-1] < 40 * MIB
