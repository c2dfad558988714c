"""How soon `floodmark top` shows its first screen, and what it costs while it is left open."""

import contextlib
import fcntl
import os
import pty
import select
import struct
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import BUILD, FLOODMARK, GPUSIM, JOB_PYTHON, Figure, Options, Row, main

COLUMNS, ROWS = 120, 40
# It keeps every band of the chart moving, and ends with its directory.
JOB = """
import os, time
kept = []
while os.path.exists("job.py"):
    kept.append(b"x" * (1 << 20))
    passing = b"x" * (len(kept) % 7 + 1 << 22)
    del kept[: len(kept) // 100 * 100]
    time.sleep(0.05)
"""


def read_until(terminal: int, text: bytes | None, seconds: float) -> bool:
    seen, deadline = b"", time.monotonic() + seconds
    while select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0]:
        seen = seen[-100:] + os.read(terminal, 1 << 16)
        if text and text in seen:
            return True
    return False


@contextlib.contextmanager
def opened(argv: Sequence[object], directory: Path, sign: bytes) -> Iterator[tuple[int, int]]:
    """Gives the process and its terminal once `sign` shows."""
    terminal, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    env = {**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
    words = [str(word) for word in argv]
    with subprocess.Popen(words, stdin=inner, stdout=inner, cwd=directory, env=env) as process:
        os.close(inner)
        try:
            if not read_until(terminal, sign, 60):
                raise RuntimeError(f"{' '.join(words)} never showed {sign!r}")
            yield process.pid, terminal
        finally:
            process.terminate()
    os.close(terminal)


def start_time(argv: Sequence[object], directory: Path, sign: bytes) -> float:
    start = time.perf_counter()
    with opened(argv, directory, sign):
        return 1000 * (time.perf_counter() - start)


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def idle_share(argv: Sequence[object], directory: Path, sign: bytes, seconds: float) -> Figure:
    with opened(argv, directory, sign) as (pid, terminal):
        read_until(terminal, None, 1)
        before = cpu_seconds(pid)
        read_until(terminal, None, seconds)
        return Figure.of([100 * (cpu_seconds(pid) - before) / seconds])


def rows(options: Options) -> Iterator[Row]:
    starts, seconds = options.pick(15, quick=5), options.pick(20, quick=5)
    top = [FLOODMARK, "top"]
    with tempfile.TemporaryDirectory(prefix="fm-bench-") as name:
        directory = Path(name)
        (directory / "job.py").write_text(JOB)
        generate = [str(BUILD / "bench" / "generate_capture"), "hour", "1", "1", "1"]
        subprocess.run(generate, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        run = [str(word) for word in (FLOODMARK, "run", "-q", "--", JOB_PYTHON, "job.py")]
        with subprocess.Popen(run, cwd=directory) as job:
            try:
                while not any(directory.glob("floodmark-runs/*/*.fmk")):
                    time.sleep(0.1)
                time.sleep(1)
                for what, argv, sign in (
                    ("the machine", top, b"Largest"),
                    ("a running job", [*top, "floodmark-runs"], b"Lines"),
                    ("an hour's capture", [*top, "hour"], b"Lines"),
                ):
                    times = Figure.of(start_time(argv, directory, sign) for _ in range(starts))
                    yield Row(f"First screen of {what}", times, "ms", at_most=100)
                    share = idle_share(argv, directory, sign, seconds)
                    yield Row(f"Left open on {what}", share, "% of a core", at_most=1)
            finally:
                job.terminate()
        share = idle_share([GPUSIM, "--gpus", 8, "--", *top], directory, b"gpu7", seconds)
        yield Row("Left open on 8 simulated GPUs", share, "% of a core", at_most=1)


if __name__ == "__main__":
    main(rows)
