"""What the report says of real jobs on the host."""

import json
import os
import signal
import sys

import pytest

from support import MIB, Recording, floodmark, record_script, report, write_script


def mib(value):
    return round(value / MIB)


def test_a_brief_temporary_has_its_line_and_size(tmp_path):
    run = record_script(
        tmp_path,
        """
        kept = b"k" * (30 << 20)  # kept
        temporary = b"t" * (300 << 20)  # temporary
        del temporary
        """,
        flags=["-i", "60"],
    )
    host = run.space()
    assert (mib(run.held("temporary")), mib(run.held("kept"))) == (300, 30)
    assert (mib(run.held("temporary", "at_end")), mib(run.held("kept", "at_end"))) == (0, 30)
    assert sum(entry["bytes"] for entry in host["at_peak"]) == host["allocated_peak_bytes"]
    assert 330 <= mib(host["used_peak_bytes"]) < 360
    assert host["at_oom"] == []
    assert "300.0 MiB  job.py:2" in run.done.stderr
    assert 'temporary = b"t" * (300 << 20)' in run.done.stderr


def test_a_temporary_below_the_peak_still_shows(tmp_path):
    run = record_script(
        tmp_path,
        """
        bytes(300 << 20)  # temporary
        kept = bytes(900 << 20)  # kept
        """,
    )
    assert (mib(run.held("temporary", "off_peak")), run.held("temporary")) == (300, 0)
    assert "300.0 MiB  job.py:1" in run.done.stderr


WORKERS = """
import multiprocessing as mp, sys, time

def hold(size, start, stop):
    start.wait()
    block = bytes(size << 20)  # block
    time.sleep(0.5)
    stop.wait()

if __name__ == "__main__":
    context = mp.get_context(sys.argv[1])
    base = bytes(20 << 20)  # base
    for sizes in ([150], [100, 100]):
        barriers = context.Barrier(len(sizes)), context.Barrier(len(sizes))
        workers = [context.Process(target=hold, args=(s, *barriers)) for s in sizes]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_peak_is_the_peak_of_the_sum(tmp_path, method):
    run = record_script(tmp_path, WORKERS, method)
    assert (mib(run.held("block")), mib(run.held("base"))) == (200, 20)
    assert (mib(run.held("block", "at_end")), mib(run.held("base", "at_end"))) == (0, 20)
    assert run.report["sessions"][0]["process_count"] >= 4


def test_children_that_live_between_two_ticks_are_not_added_up(tmp_path):
    script = write_script(tmp_path, "block = bytes(100 << 20)  # block")
    loop = f"for i in 1 2 3 4; do {sys.executable} -S {script}; done; true"
    run = Recording(tmp_path, "sh", "-c", loop, flags=["-i", "60"], script=script)
    assert (mib(run.held("block")), mib(run.held("block", "at_end"))) == (100, 100)
    assert run.report["sessions"][0]["process_count"] == 5


def test_a_process_is_not_at_the_end_of_its_successor(tmp_path):
    source = """
        import sys, time
        block = bytes(100 << 20)  # block
        time.sleep(float(sys.argv[1]))
    """
    script = write_script(tmp_path, source)
    loop = f"for seconds in 2.1 0; do {sys.executable} -S {script} $seconds; done; true"
    run = Recording(tmp_path, "sh", "-c", loop, flags=["-i", "2"], script=script)
    assert mib(run.held("block", "at_end")) == 100


TURNS = """
import os, time
go, done = os.pipe(), os.pipe()
if os.fork() == 0:
    while os.read(go[0], 1) == b"x":
        len(bytes(200 << 20))  # brief
        os.write(done[1], b"x")
    os._exit(0)
for _ in range(25):
    block = bytes(150 << 20)  # block
    time.sleep(0.03)
    del block
    os.write(go[1], b"x")
    os.read(done[0], 1)
os.write(go[1], b"q")
os.wait()
"""

SUCCESSION = """
import os, time
for _ in range(300):
    if os.fork() == 0:
        block = bytes(200 << 20)  # brief
        time.sleep(0.001)
        os._exit(0)
    os.wait()
    block = bytes(150 << 20)  # block
    time.sleep(0.001)
    del block
