"""The profilers. The checks that need a framework are in profiled/, one process for each file."""

import ctypes
import ctypes.util
import gc
import json
import mmap
import os
import pickle
import re
import sys
import threading
import time

import pytest

import floodmark
from floodmark import CPUMemoryProfiler
from support import (
    FLOODMARK,
    GPUSIM,
    MIB,
    PACKAGE_ENV,
    ROOT,
    execute,
    record_script,
    wait_for,
    write_script,
)

FILES = ROOT / "tests" / "profiled"
PREFIXES = {
    "on_torch.py": [GPUSIM, "--gpus", "2", "--"],
    "on_jax.py": [],
    "on_tensorflow.py": [],
    "tracked_torch.py": [GPUSIM, "--gpus", "2", "--memory", "1GiB", "--foreign", "0:100M:0", "--"],
    "tracked_series.py": [],
}
CHECKS = [
    (name, check)
    for name in PREFIXES
    for check in re.findall(r"^def (check_\w+)", (FILES / name).read_text(), re.MULTILINE)
]


@pytest.fixture(scope="module")
def outcomes():
    return {}


@pytest.mark.parametrize(("name", "check"), CHECKS)
def test_with_a_framework(name, check, outcomes, tmp_path):
    if name not in outcomes:
        env = {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}", "JAX_PLATFORMS": "cpu"}
        done = execute(
            *PREFIXES[name], sys.executable, FILES / name, tmp_path / "out", env=env, cwd=tmp_path
        )
        outcomes[name] = json.loads((tmp_path / "out").read_text()) if not done.returncode else done
    assert isinstance(outcomes[name], dict), outcomes[name].stderr
    outcome, detail = outcomes[name][check]
    if outcome == "skipped":
        pytest.skip(detail)
    assert outcome == "passed", detail


TORCH_JOB = """
    import json, time, torch
    from floodmark import GPUMemoryProfiler, _native
    def take(mib):
        return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
    early = torch.empty(32 << 20, dtype=torch.uint8, device="cuda")  # early
    profiler = GPUMemoryProfiler()
    with profiler.profile_context():
        torch.empty(512 << 20, dtype=torch.uint8, device="cuda")  # spike
    with profiler.profile_context():
        held = take(64)
        time.sleep(0.5)
        del held
    try:
        take(1 << 20)
    except torch.OutOfMemoryError:
        pass
    print(json.dumps([[r.peak_memory_usage() >> 20 for r in profiler.results],
                      _native.last_refusal(0)]))
"""


def test_under_run_the_probe_is_shared_and_the_recorder_loses_nothing(tmp_path):
    run = record_script(tmp_path, TORCH_JOB, prefix=[GPUSIM, "--"], env=PACKAGE_ENV)
    peaks, refusal = json.loads(run.done.stdout)
    assert peaks == [544, 96]
    # Only the probe was there in time to see this line.
    assert [line["line"] for line in refusal["lines"]] == [run.line("early")]
    assert run.space("gpu0")["allocated_peak_bytes"] == 544 * MIB
    assert run.held("spike", space="gpu0") == 512 * MIB


def test_an_allocator_that_reports_nothing_is_polled(tmp_path):
    env = PACKAGE_ENV | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    done = execute(GPUSIM, "--", sys.executable, write_script(tmp_path, TORCH_JOB), env=env)
    assert json.loads(done.stdout) == [[544, 96], None], done.stderr
    assert done.stderr.count("cudaMallocAsync allocator does not report") == 1


LIBRARY = """
    #define USAGE __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")
    #define REFUSAL __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE")
    void usage(void *, long, long, long, short) USAGE;
    void refusal(long, long, long, short) REFUSAL;
    #ifdef BASE
    long heard;
    void usage(void *block, long size, long total, long pool, short device) { heard += size; }
    void refusal(long size, long total, long pool, short device) { heard += size; }
    #else
    void change(long size, long total) { usage((void *)4096, size, total, 9000, 0x0301); }
    void refuse(long size, long total) { refusal(size, total, 9000, 0x0301); }
    #endif
"""

