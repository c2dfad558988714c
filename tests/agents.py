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
# machine is. Between steps the job looks at its own capture.
GROW = f"""
import json as _json, os as _os, subprocess as _subprocess, time as _time

def _censuses():
    command = [{str(program("dump_agent"))!r}, _os.environ["FLOODMARK_SESSION"]]
    text = _subprocess.run(command, capture_output=True, env={{}}).stdout
    return len({{holder["time"] for holder in _json.loads(text or '{{"holders": []}}')["holders"]}})

def grow(step, censuses=2):
    wanted, deadline = _censuses() + censuses, _time.monotonic() + 60
    while _censuses() < wanted:
        assert _time.monotonic() < deadline, "no census came"
        for _ in range(10):
            step()
            _time.sleep(0.02)
"""


def install_grow(directory):
    (directory / "growing.py").write_text(GROW)
