"""A job that leaves its process group gets the signals that it would alone."""

import os
import re
import signal
import subprocess
import sys

import pytest

from running import on_terminal
from support import FLOODMARK, write_script


@pytest.fixture(params=["bare", "recorded"])
def start(request, tmp_path):
    """The command for a script. The bare run shows that the test expects the right thing."""
    run = [FLOODMARK, "run", "-q", "-o", tmp_path, "--"] if request.param == "recorded" else []
    return lambda source: [*run, sys.executable, write_script(tmp_path, source)]


def test_a_signal_to_the_group_reaches_the_workers_of_a_job_that_made_its_own(start):
    source = """
        import os, signal, subprocess
        os.setpgrp()
        signal.signal(signal.SIGTERM, lambda *_: None)
        worker = subprocess.Popen(["sleep", "30"])
        print("ready", flush=True)
        print(worker.wait())
    """
    with subprocess.Popen(start(source), stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGTERM)
        assert process.stdout.read() == b"-15\n"


# Leaves the session, and tells which signal comes first.
DETACHED = """
import os, signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
os.setsid()
print("ready", flush=True)
print(signal.sigwait(wanted).name)
"""


@pytest.mark.parametrize("blow", ["kill -HUP 0", "true"], ids=["hang up", "ctrl c"])
def test_a_job_that_left_the_session_hears_no_hang_up_or_ctrl_c(start, blow):
    # SIGTERM is always relayed, and after the others, whose numbers are lower.
    shell = f"""trap 'kill $!' HUP INT; "$@" & read go; echo armed; {blow}; wait $!; wait"""
    keys = [(b"ready", b"\n"), *([(b"armed", b"\x03")] if blow == "true" else [])]
    _, screen = on_terminal(["/bin/sh", "-c", shell, "sh", *start(DETACHED)], keys)
    assert screen.rstrip().endswith("SIGTERM")


def test_a_job_with_its_own_group_has_the_terminal_before_and_after_ctrl_z(start):
    source = """
        import os
        os.setpgrp()
        print("got", input("first? "))
        print("got", input("second? "))
    """
    shell = 'set -m; "$@"; echo stopped; fg; echo "status $?"'
    keys = [(b"first? ", b"one\n"), (b"second? ", b"\x1a"), (b"stopped", b"two\n")]
    _, screen = on_terminal(["/bin/bash", "-c", shell, "bash", *start(source)], keys)
    assert re.findall(r"got \w+|status \d+", screen) == ["got one", "got two", "status 0"]
