"""`floodmark run` leaves the job as it would be without it."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from running import LISTENER, listener, on_terminal, recorder_of, stat_fields
from support import (
    BUILD,
    FLOODMARK,
    MIB,
    Recording,
    execute,
    floodmark,
    record_script,
    report,
    wait_for,
    write_script,
)


def test_output_input_and_status_pass_through(tmp_path):
    job = ["sh", "-c", "cat; echo oops >&2; exit 42"]
    run = Recording(tmp_path, *job, input="one\ntwo")
    assert (run.done.returncode, run.done.stdout) == (42, "one\ntwo")
    assert run.done.stderr.startswith("oops\nfloodmark: sh -c ")
    (session,) = run.report["sessions"]
    assert (session["status"], session["exit_code"], session["signal"]) == ("completed", 42, None)
    assert Recording(tmp_path, *job, input="", flags=["-q"]).done.stderr == "oops\n"


def test_the_job_inherits_what_it_would_have(tmp_path):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    script = write_script(
        tmp_path,
        """
        import json, os, resource
        status = [s for s in open("/proc/self/status") if s.startswith(("SigBlk", "SigIgn"))]
        names = sorted(n for n in os.environ if n != "LD_PRELOAD" and "FLOODMARK" not in n)
        files = resource.getrlimit(resource.RLIMIT_NOFILE)
        print(json.dumps([status, names, os.listdir("/proc/self/fd"), os.getpgrp(), files]))
        """,
    )
    with open(os.devnull) as extra:
        options = {"preexec_fn": prepare, "pass_fds": [extra.fileno()]}
        bare = execute(sys.executable, script, **options)
        run = Recording(tmp_path, sys.executable, script, **options)
    assert json.loads(run.done.stdout) == json.loads(bare.stdout)
    assert run.done.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGSEGV, signal.SIGKILL])
def test_death_by_a_signal_is_passed_on(tmp_path, number):
    run = Recording(tmp_path, "sh", "-c", f"ulimit -c 0; kill -{number:d} $$")
    assert run.done.returncode == -number
    assert run.report["sessions"][0]["signal"] == number
    assert bool(run.findings("killed")) == (number == signal.SIGKILL)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(tmp_path, send):
    with listener(tmp_path) as (process, _):
        # The last is always relayed, so any repeat of the others would come before it.
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            send(process.pid, number)
            assert process.stdout.readline() == b"got %d\n" % number
        os.kill(process.pid, signal.SIGHUP)
        assert process.stdout.readline() == b"got 1\n"
        assert process.communicate()[0] == b"done\n"
    assert process.returncode == 7


def test_job_control_stops_and_resumes_both(tmp_path):
    command = [FLOODMARK, "run", "-o", tmp_path, "--", "sh", "-c", "echo $$; read x; exit 3"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, preexec_fn=os.setpgrp) as process:
        job = int(process.stdout.readline())
        os.killpg(process.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert stat_fields(job)[0] == "T"
        os.killpg(process.pid, signal.SIGCONT)
        process.communicate(b"\n")
    assert process.returncode == 3


def test_the_terminal_and_ctrl_c_are_the_jobs(tmp_path):
    script = write_script(
        tmp_path,
        """
        import sys, time
        print("tty", sys.stdin.isatty(), sys.stdout.isatty(), input("name? "))
        while True:
            time.sleep(0.01)
        """,
    )
    command = [FLOODMARK, "run", "-o", tmp_path, "--", sys.executable, script]
    status, screen = on_terminal(command, [(b"name? ", b"x\n"), (b"tty True True x", b"\x03")])
    assert status == -signal.SIGINT
    assert screen.count("Traceback") == 1
    assert "(SIGINT)" in screen
    assert "\033[1m" in screen
    assert "\033" not in on_terminal([FLOODMARK, "report", tmp_path], [], {"NO_COLOR": "1"})[1]


def test_a_closed_stdout_reaches_the_reader_at_once(tmp_path):
    command = [FLOODMARK, "run", "-o", tmp_path, "--", "sh", "-c", "exec >&-; read x"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.read() == b""
        assert process.poll() is None


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["run", "--", "no-such-command"], 127, "no-such-command: command not found"),
        (["run", "--", "./plain"], 126, "Permission denied"),
        (["run", "-o", "plain/runs", "--", "touch", "ran"], 2, "cannot write to plain/runs"),
        (["run", "-o", "/proc", "--", "touch", "ran"], 2, "cannot write to /proc"),
        (["run"], 2, "needs a command"),
        (["run", "-i", "0", "true"], 2, "positive number"),
        (["run", "-i", "nan", "true"], 2, "positive number"),
        (["run", "-i", "1e9", "true"], 2, "0.001 to 3600"),
        (["run", "--max-size", "lots", "true"], 2, "a size"),
        (["run", "--bogus", "true"], 2, "--bogus"),
        (["attach", "0"], 2, "process id"),
        (["attach", "2147483647"], 5, "no process"),
        (["report", "plain"], 5, "plain"),
        (["report", "absent"], 5, "No such file"),
        (["report"], 5, "floodmark-runs"),
        (["sessions", "absent"], 5, "No such file"),
        (["bogus"], 2, "bogus"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, code, words):
    (tmp_path / "plain").write_text("not a capture\n")
    done = floodmark(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
    assert words in done.stderr
    assert not (tmp_path / "ran").exists()
    assert not list(tmp_path.glob("floodmark-runs/*"))


def test_a_static_binary_is_recorded_without_lines(tmp_path):
    source = tmp_path / "static.c"
    source.write_text(
        "#include <stdlib.h>\n#include <string.h>\n"
        "char *volatile p; int main(void) { memset(p = malloc(64 << 20), 1, 64 << 20); return 4; }"
    )
    subprocess.run(["cc", "-static", source, "-o", tmp_path / "static"], check=True)
    run = Recording(tmp_path, "./static")
    assert run.done.returncode == 4
    assert 64 <= run.space()["used_peak_bytes"] / MIB < 70
    assert (run.space()["allocated_peak_bytes"], run.space()["at_peak"]) == (None, [])
    assert ["static" in warning for warning in run.report["warnings"]] == [True]


def test_no_probe_loads_nothing_into_the_job(tmp_path):
    source = "assert 'floodmark-probe' not in open('/proc/self/maps').read()"
    run = record_script(tmp_path, source, flags=["--no-probe"])
    assert run.space()["used_peak_bytes"] > 0
    assert (run.space()["allocated_peak_bytes"], run.report["warnings"]) == (None, [])


def test_an_installation_under_a_path_with_a_space(tmp_path):
    prefix = tmp_path / "my tools"
    shutil.copytree(BUILD / "lib" / "floodmark", prefix / "lib" / "floodmark")
    (prefix / "bin").mkdir()
    shutil.copy(FLOODMARK, prefix / "bin")
    job = [sys.executable, "-c", "import os; x = b'x' * 9**8; print(os.environ['LD_PRELOAD'])"]
    done = execute(prefix / "bin" / "floodmark", "run", "-o", tmp_path / "runs", *job)
    link = Path(done.stdout.strip())
    assert link.resolve().is_relative_to(prefix)
    shutil.rmtree(link.parent)
    assert done.stderr.startswith("floodmark: ")
    assert report(tmp_path / "runs")["spaces"][0]["at_peak"][0]["file"] == "<string>"


def test_attach_without_a_probe_records_levels(tmp_path):
    script = write_script(tmp_path, LISTENER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], **pipes) as job:
        job.stdout.readline()
        attach = subprocess.Popen([FLOODMARK, "attach", "-o", tmp_path / "runs", str(job.pid)])
        wait_for(lambda: floodmark("report", tmp_path / "runs").returncode == 0)
        attach.send_signal(signal.SIGINT)
        assert (attach.wait(), job.poll()) == (0, None)
    result = report(tmp_path / "runs")
    assert result["sessions"][0]["status"] == "completed"
    assert result["sessions"][0]["command"].endswith("job.py")
    assert 40 <= result["spaces"][0]["used_peak_bytes"] / MIB < 70
    assert result["spaces"][0]["allocated_peak_bytes"] is None


@pytest.mark.parametrize("recorder_lives", [True, False])
def test_attach_to_a_job_with_a_probe_gives_lines(tmp_path, recorder_lives):
    if not recorder_lives and os.geteuid():
        pytest.skip("opening another process's ledger needs root")
    with listener(tmp_path) as (process, job):
        if not recorder_lives:
            os.kill(recorder := recorder_of(process.pid), signal.SIGKILL)
            wait_for(lambda: not Path(f"/proc/{recorder}").exists())
        done = floodmark("attach", "-d", "0.3", "-o", tmp_path / "attached", job)
        process.communicate()
    assert (done.returncode, process.returncode) == (0, 7)
    assert "job.py:4" in done.stderr
    for runs in ("attached", "runs"):
        assert report(tmp_path / runs)["spaces"][0]["at_peak"][0]["bytes"] // MIB == 40
