"""A job that waits under `floodmark run`, for tests that act on it meanwhile."""

import contextlib
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

from support import FLOODMARK, floodmark, wait_for, write_script

# Prints each signal as it comes, and ends when stdin does.
LISTENER = """
import os, signal, sys
for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGHUP"):
    signal.signal(getattr(signal, name), lambda n, _: os.write(1, b"got %d\\n" % n))
kept = b"x" * (40 << 20)  # kept
os.write(1, b"%d\\n" % os.getpid())
sys.stdin.read()
os.write(1, b"done\\n")
sys.exit(7)
"""


@contextlib.contextmanager
def listener(directory, prefix=(), **options):
    """The running `floodmark run`, in a process group of its own, and its job's pid."""
    script = write_script(directory, LISTENER)
    with subprocess.Popen(
        [*prefix, FLOODMARK, "run", "-o", directory / "runs", "--", sys.executable, script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
        **options,
    ) as process:
        job = int(process.stdout.readline())
        wait_for(lambda: floodmark("report", directory / "runs").stdout.count("job.py:4"))
        yield process, job


def stat_fields(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def recorder_of(supervisor):
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            named = (entry / "comm").read_text() == "fm-recorder\n"
            if named and int(stat_fields(entry.name)[1]) == supervisor:
                return int(entry.name)
    raise AssertionError("no recorder")


def on_terminal(command, keys_after, env=None):
    """Runs a command on a real terminal, typing each key once its cue has appeared."""
    pid, terminal = pty.fork()
    if pid == 0:
        environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **(env or {})}
        os.execve(command[0], [str(part) for part in command], environment)
    screen = b""
    with contextlib.suppress(OSError):  # EIO is how a terminal says that all have left
        while select.select([terminal], [], [], 60)[0]:
            screen += os.read(terminal, 65536)
            if keys_after and keys_after[0][0] in screen:
                os.write(terminal, keys_after.pop(0)[1])
    os.close(terminal)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), screen.decode()
