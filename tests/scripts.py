"""The scripts that pip installs, started the way that it would have them start."""

import json
import os
import re
import subprocess
import sys

import pytest

from support import CACHE, PACKAGE_ENV, ROOT, execute

ENTRIES = {
    name: (module, function)
    for name, module, function in re.findall(
        r'^(\w+) = "([\w.]+):(\w+)"$', (ROOT / "pyproject.toml").read_text(), re.M
    )
}


def words(name, *arguments):
    module, function = ENTRIES[name]
    code = f"import sys; from {module} import {function}; sys.exit({function}())"
    return [sys.executable, "-c", code, *map(str, arguments)]


def script(name, *arguments, status=0, prefix=(), env=None, **options):
    done = execute(*prefix, *words(name, *arguments), env=PACKAGE_ENV | (env or {}), **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "floodmark/_commands" not in done.stderr
    return done


def start(name, *arguments, **options):
    """In a process group of its own, with its output in pipes."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | PACKAGE_ENV
    return subprocess.Popen(
        words(name, *arguments), env=env, start_new_session=True, **pipes, **options
    )


def peer(name):
    path = CACHE / "peers" / "bin" / name
    return path if path.exists() else pytest.skip(f"the real {name} is not installed")


def load(path):
    return json.loads(path.read_text())


def figure(text, label):
    """The number after `label: `."""
    return float(re.search(rf"^ *{label}: (-?[\d.]+)", text, re.M)[1])
