"""The trackers of the Python API, beside Stormlog's."""

from collections.abc import Iterator

from harness import (
    JOB_PYTHON,
    JOBS,
    PACKAGE_ENV,
    Command,
    Figure,
    Options,
    Pairs,
    Row,
    compare,
    has_peer,
    main,
    peer,
)


def beside(work: str, amount: float, pairs: int) -> Pairs:
    """Pairs of (ours, Stormlog's)."""
    job = [JOBS / "tracker.py", work, amount]
    return compare(Command([JOB_PYTHON, *job], PACKAGE_ENV), peer(*job), pairs, together=False)


def side(runs: Pairs, which: int) -> Figure:
    return Figure.of(pair[which].result["value"] for pair in runs)


def saving(work: str, runs: Pairs, bar: float | None, scale: float, unit: str) -> Row:
    times = Figure.of(theirs.result["value"] / ours.result["value"] for ours, theirs in runs)
    ours, theirs = (side(runs, which).value * scale for which in (0, 1))
    return Row(work, times, "x", at_least=bar, note=f"{ours:.1f} against {theirs:.1f} {unit}")


def rows(options: Options) -> Iterator[Row]:
    if not has_peer("stormlog"):
        raise SystemExit("Stormlog is not installed: run tools/setup peers")
    pairs, seconds = options.pick(5, quick=1), options.pick(5, quick=2)

    runs = beside("startup", 0, pairs)
    yield saving("Import and create a CPU tracker: less CPU", runs, 20, 1e3, "ms")
    loaded = [Figure.of(len(pair[which].result["frameworks"]) for pair in runs) for which in (0, 1)]
    yield Row("Frameworks that it loads", loaded[0], "", at_most=0, peers={"Stormlog": loaded[1]})

    runs = beside("rate", seconds, pairs)
    work = "Rate at 1 ms while a C call holds the GIL"
    yield Row(work, side(runs, 0), "Hz", at_least=950, peers={"Stormlog": side(runs, 1)})

    # An idle core's wakings vary most from run to run.
    runs = beside("sample", seconds, 3 * pairs)
    yield saving("A sample at 100 Hz, with the sink: less CPU", runs, 8, 1e6, "µs")
    yield saving("The same, beside a busy job", beside("busy_sample", seconds, pairs), 8, 1e6, "µs")
    yield saving("Phase enter and exit: less CPU", beside("phase", 20000, pairs), 10, 1e6, "µs")
    yield saving("The same, with work around it", beside("spaced", 4000, pairs), 10, 1e6, "µs")


if __name__ == "__main__":
    main(rows)
