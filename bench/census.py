"""How long a census holds a job up, and what a phase costs it."""

from collections.abc import Iterator

from harness import JOB_PYTHON, JOBS, PACKAGE_ENV, Command, Options, Row, main, measure, recorded


def rows(options: Options) -> Iterator[Row]:
    objects = options.pick(10_000_000, quick=1_000_000)
    job = recorded(Command([JOB_PYTHON, JOBS / "large_heap.py", objects, 3]))
    pause = 1000 * measure(job).result["pause"]
    yield Row(f"Longest census with {objects:,} objects, CPU time", pause, "ms", at_most=50)

    bare = Command([JOB_PYTHON, JOBS / "phases.py"], PACKAGE_ENV)
    for name, command in ("alone", bare), ("under `floodmark run`", recorded(bare)):
        yield Row(f"`floodmark.phase` {name}", 1e9 * measure(command).result["seconds"], "ns")


if __name__ == "__main__":
    main(rows)
