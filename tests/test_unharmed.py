"""Jobs in hard surroundings end as they would alone, with the agent at work in them."""

import ctypes.util
import sys

import pytest
from ledgers import VERSIONS
from unharmed import alarms, as_if_bare

from agents import holders, install_grow
from support import (
    FLOODMARK,
    MIB,
    Recording,
    execute,
    program,
    python,
    record_script,
    report,
    write_script,
)

# Leaks until the agent has taken its censuses, or a little if it runs bare.
LEAK = """
import os
kept = []
def leak(also=lambda: None):
    def step():
        kept.append(b"x" * (1 << 20))
        also()
    if "FLOODMARK_SESSION" in os.environ:
        from growing import grow
        grow(step)
    else:
        step()
"""


def beside_a_census(directory, source, **options):
    install_grow(directory)
    run = as_if_bare(directory, sys.executable, LEAK + source, **options)
    assert "kept" in holders(run)
    assert run.report["warnings"] == []
    return run


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_another_allocator_is_preloaded(tmp_path, allocator):
    library = ctypes.util.find_library(allocator) or pytest.skip(f"{allocator} is not installed")
    source = """
import subprocess
block = bytearray(40 << 20)  # block
leak()
print(subprocess.getoutput("grep -c -m1 'malloc.*so' /proc/self/maps"))
"""
    run = beside_a_census(tmp_path, source, env={"LD_PRELOAD": library})
    assert run.done.stdout == "1\n"
    assert run.held("block") == pytest.approx(40 * MIB, abs=2 * MIB)


def test_256_threads(tmp_path):
    source = """
import threading
held, done = threading.Barrier(257), threading.Event()
def work():
    block = bytearray(256 << 10)  # block
    held.wait()
    done.wait()
for _ in range(256):
    threading.Thread(target=work).start()
held.wait()
leak()
print(threading.active_count())
done.set()
"""
    assert beside_a_census(tmp_path, source).held("block") == pytest.approx(64 * MIB, abs=2 * MIB)


def test_greenlets_switch_during_a_census(tmp_path):
    source = """
import greenlet
main = greenlet.getcurrent()
def spin(depth):
    block = bytearray(1 << 20)  # block
    while not depth:
        main.switch()
    spin(depth - 1)
ring = [greenlet.greenlet(spin) for _ in range(8)]
leak(lambda: [one.switch(3) for one in ring for _ in range(50)])
print([one.dead for one in ring])
"""
    assert beside_a_census(tmp_path, source).held("block") == pytest.approx(32 * MIB, abs=2 * MIB)


def test_every_descriptor_is_closed(tmp_path):
    source = """
out = os.dup2(1, 900)
os.closerange(0, 900)
leak()
if not os.fork():
    block = bytearray(90 << 20)  # block
    os.write(out, b"%d\\n" % os.open("/dev/null", os.O_RDONLY))
    os._exit(0)
os.write(out, b"%d\\n" % os.wait()[1])
"""
    run = beside_a_census(tmp_path, source)
    assert run.done.stdout == "0\n0\n"
    assert run.held("block") == pytest.approx(90 * MIB, abs=2 * MIB)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_floodmark_itself_starts_with_standard_descriptors_closed(tmp_path, closed):
    source = """
        import os, sys
        block = bytearray(40 << 20)  # block
        sys.exit(sum(1 << fd for fd in range(3) if not os.path.exists(f"/proc/self/fd/{fd}")))
    """
    status = sum(1 << ["<&-", ">&-", "2>&-"].index(one) for one in closed.split())
    shell = ("sh", "-c", f'exec "$@" {closed}', "sh")
    run = record_script(tmp_path, source, prefix=shell, status=status)
    assert run.held("block") == pytest.approx(40 * MIB, abs=2 * MIB)
    assert alarms(run) == []