LIBRARY_JOB = """
    import ctypes, os, sys
    from floodmark import _native
    def protections():
        return [line.split()[:2] for line in open("/proc/self/maps") if "libc10_hip" in line]
    assert "not loaded" in _native.torch_attach()
    libc = ctypes.CDLL(None)
    libc.dlopen.restype = ctypes.c_void_p
    library = ctypes.CDLL(None, handle=libc.dlopen(sys.argv[1].encode(), os.RTLD_LAZY))
    before = protections()
    assert _native.torch_attach() is None and _native.torch_attach() is None
    assert protections() == before
    assert _native.torch_totals(3) == (None, None)
    for forked in False, True:
        if forked and (child := os.fork()):
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert _native.torch_attach() is None
        watch = _native.peak_watch(3)
        library.change(500, 600)
        library.refuse(7, 600)
        library.change(-500, 100)
        assert (_native.peak_high(watch), _native.torch_totals(3)) == ((600, 9000), (100, 9000))
        lines = [(line["file"], line["bytes"]) for line in _native.last_refusal(3)["lines"]]
        assert lines == [(__file__, 500), ("<unknown>", 100)], lines
        assert ctypes.c_long.in_dll(library, "heard").value == 7 + 7 * forked
"""


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-Wl,-z,relro,-z,now", "-fno-plt"])
def test_reports_are_redirected_however_the_library_is_linked(tmp_path, flags):
    compiler = ["cc", "-shared", "-fPIC", write_script(tmp_path, LIBRARY, "c10.c"), "-o"]
    base, library = tmp_path / "libc10.so", tmp_path / "libc10_hip.so"
    assert execute(*compiler, base, "-DBASE").returncode == 0
    assert execute(*compiler, library, flags, base).returncode == 0
    done = execute(sys.executable, write_script(tmp_path, LIBRARY_JOB), library, env=PACKAGE_ENV)
    assert done.returncode == 0, done.stderr


