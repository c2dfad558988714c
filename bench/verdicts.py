"""How often the verdicts are right on the project's own jobs and series, beside Stormlog's.

The set is of our own making, and its labels were written by a model.
"""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import (
    BUILD,
    JOB_PYTHON,
    JOBS,
    MIB,
    ROOT,
    Command,
    Figure,
    Options,
    Row,
    main,
    measure,
    peer,
)

sys.path.insert(0, str(ROOT / "tests"))
from corpus import CASES, Case, alarms

TREND = BUILD / "tests" / "c" / "test_trend"
STORMLOG = JOBS / "stormlog_leaks.py"
SEED = 20_000  # the tests use another

Answers = dict[str, list[bool]]


def share(answers: Sequence[bool]) -> Figure:
    return Figure.of([100 * sum(answers) / len(answers)])


def row(
    work: str, ours: Sequence[bool], theirs: Answers, least: float | None, most: float | None
) -> Row:
    peers = {f"Stormlog's {name} detector": share(answers) for name, answers in theirs.items()}
    return Row(f"{work} ({len(ours)})", share(ours), "%", at_most=most, at_least=least, peers=peers)


def judged_by_stormlog(groups: list[list[list[float]]]) -> list[Answers]:
    """One answer for each series of each group, from one start of the peer."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([series for group in groups for series in group], file)
        file.flush()
        answers = {
            name: iter(flags)
            for name, flags in measure(peer(STORMLOG, "judge", file.name)).result.items()
        }
    return [
        {name: [next(flags) for _ in group] for name, flags in answers.items()} for group in groups
    ]


def tracked_by_stormlog(case: Case, healthy: bool) -> list[float]:
    command = peer(
        STORMLOG, "track", case.script, *["healthy"] * healthy, env={"OMP_NUM_THREADS": "1"}
    )
    series: list[float] = measure(command.under(*case.prefix)).result
    return series


def verdict(case: Case, healthy: bool) -> bool:
    """Whether a faulty job's fault was found, or a healthy one got a warning."""
    with tempfile.TemporaryDirectory(prefix="fm-bench-") as directory:
        run = case.record(Path(directory), healthy, JOB_PYTHON)
    flagged = bool(alarms(run) if healthy else case.found(run))
    if flagged == healthy:
        print(f"wrong on {case.name}{' (healthy)' * healthy}", file=sys.stderr)
    return flagged


def rows(options: Options) -> Iterator[Row]:
    generated = measure(Command([TREND, "--series", SEED, options.pick(200, quick=20)])).stdout
    ours: list[list[bool]] = [[], []]
    series: list[list[list[float]]] = [[], []]
    for line in generated.splitlines():
        leaks, flagged, *values = map(int, line.split())
        ours[not leaks].append(bool(flagged))
        series[not leaks].append([value / MIB for value in values])

    cases = [case for case in CASES if case.quick or not options.quick]
    leaky = [case for case in cases if case.kind == "leak"]
    theirs: list[Answers] = [{}] * 4
    with ThreadPoolExecutor(3) as pool:
        found, warned = (
            dict(zip(cases, pool.map(verdict, cases, [healthy] * len(cases)), strict=True))
            for healthy in (False, True)
        )
        if options.wants("stormlog"):
            series += [
                list(pool.map(tracked_by_stormlog, leaky, [healthy] * len(leaky)))
                for healthy in (False, True)
            ]
            theirs = judged_by_stormlog(series)

    yield row("Faulty jobs: the fault and its line found", list(found.values()), {}, 95, None)
    yield row("Healthy twins: any warning", list(warned.values()), {}, None, 0)
    yield row("Of those, jobs that leak: found", [found[c] for c in leaky], theirs[2], None, None)
    yield row("Their twins: false alarms", [warned[c] for c in leaky], theirs[3], None, None)
    yield row("Leaking series: found", ours[0], theirs[0], 95, None)
    yield row("Healthy series: false alarms", ours[1], theirs[1], None, 0.99)


if __name__ == "__main__":
    main(rows)
