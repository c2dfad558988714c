"""Measures commands beside each other, and holds the figures against their bars.

A benchmark is a script in this directory that hands `main` a generator of rows:

    def rows(options: Options) -> Iterator[Row]:
        bare = Command([JOB_PYTHON, JOBS / "objects.py"])
        runs = compare(bare, recorded(bare), options.pick(9, quick=3))
        yield Row("Pure Python", ratio(runs), "x", at_most=1.05)

    if __name__ == "__main__":
        main(rows)

This directory leads each script's path, so name none after a module (html.py, profile.py).
"""

import argparse
import contextlib
import ctypes
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar

ROOT = Path(__file__).resolve().parent.parent
JOBS = ROOT / "bench" / "jobs"
BUILD = Path(os.environ.get("FLOODMARK_BUILD", ROOT / "build" / "dev")).resolve()
FLOODMARK = BUILD / "bin" / "floodmark"
GPUSIM = ROOT / "tools" / "gpusim"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "floodmark"
JOB_PYTHON = CACHE / "job" / "bin" / "python"
PEERS = CACHE / "peers"
PEER_PYTHON = PEERS / "bin" / "python"
PACKAGE_ENV = {"PYTHONPATH": str(ROOT / "python")}
MIB = 1 << 20

PR_SET_CHILD_SUBREAPER = 36
MEMORY_INTERVAL = 0.02  # seconds

T = TypeVar("T")


@dataclass(frozen=True)
class Command:
    """`env` is added to the environment. Without `cwd`, each run gets an empty directory."""

    argv: Sequence[object]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    status: int = 0

    def under(self, *prefix: object) -> "Command":
        return Command([*prefix, *self.argv], self.env, self.cwd, self.status)


def recorded(command: Command, *flags: str) -> Command:
    return command.under(FLOODMARK, "run", *flags, "--")


def has_peer(name: str) -> bool:
    return any(PEERS.glob(f"lib/*/site-packages/{name}-*.dist-info"))


def peer(*arguments: object, env: Mapping[str, str] | None = None) -> Command:
    """The peers' Python, which also sees the job environment's packages, such as PyTorch."""
    packages = (CACHE / "job").glob("lib/*/site-packages")
    path = {"PYTHONPATH": os.pathsep.join(map(str, packages))}
    return Command([PEER_PYTHON, *arguments], {**path, **(env or {})})


@dataclass(frozen=True)
class Usage:
    """What a command and all its descendants took."""

    cpu: float  # seconds, user and system
    wall: float  # seconds
    peak: int | None  # bytes: the highest sum of PSS seen, or None if there was no look
    stdout: str

    @property
    def result(self) -> Any:
        """The JSON that a job which times itself printed as its last line."""
        return json.loads(self.stdout.splitlines()[-1])


def process_tree(pid: int) -> Iterator[int]:
    yield pid
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                for child in (task / "children").read_text().split():
                    yield from process_tree(int(child))


def memory_field(pid: int | str, file: str, name: str) -> int:
    """Bytes from a line such as `Pss: 12 kB` under /proc. A process that has ended has none."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
            if line.startswith(f"{name}:"):
                return int(line.split()[1]) * 1024
    return 0


def _watch_memory(pid: int, ended: threading.Event) -> int | None:
    peak = 0
    while not ended.wait(MEMORY_INTERVAL):
        peak = max(peak, sum(memory_field(p, "smaps_rollup", "Pss") for p in process_tree(pid)))
    return peak or None


def _reap(leader: int) -> tuple[int, float]:
    """Waits for a process group, orphans included. Returns its leader's status and its CPU time."""
    status, cpu = 0, 0.0
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, raw, usage = os.wait4(-leader, 0)
            cpu += usage.ru_utime + usage.ru_stime
            if pid == leader:
                status = os.waitstatus_to_exitcode(raw)
    return status, cpu


_running: set[int] = set()


