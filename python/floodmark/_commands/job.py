"""Watching another process: the C recorder reads it, and a tracker takes those readings."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from typing import NamedTuple

from floodmark import _native
from floodmark._adapters import Adapter, Reading
from floodmark._commands.common import (
    INPUT,
    UNEXPECTED,
    USAGE,
    Failure,
    failing_as,
    guarded,
    undo_python_startup,
)

HOST, ANY = -1, -2  # devices, as in api/watch.h

# Allocated, reserved, used, and used by everyone.
Levels = tuple[int | None, int | None, int | None, int | None]
# Kind, severity, message, advice, and the points that it takes off a score.
Finding = tuple[str, str, str, str | None, int]


class View(NamedTuple):
    """fm_watch_view. `findings` are given after an OOM and at the end."""

    pid: int
    last: bool
    alive: bool
    device: int
    product: str | None
    whole_device: bool
    limit: int | None
    now: Levels
    peak: Levels
    stranded: int | None
    ooms: int
    findings: list[Finding] | None


class Ending(NamedTuple):
    code: int | None
    signal: int | None
    problem: str | None

    def status(self) -> int:
        """The job's exit code. If a signal ended the job, it ends this process too."""
        if self.signal:
            return _native.die_of(self.signal)
        return UNEXPECTED if self.code is None else self.code


def check_gpu(index: int) -> int:
    """Says why there is no such GPU, and returns an exit code; or returns 0."""

    def look() -> int:
        with failing_as(USAGE, RuntimeError, ValueError):
            _native.sampler_open_vram(index, os.getpid(), False, 0)
        return 0

    # In a child, because a driver that was started here would be unusable in the forked recorder.
    inherited = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (child := os.fork()):
        os._exit(guarded(look))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGCHLD, inherited)
    return code if code >= 0 else UNEXPECTED


def run(
    command: list[str],
    device: int,
    children: bool,
    interval: float,
    sink: Callable[..., None] | bytes,
) -> Ending:
    """`sink` is served in a forked process. Afterwards only stderr is open here."""
    undo_python_startup()
    words = list(map(os.fsencode, command))
    return Ending(*_native.watch(words, 0, device, children, interval, 0, sink))


def follow(
    pid: int, device: int, interval: float, duration: float, see: Callable[..., None]
) -> None:
    """Until the process ends, the duration (unless it is 0) has passed, or Ctrl+C or SIGTERM."""
    with failing_as(INPUT, RuntimeError):
        problem = Ending(*_native.watch([], pid, device, True, interval, duration, see)).problem
    if problem:
        raise Failure(UNEXPECTED, problem)


class JobAdapter(Adapter):
    """The latest view of a job. With `outside`, the charged size stands for the allocator's."""

    def __init__(self, view: View, collector: str | None, outside: bool, probed: bool) -> None:
        on_gpu = view.device != HOST
        amd = (view.product or "").startswith(("AMD", "Radeon", "Instinct"))
        self.backend = "cpu" if not on_gpu else "rocm" if amd else "cuda"
        self.collector = collector or f"stormlog.{self.backend}_tracker"
        self.outside = outside or not on_gpu
        gpu_source = "job_allocator" if probed else "driver_process_memory"
        self.sampling_source = gpu_source if on_gpu else "process_tree_rss"
        self.device = f"cuda:{view.device}" if on_gpu else "cpu"
        self.device_id, self.pid = view.device, view.pid
        self.view = self._living = view
        self.findings: list[Finding] = []
        self._begun = False
        # A series leaves out unknown readings, so zeros from before them would be all its mean.
        self._series = collector is not None

    def update(self, view: View) -> None:
        self.view = view
        if view.alive:  # what a job holds once it has gone is no reading of it
            self._living = view
        if view.findings is not None:
            self.findings = view.findings

    def read(self) -> Reading:
        allocated, reserved, used, everyone = self._living.now
        peak, peak_reserved, peak_used, _ = self.view.peak
        if self.outside:
            allocated, reserved, peak, peak_reserved = used, used, peak_used, peak_used
        elif used == 0 and allocated is None and not self._series:
            allocated = reserved = 0
        elif used is not None:  # the driver is asked less often than the allocator
            used = max(used, reserved or 0)
        limit = self.view.limit
        free = None if limit is None or everyone is None else max(limit - everyone, 0)
        # A tracker counts a peak once it has moved, and all of the job's belong to the session.
        peak, self._begun = (peak or 0) if self._begun else 0, True
        return Reading(allocated, reserved, None, None, used, free, limit, peak, peak_reserved)
