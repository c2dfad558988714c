"""Running the built command, and reading what it reports."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("FLOODMARK_BUILD", ROOT / "build" / "dev"))
FLOODMARK = BUILD / "bin" / "floodmark"
GPUSIM = ROOT / "tools" / "gpusim"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "floodmark"
SHARED = ROOT.parent / "shared"
MIB = 1 << 20
GIB = 1 << 30


# The package under test, for the Pythons that the tests start.
PACKAGE_ENV = {"PYTHONPATH": str(ROOT / "python")}


def program(name):
    """A helper built from tests/programs."""
    return BUILD / "tests" / "programs" / name


def python(version):
    """The CPython that `make test` set up for a version such as "3.12" or "3.14t", or a skip."""
    path = CACHE / f"python-{version}" / "bin" / "python"
    if not path.exists():
        pytest.skip(f"CPython {version} is not installed")
    return path


def execute(*command, env=None, timeout=300, **options):
    """Runs a command to its end, with `env` added to the environment."""
    return subprocess.run(
        [str(part) for part in command],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
        **options,
    )


def floodmark(*arguments, **options):
    return execute(FLOODMARK, *arguments, **options)


def report(*arguments):
    done = floodmark("report", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def wait_for(condition, timeout=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def write_script(directory, source, name="job.py"):
    path = directory / name
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


def line_of(script, tag):
    """The number of the one line that ends with the comment `# tag`."""
    lines = Path(script).read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if re.search(rf"# {tag}$", text))
    return number


class Recording:
    """A finished `floodmark run`: `done` is the process and `report` its JSON report."""

    def __init__(self, directory, *command, flags=(), prefix=(), script=None, **options):
        self.runs = directory / "runs"
        self.script = script
        run = [FLOODMARK, "run", "-o", self.runs, *flags, "--"]
        self.done = execute(*prefix, *run, *command, cwd=directory, **options)
        self.report = report(self.runs)

    def space(self, name="host"):
        (space,) = (s for s in self.report["spaces"] if s["name"] == name)
        return space

    def findings(self, kind):
        return [f for f in self.report["findings"] if f["kind"] == kind]

    def line(self, tag):
        return line_of(self.script, tag)

    def held(self, tag, moment="at_peak", space="host"):
        """The bytes charged to the script's line that ends with `# tag`."""
        place = (str(self.script), self.line(tag))
        return sum(e["bytes"] for e in self.space(space)[moment] if (e["file"], e["line"]) == place)


def record_script(directory, source, *arguments, interpreter=sys.executable, status=0, **options):
    """Records a Python script, which must end with `status`."""
    script = write_script(directory, source)
    recording = Recording(directory, interpreter, script, *arguments, script=script, **options)
    assert recording.done.returncode == status, recording.done.stderr
    return recording