def measure(command: Command, *, memory: bool = False, core: int | None = None) -> Usage:
    """Runs a command to its end. Watching memory slows it a little, so time it in another run."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    argv = [str(part) for part in command.argv]
    with contextlib.ExitStack() as stack:
        out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        cwd = command.cwd or stack.enter_context(tempfile.TemporaryDirectory(prefix="fm-bench-"))
        if core is not None:  # this thread's alone, and the child inherits it
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, {core})
        start = time.perf_counter()
        process = subprocess.Popen(
            argv,
            env={**os.environ, "PYTHONHASHSEED": "0", **command.env},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        _running.add(process.pid)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        ended = threading.Event()
        stack.callback(ended.set)
        peak = pool.submit(_watch_memory, process.pid, ended) if memory else None
        process.returncode, cpu = _reap(process.pid)
        wall = time.perf_counter() - start
        _running.discard(process.pid)
        ended.set()
        out.seek(0)
        err.seek(0)
        if process.returncode != command.status:
            said = err.read()[-2000:].decode(errors="replace")
            raise RuntimeError(f"{' '.join(argv)} ended with {process.returncode}:\n{said}")
        return Usage(
            cpu, wall, peak.result() if peak else None, out.read().decode(errors="replace")
        )


Pairs = list[tuple[Usage, Usage]]


def compare(
    base: Command, other: Command, pairs: int, *, together: bool = True, memory: bool = False
) -> Pairs:
    """Measures pairs of runs, each as (base, other), alternating which side starts first.

    With `together`, a pair's sides run at once on one core, so that whatever else the machine does
    slows both alike. Turn it off for wall time, for runs under 0.1 s and for parallel work.
    """
    cores = sorted(os.sched_getaffinity(0))
    runs = []
    for number in range(pairs):
        step = -1 if number % 2 else 1
        core = cores[number // 2 % len(cores)] if together else None
        with ThreadPoolExecutor(2 if together else 1) as pool:
            started = [
                pool.submit(measure, side, memory=memory, core=core)
                for side in (base, other)[::step]
            ]
            first, second = (run.result() for run in started[::step])
        runs.append((first, second))
    return runs


@dataclass(frozen=True)
class Figure:
    """A median, and the quartiles around it."""

    value: float
    low: float
    high: float
    count: int

    @staticmethod
    def of(values: Iterable[float]) -> "Figure":
        data = list(values)
        if len(data) == 1:
            return Figure(data[0], data[0], data[0], 1)
        low, median, high = statistics.quantiles(data, n=4, method="inclusive")
        return Figure(median, low, high, len(data))


def ratio(runs: Pairs, of: Callable[[Usage], float] = lambda usage: usage.cpu) -> Figure:
    """Other over base."""
    return Figure.of(of(other) / of(base) for base, other in runs)


def difference(runs: Pairs, of: Callable[[Usage], float]) -> Figure:
    """Other less base."""
    return Figure.of(of(other) - of(base) for base, other in runs)


@dataclass(frozen=True)
class Row:
    """A figure with its bar, if it has one. Peers' figures are in the same unit."""

    work: str
    figure: Figure
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    peers: Mapping[str, Figure] = field(default_factory=dict)
    note: str = ""

    @property
    def missed(self) -> bool:
        value = self.figure.value
        too_high = self.at_most is not None and not value <= self.at_most
        return too_high or (self.at_least is not None and not value >= self.at_least)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{4 if 1 <= value < 2 else 3}g}"


def _amount(value: float, unit: str) -> str:
    return _number(value) + (unit if unit in ("x", "") or unit[0] == "%" else f" {unit}")


def _cells(row: Row) -> list[str]:
    figure = row.figure
    bounds = (("at most", row.at_most), ("at least", row.at_least))
    bar = ", ".join(f"{word} {_amount(b, row.unit)}" for word, b in bounds if b is not None)
    spread = f"{_number(figure.low)} to {_number(figure.high)} (n={figure.count})"
    peers = [f"{name} {_amount(its.value, row.unit)}" for name, its in row.peers.items()]
    return [
        row.work,
        _amount(figure.value, row.unit),
        spread if figure.count > 1 else "",
        bar,
        bar and ("MISS" if row.missed else "pass"),
        "; ".join(filter(None, [*peers, row.note])),
    ]


def table(rows: Iterable[Row], *, markdown: bool = False) -> str:
    lines = [["Work", "Floodmark", "Quartiles", "Bar", "Result", "Beside it"], *map(_cells, rows)]
    if markdown:
        head, *body = ("| " + " | ".join(line) + " |" for line in lines)
        return "\n".join([head, "|---" * len(lines[0]) + "|", *body])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def load_rows(path: Path) -> list[Row]:
    """Reads what `--json` wrote."""
    rows = []
    for saved in json.loads(path.read_text()):
        del saved["missed"]
        saved["figure"] = Figure(**saved["figure"])
        saved["peers"] = {name: Figure(**figure) for name, figure in saved["peers"].items()}
        rows.append(Row(**saved))
    return rows


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="fewer and shorter runs")
    parser.add_argument("--no-peers", action="store_true", help="skip peers that no bar needs")
    parser.add_argument("--markdown", action="store_true", help="print the table in Markdown")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows to FILE")
    return parser


def present(rows: Sequence[Row], arguments: argparse.Namespace) -> bool:
    """Prints and saves the rows. Returns whether every bar holds."""
    print(table(rows, markdown=arguments.markdown))
    if arguments.json:
        saved = [{**asdict(row), "missed": row.missed} for row in rows]
        arguments.json.write_text(json.dumps(saved, indent=1) + "\n")
    return not any(row.missed for row in rows)


@dataclass(frozen=True)
class Options:
    quick: bool
    peers: bool

    def pick(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def wants(self, name: str) -> bool:
        """Whether to measure a peer. One that is not installed is skipped aloud."""
        if self.peers and not has_peer(name):
            print(f"{name} is not installed in {PEERS}: skipped", file=sys.stderr)
        return self.peers and has_peer(name)


def _interrupt(number: int, _frame: object) -> NoReturn:
    # Each command has a session of its own, so the terminal's signals do not reach it.
    for group in list(_running):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    sys.exit(128 + number)


def main(rows: Callable[[Options], Iterable[Row]]) -> NoReturn:
    """Runs one benchmark. Exits with 1 if it misses a bar."""
    arguments = argument_parser(sys.modules["__main__"].__doc__).parse_args()
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    measured = list(rows(Options(arguments.quick, not arguments.no_peers)))
    sys.exit(0 if present(measured, arguments) else 1)
