"""Running a job bare and recorded, to compare the two."""

import pytest

from support import CACHE, Recording, execute, write_script

# Transformers' and Lightning's progress bars differ from run to run, and so does the order of sets.
STEADY = {"PYTHONHASHSEED": "0", "TQDM_DISABLE": "1", "OMP_NUM_THREADS": "1"}


def soak_python():
    path = CACHE / "soak" / "bin" / "python"
    if not path.exists():
        pytest.skip("`make soak` has not installed its libraries")
    return path


def alarms(recording):
    """What the report would worry its reader with."""
    found = [f for f in recording.report["findings"] if f["severity"] != "info"]
    return [f["message"] for f in found] + recording.report["warnings"]


def as_if_bare(directory, interpreter, source, *arguments, env=None, **options):
    """Records a script that must print what it prints alone, and succeed as it does alone."""
    script = write_script(directory, source)
    options.update(env={**STEADY, **(env or {})}, timeout=1800)
    command = (interpreter, script, *arguments)
    bare = execute(*command, cwd=directory, **options)
    assert bare.returncode == 0, bare.stderr
    assert bare.stdout
    recording = Recording(directory, *command, script=script, **options)
    print(recording.done.stderr[-4000:])  # for `pytest -rP`: the report as its user sees it
    assert (recording.done.returncode, recording.done.stdout) == (0, bare.stdout)
    return recording
