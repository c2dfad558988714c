"""Runs a file's check_ functions in one process, so that they share a framework's start."""

import dataclasses
import json
import runpy
import sys
import traceback
from pathlib import Path

import pytest

from support import CACHE, ROOT


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def real_stormlog(module):
    """A module of the real Stormlog, which takes the place of our alias in this process."""
    places = list((CACHE / "peers" / "lib").glob("python3*/site-packages/stormlog"))
    if not places:
        pytest.skip("Stormlog is not installed")
    sys.path.insert(0, str(places[0].parent))
    __import__(module)
    assert Path(sys.modules[module].__file__).is_relative_to(places[0])
    return sys.modules[module]


def field_names(cls):
    return [field.name for field in dataclasses.fields(cls)]


def positional(cls):
    return [field.name for field in dataclasses.fields(cls) if not field.kw_only]


def main(namespace):
    outcomes = {}
    for name, check in list(namespace.items()):
        if name.startswith("check_"):
            try:
                check()
                outcomes[name] = ["passed", ""]
            except pytest.skip.Exception as skipped:
                outcomes[name] = ["skipped", str(skipped)]
            except (Exception, pytest.fail.Exception):
                outcomes[name] = ["failed", traceback.format_exc()]
    Path(sys.argv[1]).write_text(json.dumps(outcomes))
