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


def rows(options: Options) -> Iterator[Row]:
    job = Command([JOB_PYTHON, JOBS / "loader.py", 18], env={"LC_ALL": "C.UTF-8"})
    command = recorded(job.under("bash", "-c", WITNESS, "bash"))
    runs = [measure(command) for _ in range(options.pick(3, quick=1))]
    work = "Recorder at 20 Hz, 8 processes, 20 s"
    yield Row(f"{work}: CPU", Figure.of(map(percent_of_core, runs)), "% of a core", at_most=1)
    yield Row(f"{work}: memory", Figure.of(map(resident_mib, runs)), "MiB", at_most=20)


if __name__ == "__main__":
    main(rows)
