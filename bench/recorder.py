"""What the recorder and its supervisor take while they follow 8 processes at 20 Hz."""

import re
from collections.abc import Iterator

from harness import (
    JOB_PYTHON,
    JOBS,
    Command,
    Figure,
    Options,
    Row,
    Usage,
    main,
    measure,
    recorded,
)

# Runs the job, then prints the peak sizes of Floodmark's two processes and the job's CPU time.
WITNESS = """
"$@" || exit
for pid in $PPID $(< /proc/$PPID/task/$PPID/children); do
    [[ $pid == $$ ]] || grep VmHWM /proc/$pid/status || exit
done
times
"""


def percent_of_core(usage: Usage) -> float:
    job = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", usage.stdout))
    return 100 * (usage.cpu - job) / usage.wall


def resident_mib(usage: Usage) -> float:
    supervisor, recorder = map(int, re.findall(r"VmHWM:\s*(\d+) kB", usage.stdout))
    return (supervisor + recorder) / 1024


def follow(script: str, seconds: int, count: int) -> list[Usage]:
    job = Command([JOB_PYTHON, JOBS / script, seconds], env={"LC_ALL": "C.UTF-8"})
    return [measure(recorded(job.under("bash", "-c", WITNESS, "bash"))) for _ in range(count)]


def rows(options: Options) -> Iterator[Row]:
    work = "Recorder at 20 Hz with 8 processes"
    runs = follow("workers.py", 20, options.pick(3, quick=1))
    share = Figure.of(map(percent_of_core, runs))
    yield Row(f"{work} of NumPy, over 20 s", share, "% of a core", at_most=1)
    for seconds, count in options.pick([(20, 3), (60, 3), (300, 1)], quick=[(20, 1)]):
        runs = follow("loader.py", seconds, count)
        share = Figure.of(map(percent_of_core, runs))
        yield Row(f"{work} of a DataLoader, over {seconds} s", share, "% of a core", at_most=1)
    yield Row(f"{work}: memory", Figure.of(map(resident_mib, runs)), "MiB", at_most=20)


if __name__ == "__main__":
    main(rows)
