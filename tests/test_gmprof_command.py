import random
import signal
import sys

import pytest

from scripts import peer, script
from support import GPUSIM, ROOT, SHARED, execute, report

SIMULATED = (GPUSIM, "--gpus", "2", "--")
FIXTURE = ROOT / "tests/fixtures/gmprof/process.dat"
# A child holds 256 MiB on the second card until it has been recorded, or for a while.
HOLDER = """
import ctypes, subprocess, sys, time
if len(sys.argv) == 3:
    sys.exit(subprocess.call([*sys.orig_argv, "child"]) or 3)
cuda = ctypes.CDLL(None)
assert cuda.cudaSetDevice(1) == 0
assert cuda.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(256 << 20)) == 0
for _ in range(int(sys.argv[2])):
    time.sleep(0.05)
    if " 320.000 " in open(sys.argv[1]).read():
        break
print("done")
"""


def sizes(path):
    return [float(row.split()[2]) for row in path.read_text().splitlines() if row[0].isdigit()]


def test_the_report_is_the_published_one(tmp_path):
    samples = SHARED / "samples/gmprof"
    if not samples.exists():
        pytest.skip("the samples are absent")
    done = script("gmprof", "report", samples / "gmprof_fast.dat", "-o", tmp_path / "new/r.txt")
    expected = (samples / "gmprof_fast_report.txt").read_bytes()
    assert done.stdout.encode() == (tmp_path / "new/r.txt").read_bytes() == expected


@pytest.mark.parametrize("rows", [1, 4, 501])
def test_the_report_agrees_with_gmprof(tmp_path, rows):
    chance = random.Random(rows)
    lines = ["# gmprof profiling data", "# command: python a.py", "# pid: 7", "# device: 1"]
    lines += [
        "# include_children: False",
        "# interval: 0.5",
        "# start_time: 2026-01-02 03:04:00.000",
    ]
    lines += ["timestamp vram_mib scope"]
    for row in range(rows):
        scope = chance.choice(["process", "device_total"])
        lines.append(f"2026-01-02 03:04:05.{row:03} {chance.uniform(0.1, 3000):.3f} {scope}")
    (tmp_path / "a.dat").write_text("\n".join(lines) + "\n")
    theirs = execute(peer("gmprof"), "report", tmp_path / "a.dat").stdout
    assert script("gmprof", "report", tmp_path / "a.dat").stdout == theirs + "=" * 60 + "\n"


def test_run_records_the_children_and_passes_on_the_status(tmp_path):
    path = tmp_path / "new/run.dat"
    job = ("--", sys.executable, "-c", HOLDER, path)
    flags = ("run", "-o", path, "-i", "0.01", "-d", "1")
    done = script("gmprof", *flags, *job, 1200, status=3, prefix=SIMULATED)
    assert done.stdout == "done\n"
    assert max(sizes(path)) == 256 + 64
    assert "# device: 1\n# interval: 0.01\n" in path.read_text()
    assert report(path)["spaces"][0]["used_peak_bytes"] == 320 << 20
    assert "Maximum:     320.0 MiB" in script("gmprof", "report", path).stdout

    script("gmprof", *flags, "--no-children", *job, 6, status=3, prefix=SIMULATED)
    assert set(sizes(path)) == {0}
    assert "Children:    False" in execute(peer("gmprof"), "report", path).stdout


def test_run_counts_every_instance_of_a_mig_card(tmp_path):
    path = tmp_path / "run.dat"
    wait = f"for _ in $(seq 600); do grep -q '320[.]000' {path} && break; sleep 0.1; done"
    job = f"({wait}) 2>/dev/null | CUDA_VISIBLE_DEVICES=MIG-a002 gpusim-hold 0 256MiB"
    script("gmprof", "run", "-o", path, "sh", "-c", job, prefix=(GPUSIM, "--mig", "4", "--"))
    assert max(sizes(path)) == 256 + 64


def test_a_driver_that_stops_answering_leaves_a_stated_gap(tmp_path):
    path, lost = tmp_path / "run.dat", tmp_path / "lost"
    job = f"until grep -q process$ {path}; do sleep 0.1; done 2>/dev/null; touch {lost}; "
    job += f"for _ in $(seq 600); do grep -q ^..the.GPU {path} && exit 3; sleep 0.1; done"
    prefix = (GPUSIM, "--hang-while", lost, "--")
    done = script("gmprof", "run", "-o", path, "sh", "-c", job, status=3, prefix=prefix)
    assert "readings are missing" in done.stderr
    assert "readings are missing" in script("gmprof", "report", path).stderr
    (warning,) = report(path)["warnings"]
    assert "readings are missing" in warning
    assert "Maximum:" in execute(peer("gmprof"), "report", path).stdout


def test_run_ends_as_its_job_did(tmp_path):
    options = {"prefix": SIMULATED, "cwd": tmp_path}
    script("gmprof", "run", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM, **options)
    assert len(list(tmp_path.glob("gmprofile_*.dat"))) == 1
    assert "not found" in script("gmprof", "run", "--", "no-such", status=127, **options).stderr


def test_run_starts_nothing_that_it_cannot_record(tmp_path):
    def refused(*flags, status, gpus=1):
        prefix = (GPUSIM, "--gpus", gpus, "--")
        done = script(
            "gmprof",
            "run",
            *flags,
            "--",
            "touch",
            "ran",
            status=status,
            prefix=prefix,
            cwd=tmp_path,
        )
        assert not list(tmp_path.iterdir())
        return done.stderr

    assert "no GPU 3" in refused("-d", "3", status=2)
    assert "not started" in refused(status=2, gpus=0)
    assert "cannot write" in refused("-o", ".", status=2)
    assert "--interval" in refused("-i", "nan", status=2)


def test_bad_files(tmp_path):
    path = tmp_path / "a.dat"
    assert "a.dat" in script("gmprof", "report", path, status=5).stderr
    path.write_text("# gmprof profiling data\n")
    for command in "report", "plot":
        assert "no gmprof readings" in script("gmprof", command, path, status=5).stderr
    path.write_text(FIXTURE.read_text() * 2)
    assert "several runs" in script("gmprof", "report", path, status=5).stderr
    path.write_text(FIXTURE.read_text() + "2026-06")
    done = script("gmprof", "report", path)
    assert done.stdout == script("gmprof", "report", FIXTURE).stdout
    assert "line 11" in done.stderr


def test_plot(tmp_path):
    headless = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "MPLBACKEND": ""}
    for name, magic in ("a.png", b"\x89PNG"), ("b.pdf", b"%PDF"):
        script("gmprof", "plot", FIXTURE, "-o", tmp_path / name, "-t", r"$\no$", env=headless)
        assert (tmp_path / name).read_bytes().startswith(magic)
    assert "--output" in script("gmprof", "plot", FIXTURE, status=2, env=headless).stderr


def test_plot_shows_the_readings_in_a_window(tmp_path):
    (tmp_path / "window.py").write_text(
        "from matplotlib import pyplot\n"
        "from matplotlib.backends.backend_agg import FigureCanvas\n"
        "def show(**options): print(pyplot.gca().lines[0].get_ydata().tolist())\n"
    )
    done = script("gmprof", "plot", FIXTURE, env={"MPLBACKEND": "module://window"}, cwd=tmp_path)
    assert done.stdout == f"{sizes(FIXTURE)}\n"
