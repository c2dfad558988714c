"""The `stormlog` command, whose terminal interface is `floodmark top`."""

from __future__ import annotations

import argparse
import os
import shutil
import sys

from floodmark._commands.common import (
    UNEXPECTED,
    USAGE,
    Failure,
    Parser,
    examples,
    guarded,
    undo_python_startup,
)

_UNSUPPORTED = {
    "query": "`floodmark sessions --json` and `floodmark report --json` read the same files.",
    "infer": "To profile a server's memory, start it under `floodmark run`.",
}


def _floodmark() -> str:
    """The one that was installed with this script, even if its environment is not active."""
    beside = [os.path.dirname(path) for path in (os.path.realpath(sys.argv[0]), sys.executable)]
    found = shutil.which("floodmark", path=os.pathsep.join([*beside, *os.get_exec_path()]))
    if not found:
        raise Failure(UNEXPECTED, "the floodmark command is not on the PATH")
    return found


def _run() -> int:
    words = sys.argv[1:]
    if words and words[0] in _UNSUPPORTED:
        raise Failure(USAGE, f"`stormlog {words[0]}` is not supported. {_UNSUPPORTED[words[0]]}")
    if words and words[0] != "tui":
        parser = Parser(
            prog="stormlog",
            description="Opens the terminal interface, `floodmark top`.\n"
            "`stormlog query` and `stormlog infer` are not supported.",
            epilog=examples("stormlog", "stormlog tui floodmark-runs"),
        )
        parser.add_version()
        parser.add_argument("tui", nargs="?", choices=["tui"], help="the same as no argument")
        parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for `floodmark top`")
        parser.parse_args(words)
        parser.error("only tui may follow stormlog")
    command = _floodmark()
    undo_python_startup()
    os.execv(command, [command, "top", *words[1:]])


def main() -> int:
    return guarded(_run)