def test_a_tight_address_space_still_fits_the_job(tmp_path):
    source = """
        import time
        kept = []
        try:
            while True:
                kept.append(bytearray(1 << 20))  # leak
                time.sleep(0.005)
        except MemoryError:
            print(len(kept))
    """
    limit = ("sh", "-c", 'ulimit -v 200000; exec "$@"', "sh")
    run = record_script(tmp_path, source, prefix=limit)
    assert 0 <= int(execute(*limit, sys.executable, run.script).stdout) - int(run.done.stdout) <= 4
    assert [oom["line"] for oom in run.findings("oom")] == [run.line("leak")]


def test_a_nested_run_leaves_both_reports_true(tmp_path):
    inner = write_script(tmp_path, "import time; block = b'x' * (90 << 20); time.sleep(3)", "in.py")
    source = f"""
        import subprocess, sys
        block = bytearray(40 << 20)  # block
        run = [{str(FLOODMARK)!r}, "run", "-q", "-o", "inner", "--", sys.executable]
        print(subprocess.call([*run, {str(inner)!r}]))
    """
    run = as_if_bare(tmp_path, sys.executable, source)
    assert run.held("block") == pytest.approx(40 * MIB, abs=2 * MIB)
    assert run.space()["used_peak_bytes"] > 130 * MIB
    (warning,) = run.report["warnings"]
    assert "another `floodmark run`" in warning
    assert report(tmp_path / "inner")["spaces"][0]["at_peak"][0]["file"] == str(inner)


def test_a_census_at_exit_leaves_no_daemon_thread_waiting_for_a_freed_interpreter(tmp_path):
    """The census is long, finalisation short, and the process lingers so that the thread wakes."""
    source = """
        import ctypes, gc, sys, _thread, time
        kept = [{n: [[n] for _ in range(20)] for n in range(50)} for _ in range(50)]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
        gc.freeze()
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, 30_000, None)
        def tick():
            while True:
                time.sleep(0.001)
        sys.setswitchinterval(int(sys.argv[1]) / 1000)
        _thread.start_new_thread(tick, ())
        try:
            bytearray(1 << 50)
        except MemoryError:
            time.sleep(0.02)
    """
    script = write_script(tmp_path, source)
    loop = f"for n in 2 3 3 4 4 5 5 6; do {python('3.10')} -S {script} $n || exit; done"
    run = Recording(tmp_path, "sh", "-c", loop, env={"MALLOC_PERTURB_": "165"})
    assert run.done.returncode == 0
    assert "kept" in holders(run)


@pytest.mark.soak
def test_10000_short_lived_children(tmp_path):
    source = """
        import os
        block = bytearray(40 << 20)  # block
        total = 0
        for n in range(10_000):
            pid = os.posix_spawnp("true", ["true"], os.environ) if n % 2 else os.fork()
            if not pid:
                bytes((200 if n == 9000 else 1) << 20)  # child
                os._exit(n % 7)
            total += os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(total)
    """
    run = as_if_bare(tmp_path, sys.executable, source)
    assert run.report["sessions"][0]["process_count"] == 10_001
    assert run.held("child") == pytest.approx(200 * MIB, abs=2 * MIB)
    assert run.space()["allocated_peak_bytes"] < 255 * MIB
    assert alarms(run) == []


@pytest.mark.soak
@pytest.mark.parametrize("version", VERSIONS)
def test_100_exits_of_each_python_with_daemon_threads_allocating(tmp_path, version):
    """Every tenth lives long enough for the agent to be at work when it exits."""
    child = f"""
        import ctypes, sys, threading, time
        kept = []
        def leak():
            while True:
                kept.append(bytearray(128 << 10))
                time.sleep(0.002)
        for work in ctypes.CDLL({str(program("libchurn.so"))!r}).churn, leak:
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.01 if int(sys.argv[1]) % 10 else 1 + int(sys.argv[1]) / 100)
    """
    write_script(tmp_path, child, "child.py")
    source = """
        import subprocess, sys
        for n in range(100):
            subprocess.run([sys.executable, "-S", "child.py", str(n)], check=True, timeout=120)
    """
    env = {"MALLOC_PERTURB_": "165"}
    run = record_script(tmp_path, source, interpreter=python(version), env=env, timeout=1800)
    assert "kept" in holders(run)
    assert run.findings("killed") == []
