"""What `floodmark run` adds to the start of a job, and of each of its processes."""

from collections.abc import Iterator

from harness import JOB_PYTHON, Command, Options, Row, compare, difference, main, recorded

STARTS = 40


def rows(options: Options) -> Iterator[Row]:
    pairs = options.pick(11, quick=3)
    for kind, program in (("C", ["/bin/true"]), ("Python", [JOB_PYTHON, "-c", "pass"])):
        loop = f'for _ in $(seq {STARTS}); do "$@" || exit; done'
        bare = Command(["sh", "-c", loop, "sh", *program])
        runs = compare(bare, recorded(bare), pairs)
        added = difference(runs, lambda usage: 1000 * usage.cpu / STARTS)
        yield Row(f"Added to the start of each {kind} process", added, "ms", at_most=5)

    bare = Command(["/bin/true"])
    runs = compare(bare, recorded(bare), 3 * pairs, together=False)
    added = difference(runs, lambda usage: 1000 * usage.wall)
    yield Row("Wall time of `floodmark run -- true`, summary included", added, "ms")


if __name__ == "__main__":
    main(rows)
