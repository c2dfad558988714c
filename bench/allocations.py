"""What `floodmark run` costs jobs that do little but allocate."""

from collections.abc import Iterator

import tracers
from harness import BUILD, JOB_PYTHON, JOBS, Command, Options, Row, compare, main, ratio, recorded


def rows(options: Options) -> Iterator[Row]:
    pairs = options.pick(11, quick=3)
    job = [JOBS / "objects.py", 60]
    bare = Command([JOB_PYTHON, *job])
    slowdown = ratio(compare(bare, recorded(bare), pairs))
    peers = tracers.slowdowns(options, *job)
    yield Row("Allocation-heavy pure Python", slowdown, "x", at_most=1.05, peers=peers)

    # One core gives the steadier figure, but only several show threads contending.
    bare = Command([BUILD / "bench" / "malloc_threads", 8_000_000])
    for cores, together in (("one core", True), ("all cores", False)):
        slowdown = ratio(compare(bare, recorded(bare), pairs, together=together))
        yield Row(f"Malloc-heavy C, 4 threads on {cores}", slowdown, "x", at_most=1.15)


if __name__ == "__main__":
    main(rows)
