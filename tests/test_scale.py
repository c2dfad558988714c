"""Long and wide jobs stay within their bounds and keep what matters. bench/scale.py times them."""

import contextlib
import itertools
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from running import recorder_of
from support import BUILD, FLOODMARK, GIB, MIB, execute, floodmark, report, wait_for, write_script

BUDGET = MIB
TOO_SMALL = "--max-size is too small"


def on_disk(runs):
    return sum(path.stat().st_size for path in runs.rglob("*.fmk"))


def largest_line(result, space=0):
    top = result["spaces"][space]["at_peak"][0]
    return top["line"], top["bytes"] // MIB


# An early peak, then as many stacks as its argument squared. It goes on until stdin ends.
RESTLESS = """\
import select, sys
bytes(300 << 20)
lines = int(sys.argv[1])
source = "def leaves():\\n" + " bytes(70_000)\\n" * lines + "leaves()\\n" * lines
exec(compile(source, "stacks.py", "exec"))
print(flush=True)
step = 0
while not select.select([0], [], [], 0.001)[0]:
    step += 1
    batch = b"x" * ((1 + step % 7) << 18)
"""


@contextlib.contextmanager
def restless(directory, lines):
    script = write_script(directory, RESTLESS)
    options = "-q", "-i", "0.001", "--max-size", str(BUDGET), "-o", directory / "runs"
    run = [FLOODMARK, "run", *options, sys.executable, script, str(lines)]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
    assert process.returncode == 0


def is_told(runs):
    return any(TOO_SMALL in text for text in report(runs)["warnings"])


def test_a_budget_too_small_for_the_stacks_is_stated(tmp_path):
    runs = tmp_path / "runs"
    with restless(tmp_path, 400):
        wait_for(lambda: floodmark("report", runs).returncode == 0 and is_told(runs))
    assert on_disk(runs) > BUDGET
    assert largest_line(report(runs)) == (2, 300)
    assert is_told(runs)


@pytest.mark.soak
@pytest.mark.parametrize("lines", [10, 200])
def test_a_recorder_stays_within_its_budget_and_its_memory_stays_flat(tmp_path, lines):
    runs, sizes = tmp_path / "runs", []
    with restless(tmp_path, lines) as process:
        status = Path(f"/proc/{recorder_of(process.pid)}/status")
        for _ in range(150):
            time.sleep(1)
            sizes.append(int(re.search(r"RssAnon:\s*(\d+)", status.read_text())[1]) << 10)
        wait_for(lambda: not list(runs.rglob("00000001.fmk")), timeout=600)
    print(sizes[::10], [path.stat().st_size for path in sorted(runs.rglob("*.fmk"))])
    assert on_disk(runs) <= BUDGET
    assert largest_line(report(runs)) == (2, 300)
    assert not is_told(runs)
    # The first rollovers add buffers, so the ticks are judged by a typical 10,000 of them.
    assert statistics.median(b - a for a, b in itertools.pairwise(sizes[::10])) < 32 << 10
    assert min(sizes[-10:]) - sizes[10] < 4 * MIB


def generate(runs, hours, nodes, ranks):
    done = execute(BUILD / "bench" / "generate_capture", runs, hours, nodes, ranks, 1, timeout=1800)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("days", "mib"), [(1, 64), pytest.param(30, 256, marks=pytest.mark.soak)])
def test_a_long_job_fits_and_keeps_an_early_peak(tmp_path, days, mib):
    generate(tmp_path, 24 * days, 1, 1)
    assert on_disk(tmp_path) < mib * MIB
    result = report(tmp_path)
    assert result["spaces"][1]["allocated_peak_bytes"] == 55 * GIB
    assert largest_line(result, space=1) == (62, 9 << 10)
    assert result["sessions"][0]["duration_seconds"] == pytest.approx(86400 * days, abs=60)


@pytest.mark.soak
def test_the_first_of_1024_ranks_is_named_within_a_gibibyte(tmp_path):
    generate(tmp_path, 1, 128, 8)
    done = execute("time", "-f", "%M", FLOODMARK, "report", tmp_path)
    assert "first to rise  Rank 1021:" in done.stdout
    assert int(done.stderr.split()[-1]) << 10 < GIB
