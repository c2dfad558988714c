"""The ledger is free of races, bounded, and private to the job's user."""

import os
import pwd
import socket
import sys
from pathlib import Path

import pytest
from ledgers import PROBE

from running import listener, recorder_of
from support import BUILD, MIB, Recording, execute, program, record_script

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.mark.soak
def test_thread_sanitizer_finds_no_race_between_writers_and_reader():
    built = execute("cmake", "--build", BUILD, "--target", "ledger_threads")
    assert built.returncode == 0, built.stdout
    done = execute(program("ledger_threads"), timeout=1200)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.soak
@pytest.mark.parametrize(("count", "overflows"), [(10_000_000, False), (16_000_000, True)])
def test_millions_of_live_tensors_take_bounded_memory(tmp_path, count, overflows):
    run = Recording(tmp_path, program("many_tensors"), count)
    print(run.done.stderr)
    (card,) = (space for space in run.report["spaces"] if space["name"].startswith("gpu"))
    assert card["allocated_peak_bytes"] == 512 * count
    assert (card["at_peak"][0]["bytes"] < 512 * count) == overflows
    assert any("too many live blocks" in text for text in run.report["warnings"]) == overflows
    assert not any("floodmark run" in leak["advice"] for leak in run.findings("leak"))
    assert run.space()["used_peak_bytes"] < 400 * MIB  # the table, and the half that it grew from


@pytest.mark.soak
def test_10_million_live_host_blocks_cost_almost_nothing(tmp_path):
    source = """
        import resource
        kept = [bytes(31) for _ in range(10_000_000)]  # kept
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
    """
    env = {"PYTHONMALLOC": "malloc"}
    run = record_script(tmp_path, source, env=env)
    assert (
        int(run.done.stdout) - int(execute(sys.executable, run.script, env=env).stdout) < 16 * MIB
    )
    assert run.held("kept") == pytest.approx(730_000_000, rel=0.12)
    assert run.report["warnings"] == []


def as_user(user, source, *arguments):
    """What a Python statement prints as that user, who may be unable to read our interpreter."""
    uid = pwd.getpwnam(user).pw_uid
    become = f"import os, socket, sys; os.setgroups([]); os.setgid({uid}); os.setuid({uid})\n"
    done = execute(sys.executable, "-c", become + source, *arguments)
    return done.stdout.strip() or done.stderr.splitlines()[-1]


@needs_root
def test_another_user_can_neither_read_the_ledger_nor_ask_the_agent(tmp_path):
    ask = """
port = socket.socket(socket.AF_UNIX)
port.connect("\\0" + sys.argv[1])
try:
    port.send(b"F")
    print(port.recv(1))
except ConnectionError:
    print(b"")
"""
    read = "file = open(sys.argv[1], 'rb'); file.seek(int(sys.argv[2], 16)); print(file.read(7))"
    with listener(tmp_path) as (process, job):
        variables = Path(f"/proc/{job}/environ").read_text().split("\0")
        (port,) = (v.partition("=")[2] for v in variables if v.startswith("FLOODMARK_SOCKET="))
        assert as_user("root", ask, port) == r"b'\x01'"
        assert as_user("nobody", ask, port) == "b''"

        for pid in job, recorder_of(process.pid):
            maps = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
            span = next(m[0] for m in maps if "/memfd:floodmark-ledger" in m and not int(m[2], 16))
            start = span.partition("-")[0]
            assert "PermissionError" in as_user("nobody", read, f"/proc/{pid}/mem", start)
            assert "FMLEDG" in as_user("root", read, f"/proc/{pid}/mem", start)
            assert "PermissionError" in as_user("nobody", read, f"/proc/{pid}/map_files/{span}", 0)
        assert process.communicate()[0] == b"done\n"


@needs_root
@pytest.mark.parametrize(("owner", "ledgers"), [("root", 1), ("nobody", 0)])
def test_the_probe_gives_its_ledger_only_to_its_own_users_port(owner, ledgers):
    name = f"floodmark-test-{os.getpid()}-{owner}"
    with socket.socket(socket.AF_UNIX) as port:
        port.bind("\0" + name)
        if not (child := os.fork()):  # a port is the user's who called listen()
            try:
                os.setuid(pwd.getpwnam(owner).pw_uid)
                port.listen()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        done = execute("true", env={"LD_PRELOAD": str(PROBE), "FLOODMARK_SOCKET": name})
        assert (done.returncode, done.stderr) == (0, "")
        port.settimeout(60)
        with port.accept()[0] as peer:
            received = socket.recv_fds(peer, 1, 1)[1]
    for fd in received:
        os.close(fd)
    assert len(received) == ledgers


@needs_root
def test_a_worker_that_becomes_another_user_has_no_lines_and_a_note(tmp_path):
    source = f"""
        import os, sys, time
        os.setuid({pwd.getpwnam("nobody").pw_uid})
        if not os.fork():
            block = b"x" * (90 << 20)
            time.sleep(3)
            os._exit(7)
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    run = record_script(tmp_path, source, status=7)
    assert run.space()["allocated_peak_bytes"] < 90 * MIB < run.space()["used_peak_bytes"]
    (warning,) = run.report["warnings"]
    assert "another user" in warning
