"""What the commands share: exit codes, messages, and checking arguments."""

from __future__ import annotations

import argparse
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from floodmark import __version__
from floodmark.exit_codes import ExitCode

UNEXPECTED, USAGE, RISK = ExitCode.ERROR.value, ExitCode.USAGE.value, ExitCode.FINDINGS.value
INPUT, INTERRUPTED = ExitCode.INVALID_INPUT.value, ExitCode.INTERRUPTED.value

_UNPRINTABLE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Failure(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@contextmanager
def failing_as(code: int, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        named = (
            isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        )
        raise Failure(code, named or str(error)) from error


def printable(text: str) -> str:
    """With ? for whatever could act on a terminal."""
    return _UNPRINTABLE.sub("?", text)


def say(text: str = "", *, aside: bool = False) -> None:
    """On stdout, or on stderr. A reader that has gone must not cost the output files."""
    data = (printable(text) + "\n").encode()
    with suppress(OSError):
        while data:
            data = data[os.write(2 if aside else 1, data) :]


def note(text: str) -> None:
    say(text, aside=True)


def number(least: float, most: float = 1e9, kind: type = float) -> Callable[[str], Any]:
    """An argparse type for a range."""

    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            noun = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"{text!r} is not {noun} from {least:g} to {most:g}")
        return value

    return parse


INTERVAL = number(0.001, 3600)


def prepare_output(path: str) -> None:
    """Creates a file's directory, and fails now if the file could not be written later."""
    existed = os.path.lexists(path)
    if existed and not os.path.isdir(path) and os.access(path, os.W_OK):
        return
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        open(path, "ab").close()
        if not existed:
            os.unlink(path)
    except OSError as error:
        raise Failure(USAGE, f"cannot write {path}: {error.strerror}") from error


def protect_input(source: str, *outputs: str | None) -> None:
    """Naming the input as an output is an easy slip, and must not cost the recording."""
    for output in filter(None, outputs):
        with suppress(OSError):
            if os.path.samefile(source, output):
                raise Failure(USAGE, f"{output} is the input, and would be overwritten")


def write_text(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(text)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def add_version(self) -> None:
        version = f"{self.prog} (floodmark) {__version__}"
        self.add_argument("--version", action="version", version=version)

    def option(self, *names: str, help: str, **options: Any) -> None:
        """Its help ends with its default, if it has one."""
        shown = "" if options.get("default") is None else " (%(default)s)"
        self.add_argument(*names, help=help + shown, **options)

    def switch(self, *names: str, help: str) -> None:
        self.add_argument(*names, help=help, action="store_true")


def examples(*lines: str) -> str:
    return "examples:\n" + "\n".join(f"  {line}" for line in lines)


def subcommand(commands: Any, name: str, summary: str, *lines: str) -> Parser:
    parser: Parser = commands.add_parser(
        name, help=summary, description=summary, epilog=examples(*lines)
    )
    return parser


def guarded(work: Callable[[], int]) -> int:
    """Turns every way of failing into one line and an exit code."""
    try:
        return work()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        note(f"Error: {str(error) or type(error).__name__}")
        if isinstance(error, Failure):
            return error.code
        return USAGE if isinstance(error, ModuleNotFoundError) else UNEXPECTED


def undo_python_startup() -> None:
    """Python changes what a program that it starts would inherit."""
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
        if given:
            os.environb[b"LC_CTYPE"] = given[0].partition(b"=")[2]
        else:
            os.environ.pop("LC_CTYPE", None)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
