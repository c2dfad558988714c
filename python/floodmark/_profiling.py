"""The one profiler. Each framework's class gives it an adapter, and shapes what it measures."""

from __future__ import annotations

import functools
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, MutableSequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic, NamedTuple, TypeVar

from floodmark._adapters import Adapter
from floodmark._decorate import in_phase
from floodmark._sampling import Monitor, Sample, Sampler, Watch

F = TypeVar("F", bound=Callable[..., Any])
Snapshot = TypeVar("Snapshot")
Result = TypeVar("Result")
_Self = TypeVar("_Self")

MB = 1 << 20


class Block(NamedTuple):
    """A measured call or block. Its peaks are absolute, in bytes."""

    before: Sample
    after: Sample
    peak: int
    peak_reserved: int
    seconds: float
    failed: bool


def name_of(func: object) -> str:
    if not callable(func):
        raise TypeError(f"{func!r} is not callable")
    while isinstance(func, functools.partial):
        func = func.func
    return str(getattr(func, "__name__", type(func).__name__))


def decorator(
    func: Any, name: str | None, enter: Callable[[str], AbstractContextManager[object]]
) -> Any:
    """Wraps `func` so that each call runs inside `enter(name)`; for None, returns the decorator."""
    if func is None:
        return lambda func: decorator(func, name, enter)
    label = name_of(func)
    # in_phase() would leave a class as it is, and so measure nothing.
    func = functools.partial(func) if isinstance(func, type) else func
    return in_phase(name or label, func, enter)


def check_interval(interval: float) -> None:
    if not 0 < interval < math.inf:
        raise ValueError(f"interval must be a positive number of seconds, not {interval!r}")


_living: weakref.WeakSet[Profiler[Any]] = weakref.WeakSet()


def _after_fork() -> None:
    """The child has neither the sampling threads nor whichever thread held a lock."""
    for profiler in _living:
        profiler._lock = threading.RLock()
        profiler._monitor = None
        if "_sampler" in vars(profiler):
            profiler._sampler.forget()


os.register_at_fork(after_in_child=_after_fork)


class Profiler(Generic[Snapshot]):
    def __init__(self, adapter: Adapter, snapshots: MutableSequence[Snapshot]) -> None:
        self._adapter = adapter
        self._lock = threading.RLock()
        self._snapshots = snapshots
        self._monitor: Monitor | None = None
        self._baseline = self._sampler.read().allocated
        self._peak = 0  # over every block and all monitoring
        _living.add(self)

    @functools.cached_property
    def _sampler(self) -> Sampler:
        """Made on first use, so that a pickle loads on a machine without the device."""
        return Sampler(self._adapter)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, as of a profiled model, has the results and does no monitoring."""
        state = vars(self) | {"_snapshots": self.snapshots, "_monitor": None}
        return {name: value for name, value in state.items() if name not in ("_lock", "_sampler")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        _living.add(self)

    @property
    def snapshots(self) -> MutableSequence[Snapshot]:
        """Oldest first. Reading it collects what monitoring has sampled since the last time."""
        with self._lock:
            if self._monitor:
                self._collect(*self._monitor.take())
            return self._snapshots

    @snapshots.setter
    def snapshots(self, snapshots: MutableSequence[Snapshot]) -> None:
        self._snapshots = snapshots

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_monitor()

    def __deepcopy__(self: _Self, memo: object) -> _Self:
        """A copy of a profiled model reports to the same profiler."""
        return self

    def _monitored(self, sample: Sample) -> Snapshot:
        raise NotImplementedError

    def _wait(self) -> None:
        """Waits for queued work, so that it counts in the block that queued it."""
        self._adapter.synchronize()

    @contextmanager
    def _measure(self, record: Callable[[Block], None]) -> Iterator[Sample]:
        """Yields the reading at the start, and calls `record` however the block ends."""
        self._wait()
        watch = Watch(self._sampler)
        started = time.perf_counter()

        def finish(failed: bool) -> None:
            seconds = time.perf_counter() - started
            after, peak, peak_reserved = watch.read()
            with self._lock:
                self._peak = max(self._peak, peak)
            record(Block(watch.before, after, peak, peak_reserved, seconds, failed))

        try:
            yield watch.before
            self._wait()
        except BaseException:
            with suppress(Exception):  # a broken device must not hide the job's own exception
                finish(failed=True)
            raise
        else:
            finish(failed=False)
        finally:
            watch.close()

    def _start_monitor(self, interval: float) -> None:
        check_interval(interval)
        with self._lock:
            if not self._monitor:
                limit = getattr(self._snapshots, "maxlen", None)
                self._monitor = Monitor(self._sampler, interval, limit)

    def _stop_monitor(self) -> None:
        with self._lock:
            monitor, self._monitor = self._monitor, None
            if monitor:
                self._collect(*monitor.stop())

    def _collect(self, samples: list[Sample], peak: int) -> None:
        self._snapshots.extend(map(self._monitored, samples))
        self._peak = max(self._peak, peak)

    def _clear(self) -> None:
        with self._lock:
            self.snapshots.clear()
            self._baseline = self._sampler.read().allocated
            self._peak = 0


class CallProfiler(Profiler[Snapshot], Generic[Snapshot, Result]):
    """One that keeps a result for each call or block."""

    def __init__(self, adapter: Adapter, snapshots: MutableSequence[Snapshot]) -> None:
        super().__init__(adapter, snapshots)
        self.results: list[Result] = []

    def _profile(self, name: str, whole: bool = False) -> AbstractContextManager[list[Result]]:
        """Yields a list that gets the result. `whole` is a call, rather than a block."""
        raise NotImplementedError

    def profile_function(self, func: Any = None, /, *args: Any, **kwargs: Any) -> Result:
        """Calls `func` once. What it returns counts as held afterwards, and is then dropped."""
        func = kwargs.pop("func", None) if func is None else func
        with self._profile(name_of(func), whole=True) as recorded:
            _kept = func(*args, **kwargs)
        return recorded[0]

    @contextmanager
    def profile_context(self, name: str = "context") -> Iterator[None]:
        with self._profile(name):
            yield

    def start_monitoring(self, interval: float = 0.1) -> None:
        """Adds to `snapshots` in the background. A second start does nothing."""
        self._start_monitor(interval)

    def stop_monitoring(self) -> None:
        self._stop_monitor()

    def clear_results(self) -> None:
        with self._lock:
            self._clear()
            self.results.clear()
