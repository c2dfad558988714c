"""Long, wide and crowded jobs, at the usual size and at ten times it: disk, memory and `report`.

Long and wide jobs are generated on a simulated clock; crowded ones are run. `--quick` leaves out
the tenfold sizes, which take minutes and have bars only where a cost must not grow.
"""

import contextlib
import csv
import itertools
import json
import math
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import (
    BUILD,
    FLOODMARK,
    JOB_PYTHON,
    MIB,
    Command,
    Figure,
    Options,
    Row,
    main,
    measure,
    recorded,
)
from recorder import WITNESS, resident_mib

GIB = 1024 * MIB


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fm-scale-") as directory:
        yield Path(directory)


def generate(directory: Path, hours: float, *shape: int) -> Figure:
    """Returns by how many MiB the writer's heap grew over the last nine tenths of the run."""
    command = Command([BUILD / "bench" / "generate_capture", directory, hours, *shape])
    early, late = measure(command).stdout.split()
    return Figure.of([(int(late) - int(early)) / 1024])


def size(directory: Path) -> Figure:
    return Figure.of([sum(path.stat().st_size for path in directory.rglob("*.fmk")) / MIB])


def holds(work: str, truth: bool) -> Row:
    return Row(work, Figure.of([truth]), "", at_least=1)


def reading(
    work: str, directory: Path, seconds: float | None = None, mib: int | None = None
) -> Iterator[Row]:
    with tempfile.NamedTemporaryFile("r") as peak:
        command = Command(["time", "-o", peak.name, "-f", "%M", FLOODMARK, "report", directory])
        runs = [measure(command) for _ in range(3)]
        resident = Figure.of([int(peak.read()) / 1024])
    yield Row(f"{work}: report", Figure.of(run.wall for run in runs), "s", at_most=seconds)
    yield Row(f"{work}: report's CPU time", Figure.of(run.cpu for run in runs), "s")
    yield Row(f"{work}: report's memory", resident, "MiB", at_most=mib)


def report(directory: Path) -> Any:
    return json.loads(subprocess.check_output([FLOODMARK, "report", "--json", directory]))


def card(result: Any) -> Any:
    return next(space for space in result["spaces"] if space["name"].startswith("gpu"))


def widest_gap(directory: Path, seconds: float) -> float:
    """The longest stretch without a point, up to the oldest segment's end, in % of the run."""
    oldest = min(directory.rglob("*.fmk"))
    export = Command([FLOODMARK, "export", "-f", "csv", "--space", "gpu0", oldest])
    points = csv.DictReader(measure(export).stdout.splitlines())
    times = [0, *(float(p["time_seconds"]) for p in points if p["allocated_bytes"])]
    return 100 * max(late - early for early, late in itertools.pairwise(times)) / seconds


def long_job(days: int) -> Iterator[Row]:
    work = f"{24 * days} hours" if days == 1 else f"{days} days"
    with scratch() as runs:
        growth = generate(runs, 24 * days, 1, 1)
        budget = 256 if days > 1 else 64
        note = "a tick a minute before the last five days" if days > 30 else ""
        yield Row(f"{work} at 20 Hz: on disk", size(runs), "MiB", at_most=budget, note=note)
        yield Row(f"{work}: growth of the writer's heap", growth, "MiB", at_most=1)
        yield from reading(work, runs, seconds=1 if days == 1 else None)
        space = card(report(runs))
        top = space["at_peak"][0]
        found = (space["allocated_peak_bytes"], top["line"], top["bytes"])
        yield holds(f"{work}: keeps the early peak and its line", found == (55 * GIB, 62, 9 * GIB))
        if days >= 10:
            gap = Figure.of([widest_gap(runs, 86400 * days)])
            yield Row(f"{work}: coarsest step of the timeline", gap, "% of the run", at_most=1)


def wide_job(nodes: int, distinct: int) -> Iterator[Row]:
    work = f"{8 * nodes:,} ranks for an hour"
    with scratch() as runs:
        generate(runs, 1, nodes, 8, distinct)
        yield from reading(work, runs, *((10, 1024) if nodes <= 128 else ()))
        # Its JSON would be most of a gigabyte.
        text = measure(Command([FLOODMARK, "report", runs])).stdout
        yield holds(
            f"{work}: names the planted rank", f"first to rise  Rank {8 * nodes - 3}:" in text
        )


def crowded_job(work: str, job: Command, runs: Path) -> Iterator[Row]:
    with tempfile.NamedTemporaryFile("r") as peaks:
        timed = job.under("time", "-a", "-o", peaks.name, "-f", "%M")
        measure(timed)
        witnessed = timed.under("bash", "-c", WITNESS, "bash")
        usage = measure(recorded(witnessed, "-o", str(runs)))
        bare, probed = map(int, peaks.read().split())
    added = Figure.of([(probed - bare) / 1024])
    yield Row(f"{work}: memory added to the job", added, "MiB", at_most=400)
    yield Row(f"{work}: recorder's memory", Figure.of([resident_mib(usage)]), "MiB", at_most=320)
    yield Row(f"{work}: on disk", size(runs), "MiB", at_most=256)
    yield from reading(work, runs)


def many_stacks(count: int) -> Iterator[Row]:
    work, lines = f"{count:,} stacks", math.ceil(math.sqrt(count))
    with scratch() as directory:
        script, runs = directory / "job.py", directory / "runs"
        leaves, calls = "    bytes(70_000)\n" * lines, "leaves()\n" * lines
        script.write_text(f"def leaves():\n{leaves}{calls}kept = b'x' * (900 << 20)\n")
        yield from crowded_job(work, Command([JOB_PYTHON, script]), runs)
        result = report(runs)
    stated = any("too many distinct stacks" in text for text in result["warnings"])
    top = result["spaces"][0]["at_peak"][0]
    right = top["file"] == "<other>" if stated else top["line"] == 2 * lines + 2
    outcome = "states the overflow" if stated else "names the last stack's line"
    yield holds(f"{work}: {outcome}", right and top["bytes"] // MIB == 900)


def many_blocks(count: int) -> Iterator[Row]:
    work = f"{count:,} live GPU blocks"
    with scratch() as runs:
        job = Command([BUILD / "tests" / "programs" / "many_tensors", count])
        yield from crowded_job(work, job, runs)
        result = report(runs)
    stated = any("too many live blocks" in text for text in result["warnings"])
    space = card(result)
    whole = space["at_peak"][0]["bytes"] == 512 * count
    outcome = "states the overflow" if stated else "charges every one"
    yield holds(
        f"{work}: {outcome}", whole != stated and space["allocated_peak_bytes"] == 512 * count
    )


def rows(options: Options) -> Iterator[Row]:
    for factor in options.pick([1, 10], quick=[1]):
        yield from long_job(factor)
        yield from long_job(30 * factor)
        yield from wide_job(128 * factor, distinct=64 if factor == 1 and not options.quick else 1)
        yield from many_stacks(100_000 * factor)
        yield from many_blocks(10_000_000 * factor)


if __name__ == "__main__":
    main(rows)