"""


@pytest.mark.parametrize(
    ("source", "interval"), [(TURNS, "0.05"), (SUCCESSION, "0.001")], ids=["turns", "succession"]
)
def test_memory_that_changes_hands_is_not_counted_twice(tmp_path, source, interval):
    run = record_script(tmp_path, source, flags=["-i", interval])
    assert 200 * MIB < run.space()["allocated_peak_bytes"] < 220 * MIB
    assert run.held("block") < 2 * MIB < 199 * MIB < run.held("brief")


def test_an_orphan_in_a_new_session_is_followed(tmp_path):
    run = record_script(
        tmp_path,
        """
        import os, time
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                block = b"x" * (80 << 20)  # block
                time.sleep(0.5)
            os._exit(0)
        os.close(writer)
        os.read(reader, 1)
        """,
    )
    assert mib(run.held("block")) == 80
    assert mib(run.space()["used_peak_bytes"]) >= 80


def test_the_processes_counted_are_those_at_the_peak(tmp_path):
    run = record_script(
        tmp_path,
        """
        import subprocess, time
        for helper in [subprocess.Popen(["sleep", "0.5"]) for _ in range(5)]:
            helper.wait()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
            time.sleep(0.3)
            block = b"x" * (80 << 20)
            time.sleep(0.3)
            del block
            time.sleep(0.3)
        """,
    )
    assert " in 2 processes" in run.done.stderr


def test_exec_starts_anew(tmp_path):
    run = record_script(
        tmp_path,
        """
        import os, sys, time
        if len(sys.argv) == 1:
            first = bytes(100 << 20)  # first
            time.sleep(0.3)
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        second = bytes(120 << 20)  # second
        """,
    )
    assert (run.held("first"), mib(run.held("second"))) == (0, 120)
    assert run.report["sessions"][0]["process_count"] == 1


VICTIM = """
import os, signal, sys
hoard = [b"x" * (10 << 20) for _ in range(12)]  # hoard
if len(sys.argv) > 1:
    with open(sys.argv[1], "r+") as events:
        events.write("oom_kill 1\\n")
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_job_keeps_its_lines(tmp_path):
    run = record_script(tmp_path, VICTIM, status=-signal.SIGKILL)
    assert (mib(run.held("hoard")), mib(run.held("hoard", "at_end"))) == (120, 120)
    (killed,) = run.findings("killed")
    assert (killed["severity"], killed["line"]) == ("critical", run.line("hoard"))
    assert "OOM killer" not in killed["message"]
    assert run.space()["at_oom"] == []


def test_a_shell_between_does_not_hide_the_kill(tmp_path):
    script = write_script(tmp_path, "import time; time.sleep(0.3)" + VICTIM)
    run = Recording(tmp_path, "sh", "-c", f"{sys.executable} {script}; exit $?", script=script)
    assert [finding["line"] for finding in run.findings("killed")] == [run.line("hoard")]
    assert not Recording(tmp_path, "sh", "-c", "exit 137").findings("killed")


KILLED_WORKER = """
import multiprocessing, os, signal, sys, time
def work():
    hoard = b"x" * (120 << 20)  # hoard
    for _ in range(10):  # to be seen alive
        time.sleep(0.05)
    os.write(ready[1], b"x")
    time.sleep(600) if sys.argv[1] == "parent" else os.kill(os.getpid(), signal.SIGKILL)
ready = os.pipe()
larger = bytes(200 << 20)
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
if sys.argv[1] == "parent":
    os.read(ready[0], 1)
    worker.kill()
worker.join()
print(worker.pid, worker.exitcode)
sys.exit(int(sys.argv[2]))
"""


@pytest.mark.parametrize(
    ("sender", "status", "severities"),
    [("another", 1, ["critical"]), ("another", 0, ["info"]), ("parent", 1, [])],
)
def test_a_killed_worker_is_named_unless_its_parent_did_it(tmp_path, sender, status, severities):
    run = record_script(tmp_path, KILLED_WORKER, sender, status, status=status)
    pid, code = run.done.stdout.split()
    assert code == "-9"
    assert [finding["severity"] for finding in run.findings("killed")] == severities
    for finding in run.findings("killed"):
        assert f"SIGKILL ended process {pid} " in finding["message"]
        assert (finding["line"], mib(finding["bytes"])) == (run.line("hoard"), 120)


def test_a_parent_that_ends_with_its_worker_is_among_the_lines_at_the_oom(tmp_path):
    source = """
        import os, time
        def main():
            base = b"b" * (300 << 20)  # base
            time.sleep(0.5)
            if os.fork() == 0:
                try:
                    bytes(1 << 60)
                finally:
                    os._exit(1)
            os.wait()
            return base
        kept = main()
        raise SystemExit(1)
    """
    run = record_script(tmp_path, source, status=1)
    assert mib(run.held("base", "at_oom")) == 300


def test_what_a_worker_takes_at_once_in_huge_pages_is_no_copy(tmp_path):
    source = """
        import os, time, numpy
        time.sleep(1.1)
        if os.fork() == 0:
            own = numpy.ones(100 << 17)
            time.sleep(1)
            for _ in range(20):
                own.tobytes(), time.sleep(0.1)
            os._exit(0)
        os.wait()
    """
    assert not record_script(tmp_path, source, flags=["-i", "1"]).findings("copy_on_write")


