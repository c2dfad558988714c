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
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from floodmark import _native
from floodmark._adapters import Adapter, Reading

# Seconds between readings while a block is open and its peak can only be sampled.
_NATIVE_PERIOD = 0.001
_POLL_PERIOD = 0.005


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


class Watch:
    """The highest readings from its opening on."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self.allocated = self.reserved = 0
        self.before = sampler.read()

    def raise_to(self, allocated: int | None, reserved: int | None) -> None:
        self.allocated = max(self.allocated, allocated or 0)
        self.reserved = max(self.reserved, reserved or 0)

    def read(self) -> tuple[Sample, int, int]:
        """The reading now, and the most that was allocated and reserved."""
        before, after = self.before, self._sampler.read()
        self._catch_up()
        self.raise_to(before.allocated, before.reserved)
        self.raise_to(after.allocated, after.reserved)
        # An allocator's own mark that has moved, even after a reset, was reached meanwhile.
        if after.peak_allocated != before.peak_allocated:
            self.raise_to(after.peak_allocated, None)
        if after.peak_reserved != before.peak_reserved:
            self.raise_to(None, after.peak_reserved)
        return after, self.allocated, self.reserved

    def close(self) -> None:
        """It may not be read afterwards."""

    def _catch_up(self) -> None:
        pass


class _ReportedWatch(Watch):
    """Exact: PyTorch's allocator reports every change."""

    def __init__(self, sampler: Sampler, device: int) -> None:
        super().__init__(sampler)
        self._watch = _native.torch_watch(device)

    def _catch_up(self) -> None:
        self.raise_to(*_native.torch_high(self._watch))

    def close(self) -> None:
        self._watch = None


class _SampledWatch(Watch):
    def __init__(self, sampler: Sampler, lookout: _Lookout) -> None:
        self._lookout = lookout
        super().__init__(sampler)
        lookout.add(self)

    def _catch_up(self) -> None:
        self._lookout.look()

    def close(self) -> None:
        self._lookout.remove(self)


class _Lookout:
    """One thread for all of a source's watches, which runs while any is open.

    Starting a thread costs more than the rest of a block, so the resident set's rests in between.
    """

    def __init__(self, adapter: Adapter | None) -> None:
        self._adapter = adapter  # None for the resident set
        self.forget()
        _lookouts.add(self)

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._watches: set[Watch] = set()
        self._sampler: object = None
        self._poller: _Poller | None = None

    def add(self, watch: Watch) -> None:
        with self._lock:
            if self._watches:
                self.look()  # what came before is not this watch's
            elif self._adapter:
                with suppress(RuntimeError):  # out of threads: the marks will have to do
                    self._poller = _Poller(self.look, _POLL_PERIOD)
            elif self._sampler:
                _native.sampler_rest(self._sampler, False)
                _native.sampler_read(self._sampler)  # forgets the highs since the last block
            else:
                try:
                    self._sampler = _native.sampler_open(-1, _NATIVE_PERIOD, 0)
                except OSError:
                    self._sampler = _native.sampler_open(-1, 0, 0)
            self._watches.add(watch)

    def look(self) -> None:
        with self._lock:
            if not self._watches:
                return
            if self._adapter:
                allocated, reserved = self._adapter.read()[:2]
            else:
                allocated, reserved = _native.sampler_read(self._sampler)[2:]
            for watch in list(self._watches):
                watch.raise_to(allocated, reserved)

    def remove(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)
            if self._watches:
                return
            if self._poller:
                self._poller.stop()
                self._poller = None
            if self._sampler:
                _native.sampler_rest(self._sampler, True)

    def end_rest(self) -> None:
        """Ends a thread that no watch needs."""
        if self._lock.acquire(blocking=False):
            try:
                if not self._watches:
                    self._sampler = None
            finally:
                self._lock.release()


_lookouts: weakref.WeakSet[_Lookout] = weakref.WeakSet()
_shared: weakref.WeakValueDictionary[str, _Lookout] = weakref.WeakValueDictionary()