def touch(mib):
    memory = mmap.mmap(-1, mib * MIB, mmap.MAP_PRIVATE)
    memory[:: mmap.PAGESIZE] = b"x" * (len(memory) // mmap.PAGESIZE)
    return memory


def hold_the_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def rise(result):
    return (result.peak_rss - result.snapshot_before.rss) / MIB


def high_water():
    with open("/proc/self/status") as file:
        return int(re.search(r"VmHWM:\s*(\d+)", file.read())[1])


def test_cpu_blocks_nest_below_an_earlier_high_water_mark():
    touch(300)
    mark = high_water()
    profiler = CPUMemoryProfiler()
    with profiler.profile_context("outer"):
        with touch(200):
            hold_the_gil(0.3)
        with profiler.profile_context("inner"), touch(100):
            hold_the_gil(0.3)
    inner, outer = profiler.results
    assert [rise(inner), rise(outer)] == pytest.approx([100, 200], abs=5)
    assert abs(outer.memory_diff()) < 5 * MIB
    assert profiler.get_summary()["peak_memory_usage"] == outer.peak_rss
    assert high_water() == mark


def test_a_new_high_is_exact_however_short():
    done = execute(sys.executable, ROOT / "examples" / "profile_cpu.py", env=PACKAGE_ENV)
    assert float(re.search(r"peak ([\d.]+) MB", done.stdout)[1]) == pytest.approx(133.5, abs=2)


def test_cpu_calls_and_their_exceptions():
    profiler = CPUMemoryProfiler()
    with pytest.raises(ZeroDivisionError):
        profiler.profile_function(divmod, 1, 0)
    assert profiler.results == []
    result = profiler.profile_function(touch, mib=50).to_dict()
    assert list(result) == ["name", "duration", "memory_diff", "peak_rss", "before", "after"]
    assert list(result["after"]) == ["timestamp", "rss", "vms", "cpu_percent"]
    assert (result["name"], result["memory_diff"] / MIB) == ("touch", pytest.approx(50, abs=3))
    assert result["after"]["cpu_percent"] > 0
    change = profiler.get_summary()["memory_change_from_baseline"]
    assert change / MIB == pytest.approx(50, abs=3)


def test_cpu_monitoring_needs_no_gil_and_leaves_no_thread():
    threads = set(os.listdir("/proc/self/task"))
    profiler = CPUMemoryProfiler()
    with pytest.raises(ValueError, match="interval"):
        profiler.start_monitoring(0)
    profiler.start_monitoring(0.005)
    with profiler.profile_context(), touch(80):
        start = time.time()
        hold_the_gil(0.5)
        end = time.time()
    profiler.stop_monitoring()
    blind = [s for s in profiler.snapshots if start + 0.01 < s.timestamp < end - 0.01]
    summary = profiler.get_summary()
    assert len(blind) > 3
    assert all(s.vms > s.rss > summary["baseline_rss"] + 75 * MIB for s in blind)
    assert (summary["mode"], summary["snapshots_collected"]) == ("cpu", len(profiler.snapshots))
    profiler.clear_results()
    assert profiler.snapshots == profiler.results == []
    del profiler
    gc.collect()
    wait_for(lambda: set(os.listdir("/proc/self/task")) <= threads)


def test_the_thread_that_watches_blocks_ends_after_them_and_before_a_fork(tmp_path):
    source = """
        import os, time
        from floodmark import CPUMemoryProfiler

        def others():
            return [name for name in os.listdir("/proc/self/task") if int(name) != os.getpid()]

        profiler = CPUMemoryProfiler()
        with profiler.profile_context(), profiler.profile_context():
            assert len(others()) == 1
        while others():
            time.sleep(0.01)
        len(b"x" * (100 << 20))
        result = profiler.profile_function(int)
        assert result.peak_rss - result.snapshot_before.rss < 10 << 20
        if not os.fork():
            os._exit(0)
        os.wait()
        assert not others()
    """
    done = execute(sys.executable, write_script(tmp_path, source), env=PACKAGE_ENV, timeout=60)
    assert done.returncode == 0, done.stderr


TEMPORARIES = """
    import ctypes, json, mmap, resource
    import numpy
    from floodmark import CPUMemoryProfiler

    SIZE = 40 << 20

    def mapped():
        mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()

    def shrunk():
        bytearray(b"x").__imul__(SIZE).clear()

    makers = [mapped, shrunk, lambda: len(b"x" * SIZE), lambda: numpy.ones(SIZE, "u1").size,
              lambda: len([bytes(400) + b"x" for _ in range(SIZE // 456)])]
    len(b"x" * (200 << 20))
    mark = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    profiler = CPUMemoryProfiler()
    # With no room for a stack, no thread can start to sample.
    attributes = ctypes.create_string_buffer(128)
    libc = ctypes.CDLL(None)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
    assert libc.pthread_setattr_default_np(attributes) == 0
    results = [profiler.profile_function(make) for make in makers]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss == mark
    print(json.dumps([(r.peak_rss - r.snapshot_before.rss) / 2**20 for r in results]))
"""


@pytest.mark.parametrize("how", ["alone", "under run", "with jemalloc"])
def test_a_temporary_below_an_earlier_peak_is_seen_without_sampling(tmp_path, how):
    env = dict(PACKAGE_ENV)
    if how == "with jemalloc":
        env["LD_PRELOAD"] = ctypes.util.find_library("jemalloc") or pytest.skip("no jemalloc")
        env["MALLOC_CONF"] = "dirty_decay_ms:0"
    prefix = [FLOODMARK, "run", "--"] if how == "under run" else []
    script = write_script(tmp_path, TEMPORARIES)
    done = execute(*prefix, sys.executable, script, env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx([40] * 5, abs=4)


def test_the_function_may_be_given_by_keyword_or_take_one_of_that_name():
    profiler, seen = CPUMemoryProfiler(), {}
    assert profiler.profile_function(func=seen.update, a=1).name == "update"
    profiler.profile_function(seen.update, func=2)
    assert seen == {"a": 1, "func": 2}


def test_a_pickled_profiler_keeps_its_results_and_goes_on():
    with CPUMemoryProfiler() as profiler:
        profiler.start_monitoring(3600)
        profiler.profile_function(int)
        loaded = pickle.loads(pickle.dumps(profiler))
    assert (loaded.results, loaded.snapshots) == (profiler.results, profiler.snapshots)
    loaded.profile_function(int)
    assert (len(loaded.results), len(profiler.results)) == (2, 1)


def test_cpu_blocks_on_many_threads():
    profiler = CPUMemoryProfiler()

    def work():
        for _ in range(100):
            profiler.profile_function(int)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(profiler.results) == 400
    assert all(0 <= rise(result) < 30 for result in profiler.results)


def test_a_child_forked_inside_a_block_measures_itself(tmp_path):
    source = """
        import os, sys
        from floodmark import CPUMemoryProfiler
        profiler = CPUMemoryProfiler()
        profiler.start_monitoring(0.001)
        with profiler.profile_context():
            child = os.fork()
        if child:
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        profiler.stop_monitoring()
        result = profiler.profile_function(lambda: len(b"x" * (100 << 20)))
        assert result.peak_rss - result.snapshot_before.rss > 95 << 20
        assert not {"torch", "jax", "tensorflow", "numpy"} & set(sys.modules)
    """
    done = execute(sys.executable, write_script(tmp_path, source), env=PACKAGE_ENV, timeout=60)
    assert done.returncode == 0, done.stderr


def test_a_bundle_names_the_lines_of_python_dash_c(tmp_path):
    source = """import floodmark, torch
tracker = floodmark.MemoryTracker(enable_oom_flight_recorder=True)
def take():
    return torch.empty(700 << 20, dtype=torch.uint8, device="cuda")
held = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
with tracker.capture_oom():
    take()
"""
    command = GPUSIM, "--memory", "1GiB", "--", sys.executable, "-c", source
    done = execute(*command, env=PACKAGE_ENV, cwd=tmp_path)
    assert "OutOfMemoryError" in done.stderr
    (path,) = tmp_path.glob("oom_dumps/*/lines_at_oom.json")
    found = json.loads(path.read_text())
    places = [(at["file"], at["line"], at["bytes"]) for at in (found["request"], *found["lines"])]
    assert places == [("<string>", 4, 700 * MIB), ("<string>", 5, 600 * MIB)]


def test_sizes():
    sizes = [floodmark.format_bytes(size) for size in (0, 512, -1536, 1 << 30, 1 << 60)]
    assert sizes == ["0 B", "512.00 B", "-1.50 KB", "1.00 GB", "1024.00 PB"]
    assert floodmark.format_bytes(1536, precision=0) == "2 KB"
    assert floodmark.convert_bytes(1.5, "GB", "MB") == 1536
    with pytest.raises(ValueError, match="PB"):
        floodmark.convert_bytes(1, "PB", "B")