def test_a_notebook_cell_is_quoted(tmp_path):
    source = r"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import time\nif True:\n    table = b'x' * (90 << 20)\ntime.sleep(0.5)")
    """
    run = record_script(tmp_path, source, env={"IPYTHONDIR": str(tmp_path)})
    (cell,) = (e for e in run.space()["at_peak"] if mib(e["bytes"]) == 90)
    assert (cell["line"], cell["source"]) == (3, "table = b'x' * (90 << 20)")


def test_an_oom_kill_needs_the_kernels_counter(tmp_path, cgroup):
    run = record_script(tmp_path, VICTIM, cgroup.events, status=-signal.SIGKILL, env=cgroup.env)
    (killed,) = run.findings("killed")
    assert "OOM killer" in killed["message"]
    assert killed["line"] == run.line("hoard")
    assert mib(run.held("hoard", "at_oom")) == 120
    assert run.space()["limit_bytes"] == cgroup.limit


NEIGHBOUR = """
import os, sys, time
time.sleep(0.3)
with open(sys.argv[1], "r+") as events:
    events.write("oom_kill 1\\n")
time.sleep(float(sys.argv[2]))
hoard = b"x" * (50 << 20)  # hoard
os.kill(os.getpid(), int(sys.argv[3]))
"""


@pytest.mark.parametrize(
    ("wait", "number"), [(0, 0), pytest.param(10, signal.SIGKILL, marks=pytest.mark.soak)]
)
def test_a_neighbours_oom_kill_is_not_the_jobs(tmp_path, cgroup, wait, number):
    arguments = cgroup.events, wait, int(number)
    run = record_script(tmp_path, NEIGHBOUR, *arguments, status=-number, env=cgroup.env)
    assert not run.space()["at_oom"]
    found = [(each["evidence"]["oom_killed"], each["line"]) for each in run.findings("killed")]
    assert found == ([(0, run.line("hoard"))] if number else [])


@pytest.mark.parametrize("caught", [False, True])
def test_a_refused_host_request_is_an_oom(tmp_path, caught):
    run = record_script(
        tmp_path,
        f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        held = bytes(200 << 20)  # held
        try:
            bytes(2 << 30)  # refused
        except {"MemoryError" if caught else "OSError"}:
            pass
        """,
        status=0 if caught else 1,
    )
    (oom,) = run.findings("oom")
    assert (oom["space"], oom["line"], mib(oom["bytes"])) == ("host", run.line("refused"), 2048)
    assert (oom["severity"] == "critical") == (not caught)
    assert ("ran out of memory" in run.done.stderr) == (not caught)
    assert mib(run.held("held", "at_oom")) == 200


def test_source_text_is_what_ran(tmp_path):
    run = record_script(
        tmp_path,
        """
        import time
        time.sleep(0.05)
        open(__file__, "w").write("edited\\n" * 9)
        block = bytes(50 << 20)
        """,
    )
    entry = run.space()["at_peak"][0]
    assert entry["line"] == 4
    assert entry["source"] in (None, "block = bytes(50 << 20)")


def test_the_users_text_stays_text(tmp_path):
    name = os.fsdecode(b'a\x1b[2J"\xff\n.py')
    script = write_script(tmp_path, "x = bytes(50 << 20)  # \x1b]0;title\x07 é", name)
    run = Recording(tmp_path, sys.executable, script)
    assert run.space()["at_peak"][0]["file"].startswith(f'{tmp_path}/a\x1b[2J"\ufffd')
    for text in (run.done.stderr, floodmark("sessions", run.runs).stdout):
        assert all(c.isprintable() for line in text.split("\n") for c in line)
    assert "é" in run.done.stderr


def test_the_report_fits_one_screen_and_says_no_gpu_once(tmp_path):
    source = "\n".join(f"b{i} = bytes({10 + i} << 20)  # {'long ' * 40}" for i in range(60))
    run = record_script(tmp_path, source, env={"LC_ALL": "C"})
    lines = run.done.stderr.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 100
    assert run.done.stderr.isascii()
    assert floodmark("report", run.runs, env={"LC_ALL": "C"}).stdout == run.done.stderr
    assert floodmark("report", run.runs, "--lines", "50").stdout.count("job.py:") >= 50
    assert run.report["warnings"] == []
    spaces = json.loads(floodmark("info", "--json").stdout)["spaces"]
    has_gpu = any(space["name"].startswith("gpu") for space in spaces)
    assert run.done.stderr.count("No GPU") == (not has_gpu)


def test_sessions_are_listed_and_chosen(tmp_path):
    for code in (3, 4):
        run = Recording(tmp_path, "sh", "-c", f"exit {code}")
    first, second = json.loads(floodmark("sessions", run.runs, "--json").stdout)["sessions"]
    assert (first["exit_code"], second["exit_code"]) == (3, 4)
    assert run.report["sessions"] == [second]
    assert report(run.runs, "--session", first["id"][:8])["sessions"] == [first]
    assert report(first["path"])["sessions"] == [first]
    assert floodmark("report", run.runs, "--session", "zz").returncode == 5
    table = floodmark("sessions", run.runs).stdout.splitlines()
    assert [row[:8] for row in table[1:]] == [first["id"][:8], second["id"][:8]]
