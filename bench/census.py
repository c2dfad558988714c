"""How long a census holds a job up, and what a phase costs it."""

from collections.abc import Iterator

from harness import (
    JOB_PYTHON,
    JOBS,
    PACKAGE_ENV,
    Command,
    Figure,
    Options,
    Row,
    main,
    measure,
    recorded,
)


def rows(options: Options) -> Iterator[Row]:
    objects = options.pick(10_000_000, quick=1_000_000)
    job = recorded(Command([JOB_PYTHON, JOBS / "large_heap.py", objects, 3]))
    pause = Figure.of(1000 * measure(job).result["pause"] for _ in range(options.pick(3, quick=1)))
    yield Row(f"Longest census with {objects:,} objects, CPU time", pause, "ms", at_most=50)

    bare = Command([JOB_PYTHON, JOBS / "phases.py"], PACKAGE_ENV)
    for name, command in ("alone", bare), ("under `floodmark run`", recorded(bare)):
        cost = Figure.of(1e9 * measure(command).result["seconds"] for _ in range(3))
        yield Row(f"`floodmark.phase` {name}", cost, "ns")


if __name__ == "__main__":
    main(rows)
