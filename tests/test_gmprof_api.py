"""vram_overview and vram_profile, on the simulator."""

import json
import re
import shutil
import sys
import textwrap

import pytest

from floodmark.gmprof import ProfileStats, vram_overview, vram_profile
from support import CACHE, GPUSIM, MIB, PACKAGE_ENV, SHARED, execute, write_script

# Listed as pid 0. Where the tests run in a container, any other pid might be the job's own.
NEIGHBOUR = "--foreign", "0:1G:0"

PRELUDE = """
import ctypes, json, os, subprocess, sys, time
from gmprof import vram_overview, vram_profile
cuda = ctypes.CDLL(None)
def take(mib):
    block = ctypes.c_void_p()
    assert cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(mib << 20)) == 0
    return block
first = take(36)
"""

BOTH = """
    @vram_profile()
    def work():
        for _ in range(2):
            block = take(256)
        cuda.cudaFree(block)
        return 3
    assert work() == 3
    with vram_profile(label="block") as stats:
        cuda.cudaFree(first)
    print([(r["lineno"], r["code"], r["used_bytes"], r["delta"]) for r in stats.records])
    try:
        with vram_overview():
            block = take(1024)
            ctypes.PyDLL(None).usleep(500_000)
            cuda.cudaFree(block)
            take(8)
            raise KeyError
    except KeyError:
        pass
"""


def run(directory, source, *flags, python=sys.executable, env=PACKAGE_ENV):
    script = write_script(directory, PRELUDE + textwrap.dedent(source))
    done = execute(GPUSIM, *flags, "--", python, script, env=env)
    assert done.returncode == 0, done.stderr
    return done


def untimed(text):
    return re.sub(r"\d+\.\d{3,4}s", "T", text)


def test_lines_and_a_peak_while_the_gil_is_held(tmp_path):
    output = untimed(run(tmp_path, BOTH, *NEIGHBOUR).stdout)
    rows = [
        [cell.strip() for cell in row.split("|")[3:6]] for row in re.findall(r"\| +\d.*", output)
    ]
    assert rows[:7] == [
        ["for _ in range(2):", "100.0 MiB", "0.0 B"],
        ["block = take(256)", "356.0 MiB", "+256.0 MiB"],
        ["for _ in range(2):", "356.0 MiB", "0.0 B"],
        ["block = take(256)", "612.0 MiB", "+256.0 MiB"],
        ["for _ in range(2):", "612.0 MiB", "0.0 B"],
        ["cuda.cudaFree(block)", "356.0 MiB", "-256.0 MiB"],
        ["return 3", "356.0 MiB", "0.0 B"],
    ]
    assert output.splitlines()[-1] == (
        "[gmprof:overview] device=0 scope=process | start=320.0 MiB | end=328.0 MiB"
        " | peak=1.3 GiB | delta=8.0 MiB | peak_delta=1.0 GiB | time=T"
    )


@pytest.mark.parametrize("flags", [[], ["--wsl"]])
def test_an_overviews_peak_includes_a_profiles_readings(tmp_path, flags):
    source = """
        with vram_overview(0, 60) as same, vram_overview(1, 60) as other:
            time.sleep(0.1)
            with vram_profile():
                block = take(512)
                cuda.cudaFree(block)
        print(same.peak_delta, other.peak_delta)
    """
    assert run(tmp_path, source, "--gpus", "2", *flags).stdout.endswith(f"\n{512 * MIB} 0\n")


def test_gmprof_prints_the_same(tmp_path):
    python = CACHE / "peers" / "bin" / "python"
    if not python.exists():
        pytest.skip("gmprof is not installed")
    source = BOTH.replace("PyDLL", "CDLL")  # its sampler needs the GIL
    theirs = run(tmp_path, source, python=python, env={"PYTHONPATH": ""})
    assert untimed(run(tmp_path, source).stdout) == untimed(theirs.stdout)


READINGS = """
    import gmprof, gmprof.utils
    from gmprof.sampling import vram_for_pid
    child = subprocess.Popen(["gpusim-hold", "1", "200M"], stdin=-1, stdout=-1)
    child.stdout.readline()
    me = os.getpid()
    print(gmprof.nvml_init(), gmprof.utils.total_bytes(1), gmprof.used_bytes(0), vram_for_pid(me))
    print([gmprof.vram_for_process(me, 1, children) for children in (True, False)])
    child.communicate()
    print(gmprof.vram_for_process(child.pid, 1), gmprof.fmt_bytes(-1536), gmprof.nvml_shutdown())
"""


def test_single_readings(tmp_path):
    flags = "--gpus", "2", *NEIGHBOUR
    ours = run(tmp_path, READINGS, *flags).stdout
    assert ours == f"True {16 << 30} {1124 * MIB} 364.0\n[264.0, 0.0]\n0.0 -1.5 KiB None\n"
    if (python := CACHE / "peers" / "bin" / "python").exists():
        assert ours == run(tmp_path, READINGS, *flags, python=python, env={"PYTHONPATH": ""}).stdout


CONTAINER = "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"


