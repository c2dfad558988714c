"""Readings for the profilers: of this moment, the highest during a block, and at intervals.

The resident set and PyTorch's reports are sampled in C. Other counters need the interpreter.
"""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from floodmark import _native
from floodmark._adapters import Adapter, Reading

_POLL_PERIOD = 0.005  # seconds: the least between readings that take the GIL from the job
_RESIDENT, _SUPPLIED = -1, -2  # the extension's sources, beside PyTorch's devices


class Sample(NamedTuple):
    """Seconds and bytes. From `allocated` on, these are the adapter's counters."""

    steady: float
    time: float
    cpu_seconds: float
    resident: int
    virtual: int
    machine: int | None
    allocated: int
    reserved: int | None
    peak_allocated: int | None = None
    peak_reserved: int | None = None
    active: int | None = None
    inactive: int | None = None


class _Poller:
    """Calls a function on a thread each period. A call that fails leaves a gap."""

    def __init__(self, poll: Callable[[], None], period: float) -> None:
        self._stopped = threading.Event()
        # Weak, so that the thread ends with an owner that was never stopped.
        arguments = weakref.WeakMethod(poll), min(period, 3e7), time.monotonic()
        self._thread = threading.Thread(None, self._run, "floodmark", arguments, daemon=True)
        self._thread.start()
        _pollers.add(self)

    def _run(
        self, poll: Callable[[], Callable[[], None] | None], period: float, start: float
    ) -> None:
        while not self._stopped.wait(period - (time.monotonic() - start) % period) and poll():
            with suppress(Exception):
                poll()()  # type: ignore[misc]

    def stop(self) -> None:
        self._stopped.set()


_pollers: weakref.WeakSet[_Poller] = weakref.WeakSet()


@atexit.register
def _end_pollers() -> None:
    """A daemon thread that finalisation catches inside a framework's C++ aborts the process."""
    for poller in list(_pollers):
        poller.stop()
        poller._thread.join(1)


os.register_at_fork(after_in_child=_pollers.clear)


class Watch:
    """The highest readings from its opening on."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.allocated = self.reserved = 0
        # First, because it also tells the extension of a cache that was emptied.
        self.before = sampler.read()
        self._native: object = None
        if sampler.source == _SUPPLIED:
            sampler.follow(self)
        else:
            self._native = _native.peak_watch(sampler.source)

    def raise_to(self, allocated: int | None, reserved: int | None) -> None:
        self.allocated = max(self.allocated, allocated or 0)
        self.reserved = max(self.reserved, reserved or 0)

    def read(self) -> tuple[Sample, int, int]:
        """The reading now, and the most that was allocated and reserved."""
        before, after = self.before, self._sampler.read()
        if self._native:
            self.raise_to(*_native.peak_high(self._native))
        self.raise_to(before.allocated, before.reserved)
        self.raise_to(after.allocated, after.reserved)
        # An allocator's own mark that has moved, even after a reset, was reached meanwhile.
        if after.peak_allocated != before.peak_allocated:
            self.raise_to(after.peak_allocated, None)
        if after.peak_reserved != before.peak_reserved:
            self.raise_to(None, after.peak_reserved)
        return after, self.allocated, self.reserved

    def close(self) -> None:
        self._native = None
        self._sampler.drop(self)


class Sampler:
    """An adapter's device. If only Python can read it, one thread does so for all its watches."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.source = _RESIDENT if adapter.on_host else _SUPPLIED
        if adapter.listen():
            self.source = adapter.device_id
        self.forget()

    def forget(self) -> None:
        """Call it in a forked child."""
        self._lock = threading.RLock()
        self._watches: set[Watch] = set()
        self._poller: _Poller | None = None

    def read(self) -> Sample:
        resident, virtual = _native.host_sizes()
        now = Reading(resident) if self.adapter.on_host else self.adapter.read()
        if now.allocated is None:
            raise RuntimeError(f"{self.adapter.device} does not say how much is allocated")
        clocks = time.monotonic(), time.time(), time.process_time()
        return Sample(*clocks, resident, virtual, None, now.allocated, *_counters(now))

    def follow(self, watch: Watch) -> None:
        with self._lock:
            self._watches.add(watch)
            with suppress(RuntimeError):  # out of threads: the allocator's marks will have to do
                self._poller = self._poller or _Poller(self._look, _POLL_PERIOD)

    def drop(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)
            if self._poller and not self._watches:
                self._poller.stop()
                self._poller = None

    def _look(self) -> None:
        watches = list(self._watches)  # first: what came before a watch is not its own
        if watches:
            allocated, reserved = self.adapter.read()[:2]
            for watch in watches:
                watch.raise_to(allocated, reserved)


def _counters(now: Reading) -> tuple[int | None, int | None, int | None, int | None, int | None]:
    return now.reserved, now.peak_allocated, now.peak_reserved, now.active, now.inactive


class Monitor:
    """A sample at once and then each interval, of which it keeps the last `limit`.

    On a PyTorch device C takes them all, and Python, whenever it gets to run in time, supplies a
    fuller one in its place.
    """

    def __init__(self, sampler: Sampler, interval: float, limit: int | None) -> None:
        self._adapter = sampler.adapter
        self._native = _native.sampler_open(sampler.source, interval, limit or -1)
        self._poller: _Poller | None = None
        if sampler.source != _RESIDENT:
            self._poll()
            least = _POLL_PERIOD if sampler.source == _SUPPLIED else 2 * _POLL_PERIOD
            self._poller = _Poller(self._poll, interval * math.ceil(min(least / interval, 1e9)))

    def _poll(self) -> None:
        now = self._adapter.read()
        _native.sampler_supply(self._native, now.allocated, *_counters(now))

    def take(self) -> tuple[list[Sample], int]:
        """The samples since the last call, and the most that was allocated meanwhile."""
        rows = [Sample(*row) for row in _native.sampler_take(self._native)]
        return rows, _native.sampler_read(self._native)[2] or 0

    def stop(self) -> tuple[list[Sample], int]:
        """Returns what is left to take."""
        if self._poller:
            self._poller.stop()
        rest = self.take()
        _native.sampler_close(self._native)
        return rest
