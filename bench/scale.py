"""Long and wide jobs, generated on a simulated clock: size on disk, and the cost of `report`."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, FLOODMARK, MIB, Command, Figure, Options, Row, main, measure


def generate(directory: Path, hours: float, nodes: int, ranks: int) -> float:
    """Returns by how many MiB the writer's heap grew over the last nine tenths of the run."""
    command = [BUILD / "bench" / "generate_capture", directory, hours, nodes, ranks]
    early, late = subprocess.check_output([str(part) for part in command]).split()
    return (int(late) - int(early)) / 1024


def size(directory: Path) -> Figure:
    return Figure.of([sum(path.stat().st_size for path in directory.rglob("*.fmk")) / MIB])


def reading(work: str, directory: Path, seconds: float | None, mib: int | None) -> Iterator[Row]:
    command = Command([FLOODMARK, "report", directory])
    elapsed = Figure.of(measure(command).wall for _ in range(3))
    yield Row(f"{work}: report", elapsed, "s", at_most=seconds)
    peak = subprocess.run(
        ["time", "-f", "%M", FLOODMARK, "report", directory], capture_output=True, check=True
    ).stderr
    yield Row(f"{work}: report's memory", Figure.of([int(peak) / 1024]), "MiB", at_most=mib)


def report(directory: Path) -> dict[str, list[dict[str, object]]]:
    result: dict[str, list[dict[str, object]]] = json.loads(
        subprocess.check_output([FLOODMARK, "report", "--json", directory])
    )
    return result


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        day, month, wide = (Path(scratch, name) for name in ("day", "month", "wide"))
        generate(day, 24, 1, 1)
        yield Row("24 hours at 20 Hz: on disk", size(day), "MiB", at_most=64)
        yield from reading("24 hours", day, 1, None)

        days = options.pick(30, quick=10)
        growth = generate(month, 24 * days, 1, 1)
        yield Row(f"{days} days: on disk", size(month), "MiB", at_most=256)
        yield Row(
            f"{days} days: growth of the writer's heap", Figure.of([growth]), "MiB", at_most=1
        )
        yield from reading(f"{days} days", month, None, None)

        nodes = options.pick(128, quick=13)
        work = f"{8 * nodes:,} ranks for an hour"
        generate(wide, 1, nodes, 8)
        yield from reading(work, wide, 10, 1024)
        named = [f["rank"] for f in report(wide)["findings"] if f["kind"] == "first_rank"]
        found = Figure.of([named == [8 * nodes - 3]])
        yield Row(f"{work}: names the planted rank", found, "", at_least=1)


if __name__ == "__main__":
    main(rows)