@pytest.mark.parametrize(("prefix", "pids"), [((), "host"), (CONTAINER, "translated")])
def test_a_neighbour_that_may_be_the_job_is_not_taken_for_it(tmp_path, prefix, pids):
    if prefix and (not shutil.which("unshare") or execute(*prefix, "true").returncode):
        pytest.skip("no pid namespace can be made")
    source = """
        import warnings
        from gmprof import vram_for_process
        from gmprof.sampling import vram_for_pid
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *rest: print(message)
        for _ in range(2):
            print(vram_for_pid(os.getpid()))
            print(vram_for_process(os.getpid()))
        with vram_overview():
            pass
    """
    script = write_script(tmp_path, PRELUDE + textwrap.dedent(source))
    simulator = GPUSIM, "--foreign", "0:1G", "--pids", pids, "--"
    done = execute(*prefix, *simulator, sys.executable, script, env=PACKAGE_ENV)
    *lines, overview = done.stdout.splitlines()
    cause = "The driver does not show which memory is the process's"
    assert lines == [
        f"{cause}, so it is unknown.",
        "nan",
        f"{cause}: showing the whole device's, which may include other programs.",
        "1124.0",
        "nan",
        "1124.0",
    ]
    assert "scope=device_total | start=1.1 GiB" in overview


def test_the_published_table():
    sample = SHARED / "samples" / "gmprof" / "line_profile.txt"
    if not sample.exists():
        pytest.skip("the samples are absent")
    keys = "lineno", "line_time", "code", "used", "delta"
    rows = re.findall(r"^\|( +\d.*)\|$", sample.read_text(), re.MULTILINE)
    records = [dict(zip(keys, row.split("|"), strict=True)) for row in rows]
    stats = ProfileStats(0, elapsed_sec=1.396, label="decorator_profile", records=records)
    assert stats._table() == sample.read_text().rstrip("\n")


def test_children_other_processes_and_other_cards(tmp_path):
    source = """
        with vram_overview(1) as all, vram_overview(1, include_children=False) as own:
            child = subprocess.Popen(["gpusim-hold", "1", "200M"], stdin=-1, stdout=-1)
            child.stdout.readline()
        with vram_overview(1, pid=child.pid) as other:
            pass
        child.communicate()
        for arguments in {"device": 2}, {"pid": child.pid}:
            try:
                vram_overview(**arguments)(sys.exit)(1)
            except ValueError as error:
                print(error, file=sys.stderr)
        print(json.dumps([all.delta, own.delta, other.peak_used]))
    """
    done = run(tmp_path, source, "--gpus", "2")
    assert json.loads(done.stdout.splitlines()[-1]) == [264 * MIB, 0, 264 * MIB]
    assert re.fullmatch(r"there is no GPU 2\nthere is no process \d+\n", done.stderr)


def test_the_whole_device_with_one_warning(tmp_path):
    done = run(tmp_path, BOTH, "--wsl", "--foreign", "0:500M")
    assert done.stdout.count("scope=device_total") == 3
    assert "start=820.0 MiB | end=828.0 MiB | peak=1.8 GiB" in done.stdout
    assert done.stderr.count("RuntimeWarning:") == 1


def test_times_leave_out_a_slow_driver(tmp_path):
    source = """
        started = time.perf_counter()
        with vram_profile() as stats:
            time.sleep(0.1)
            pass
            pass
        times = [record["line_time_sec"] for record in stats.records]
        print(json.dumps([times, stats.elapsed_sec, time.perf_counter() - started]))
    """
    done = run(tmp_path, source, "--slow", "0.1", "--slow-call", "MemoryInfo")
    times, elapsed, wall = json.loads(done.stdout.splitlines()[-1])
    assert times[0] >= 0.1
    # Each reading sleeps that long inside the driver.
    assert sum(times) <= elapsed <= wall - 0.1 * len(times)


def test_without_a_gpu_the_code_still_runs(tmp_path):
    source = """
        import sys
        from gmprof import vram_overview, vram_profile
        def tracer(*arguments):
            pass
        @vram_profile
        @vram_overview
        def depth(n):
            return n and 1 + depth(n - 1)
        sys.settrace(tracer)
        assert depth(1) == 1 and sys.gettrace() is tracer
    """
    script = write_script(tmp_path, source)
    done = execute(GPUSIM, "--init-error", "9", "--", sys.executable, script, env=PACKAGE_ENV)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"\| return n and .* \| unknown \| unknown \|", done.stdout)) == 2
    assert done.stdout.count("start=unknown") == 2
    assert done.stderr.count("GPU memory is unknown") == 1


def test_coroutines_that_overlap(tmp_path):
    source = """
        import asyncio
        @vram_profile()
        async def work(mib, turns):
            for _ in range(turns):
                await asyncio.sleep(0)
            take(mib)
        async def main():
            await asyncio.gather(work(10, 1), work(20, 5))
        asyncio.run(main())
        assert sys.gettrace() is None
    """
    deltas = re.findall(
        r"take\(mib\) .*\| (\S+) MiB +\|$", run(tmp_path, source).stdout, re.MULTILINE
    )
    assert deltas == ["+10.0", "+20.0"]


def test_bad_arguments():
    with pytest.raises(ValueError, match="interval"):
        vram_overview(interval=0)
    with pytest.raises(ValueError, match="device"):
        vram_profile(device=-1)
