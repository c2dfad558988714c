"""What the agent put in a recording."""

import json

from support import execute, program


def found(recording):
    done = execute(program("dump_agent"), recording.runs)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def holders(recording):
    """Each name's largest entry in the last census that saw it."""
    ordered = sorted(found(recording)["holders"], key=lambda h: (h["time"], h["bytes"]))
    return {holder["name"]: holder for holder in ordered}


# Defines grow(step), which calls `step` until the agent has taken two censuses, however slow the
# machine is. Between steps the job looks at its own capture. The count starts after the first
# steps, since other threads' growth can bring censuses that see nothing of them.
GROW = f"""
import json as _json, os as _os, subprocess as _subprocess, time as _time

def _censuses():
    command = [{str(program("dump_agent"))!r}, _os.environ["FLOODMARK_SESSION"]]
    text = _subprocess.run(command, capture_output=True, env={{}}).stdout
    return len({{holder["time"] for holder in _json.loads(text or '{{"holders": []}}')["holders"]}})

def grow(step, censuses=2):
    wanted, deadline = None, _time.monotonic() + 60
    while True:
        for _ in range(10):
            step()
            _time.sleep(0.02)
        taken = _censuses()
        wanted = wanted or taken + censuses
        if taken >= wanted:
            return
        assert _time.monotonic() < deadline, "no census came"
"""


def install_grow(directory):
    (directory / "growing.py").write_text(GROW)