def _resident_lookout() -> _Lookout:
    """It is shared, and goes with the last profiler."""
    return _shared.get("resident") or _shared.setdefault("resident", _Lookout(None))


def _before_fork() -> None:
    """Python warns a job that forks with more than one thread."""
    if lookout := _shared.get("resident"):
        lookout.end_rest()


def _after_fork() -> None:
    _pollers.clear()
    for lookout in _lookouts:
        lookout.forget()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


class Sampler:
    """An adapter's device."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        # What C can read: -1 for the resident set, or a PyTorch device.
        self.native = -1 if adapter.on_host else None
        if adapter.listen():
            self.native = adapter.device_id
        self._lookout = _resident_lookout() if adapter.on_host else _Lookout(adapter)

    def read(self) -> Sample:
        resident, virtual = _native.host_sizes()
        now = Reading(resident) if self._adapter.on_host else self._adapter.read()
        if now.allocated is None:
            raise RuntimeError(f"{self._adapter.device} does not say how much is allocated")
        clocks = time.monotonic(), time.time(), time.process_time()
        counters = now.peak_allocated, now.peak_reserved, now.active, now.inactive
        return Sample(*clocks, resident, virtual, None, now.allocated, now.reserved, *counters)

    def watch(self) -> Watch:
        if self.native is not None and self.native >= 0:
            return _ReportedWatch(self, self.native)
        return _SampledWatch(self, self._lookout)


class Monitor:
    """A sample at once and then each interval, of which it keeps the last `limit`.

    On a PyTorch device C takes them all, and Python, whenever it gets to run in time, takes a
    fuller one in its place.
    """

    def __init__(self, sampler: Sampler, interval: float, limit: int | None) -> None:
        self._sampler, self._interval = sampler, interval
        self._start = time.monotonic()
        self._taken = -1  # the last tick given out
        self._polled: deque[Sample] = deque(maxlen=limit)
        self._last: Sample | None = None
        self._peak = 0
        self._marks = 0, 0  # the allocator's own peaks, carried through C's samples
        self._native: object = None
        self._poller: _Poller | None = None
        if sampler.native != -1:
            self._poll()
            least = _POLL_PERIOD if sampler.native is None else 2 * _POLL_PERIOD
            self._poller = _Poller(self._poll, interval * math.ceil(min(least / interval, 1e9)))
        if sampler.native is not None:
            self._native = _native.sampler_open(sampler.native, interval, limit or -1)

    def _poll(self) -> None:
        sample = self._sampler.read()._replace(machine=_native.machine_memory()[1])
        moved = self._last and self._last.peak_allocated != sample.peak_allocated
        self._peak = max(self._peak, sample.allocated, (moved and sample.peak_allocated) or 0)
        self._last = sample
        self._polled.append(sample)

    def take(self) -> tuple[list[Sample], int]:
        """The samples since the last call, and the most that was allocated meanwhile."""
        rows, peak = [], 0
        if self._native:
            rows = [Sample(*row) for row in _native.sampler_take(self._native)]
            peak = _native.sampler_read(self._native)[2] or 0
        polled = [self._polled.popleft() for _ in range(len(self._polled))]
        peak, self._peak = max(peak, self._peak), 0
        if not (self._native and self._poller):
            return rows + polled, peak
        ticks = {int((s.steady - self._start) / self._interval): s for s in rows + polled}
        fresh = sorted(tick for tick in ticks if tick > self._taken)
        self._taken = fresh[-1] if fresh else self._taken
        return [self._with_marks(ticks[tick]) for tick in fresh], peak

    def _with_marks(self, sample: Sample) -> Sample:
        allocated, reserved = self._marks if sample.peak_reserved is None else (0, 0)
        allocated = max(allocated, sample.peak_allocated or 0)
        reserved = max(reserved, sample.peak_reserved or 0, sample.reserved or 0)
        self._marks = allocated, reserved
        return sample._replace(peak_allocated=allocated, peak_reserved=reserved)

    def stop(self) -> tuple[list[Sample], int]:
        """Returns what is left to take."""
        if self._poller:
            self._poller.stop()
        rest = self.take()
        self._native = None
        return rest
