"""Other projects' test suites give the same results under Floodmark."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from unharmed import alarms, soak_python

from support import Recording, execute

pytestmark = pytest.mark.soak
HOUR = 3600


def outcomes(path):
    """Each case of a JUnit file, with the ways in which it did not pass."""
    return {
        (case.get("classname"), case.get("name")): sorted(
            {part.tag for part in case} & {"error", "failure", "skipped"}
        )
        for case in ElementTree.parse(path).iter("testcase")
    }


def compare(directory, command):
    """`command(file)` runs a suite and writes its outcomes to the file."""
    recording = Recording(directory, *command(directory / "recorded.xml"), timeout=HOUR)
    print(recording.done.stderr[-4000:])
    bare = execute(*command(directory / "bare.xml"), cwd=directory, timeout=HOUR)
    expected = outcomes(directory / "bare.xml")
    print(len(expected), "cases")
    assert [] in expected.values(), bare.stdout
    assert outcomes(directory / "recorded.xml") == expected, recording.done.stdout[-8000:]
    assert recording.done.returncode == bare.returncode
    assert recording.report["sessions"][0]["status"] == "completed"
    assert alarms(recording) == []


@pytest.fixture(scope="module")
def cpython():
    """The newest CPython that has its own tests, which most distributions leave out."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    built = sorted(pyenv.glob("versions/3.1[0-4].*/bin/python"), reverse=True)
    for path in filter(os.path.exists, [*built, sys.executable, "/usr/bin/python3"]):
        if execute(path, "-c", "import test.test_gc").returncode == 0:
            return path
    pytest.skip("no CPython here has its test package")


@pytest.mark.parametrize(
    "module",
    [
        "gc",
        "threading",
        "signal",
        "subprocess",
        "asyncio",
        "multiprocessing_fork",
        "multiprocessing_forkserver",
        "multiprocessing_spawn",
    ],
)
def test_cpythons_own_tests(tmp_path, cpython, module):
    compare(tmp_path, lambda xml: (cpython, "-m", "test", "--junit-xml", xml, f"test_{module}"))


def test_a_slice_of_numpys_tests(tmp_path):
    modules = ["indexing", "mem_overlap", "memmap", "multithreading", "nditer", "shape_base"]
    run = [soak_python(), "-m", "pytest", "-q", "-m", "not slow", "-p", "no:cacheprovider"]
    run += ["--pyargs", *(f"numpy._core.tests.test_{name}" for name in modules)]
    compare(tmp_path, lambda xml: (*run, f"--junit-xml={xml}"))
