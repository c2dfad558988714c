"""What the TensorFlow and JAX profilers share: one series of snapshots, and totals by name."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from floodmark._adapters import Adapter
from floodmark._profiling import Block, Profiler
from floodmark._sampling import Sample


class _Timed(Protocol):
    timestamp: float


Snapshot = TypeVar("Snapshot", bound=_Timed)


class Series(NamedTuple):
    """Bytes. Without a snapshot, the three figures are the reading now."""

    start: float
    end: float
    peak: int
    mean: float
    least: int
    levels: list[int]


class SeriesProfiler(Profiler[Snapshot]):
    _suffixes = "before", "after"  # of a block's two snapshots

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter, [])
        self.function_profiles: dict[str, dict[str, Any]] = {}

    def start_continuous_profiling(self, interval: float = 1.0) -> None:
        """Adds a snapshot each interval, in the background. A second start does nothing."""
        self._start_monitor(interval)

    def stop_continuous_profiling(self) -> None:
        self._stop_monitor()

    @property
    def profiling_active(self) -> bool:
        return self._monitor is not None

    def reset(self) -> None:
        with self._lock:
            self._clear()
            self.function_profiles.clear()

    def _describe(self, sample: Sample, name: str, operation: str | None) -> Snapshot:
        raise NotImplementedError

    def _level(self, snapshot: Snapshot) -> int:
        raise NotImplementedError

    def _add(self, totals: dict[str, Any], block: Block, ends: list[Snapshot]) -> None:
        """Adds a block to its name's totals, which already have `calls` and `total_duration`."""
        raise NotImplementedError

    def _monitored(self, sample: Sample) -> Snapshot:
        return self._describe(sample, "continuous", None)

    def _keep(self, sample: Sample, name: str, operation: str | None = None) -> Snapshot:
        snapshot = self._describe(sample, name, operation)
        with self._lock:
            self.snapshots.append(snapshot)
        return snapshot

    @contextmanager
    def _profile(self, name: str, suffixes: tuple[str, str] | None = None) -> Iterator[Snapshot]:
        first, last = suffixes or self._suffixes
        ends: list[Snapshot] = []

        def record(block: Block) -> None:
            ends.append(self._keep(block.after, f"{name}_{last}", name))
            with self._lock:
                totals = self.function_profiles.setdefault(name, {"calls": 0, "total_duration": 0})
                totals["calls"] += 1
                totals["total_duration"] += block.seconds
                self._add(totals, block, ends)

        with self._measure(record) as before:
            ends.append(self._keep(before, f"{name}_{first}", name))
            yield ends[0]

    def _series(self) -> tuple[Series, list[Snapshot], dict[str, dict[str, Any]]]:
        """Copies, which later profiling leaves as they are."""
        with self._lock:
            snapshots = sorted(self.snapshots, key=lambda snapshot: snapshot.timestamp)
            profiles = {
                name: {k: list(v) if isinstance(v, list) else v for k, v in totals.items()}
                for name, totals in self.function_profiles.items()
            }
            peak = self._peak
        levels = list(map(self._level, snapshots)) or [self._sampler.read().allocated]
        times = [snapshot.timestamp for snapshot in snapshots] or [time.time()]
        mean = sum(levels) / len(levels)
        series = Series(times[0], times[-1], max(peak, *levels), mean, min(levels), levels)
        return series, snapshots, profiles

    def _summaries(self) -> list[dict[str, Any]]:
        """`function_profiles` as rows."""
        return [{"name": name, **totals} for name, totals in self._series()[2].items()]

    def _train(
        self, step: Callable[[Any], object], data: Iterable[Any], epochs: int, steps: int | None
    ) -> None:
        if epochs > 1 and isinstance(data, Iterator):
            data = list(islice(data, steps))  # the first epoch would use it up
        with self._profile("training"):
            for epoch in range(epochs):
                with self._profile(f"epoch_{epoch}"):
                    self._run_each(step, islice(data, steps), "step")

    def _infer(self, predict: Callable[[Any], object], data: Any, batch_size: int) -> None:
        """An array is cut into batches; anything else is taken to yield them."""
        if batch_size < 1:
            raise ValueError("batch_size must be at least 1")
        batches = data
        if hasattr(data, "shape"):
            batches = (data[at : at + batch_size] for at in range(0, data.shape[0], batch_size))
        with self._profile("inference"):
            self._run_each(predict, batches, "inference_batch")

    def _run_each(self, run: Callable[[Any], object], batches: Iterable[Any], name: str) -> None:
        for number, batch in enumerate(batches):
            with self._profile(f"{name}_{number}"):
                output = run(batch)  # held, so that the block waits for it
            del output


_Profiler = TypeVar("_Profiler", bound=SeriesProfiler[Any])


class GlobalProfiler(Generic[_Profiler]):
    """A profiler that is made on first use, unless one was set."""

    def __init__(self, make: Callable[[], _Profiler]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._profiler: _Profiler | None = None

    def get(self) -> _Profiler:
        with self._lock:
            if self._profiler is None:
                self._profiler = self._make()
            return self._profiler

    def set(self, profiler: _Profiler | None) -> None:
        self._profiler = profiler

    def reset(self) -> None:
        """Forgets its results."""
        if profiler := self._profiler:
            profiler.reset()

    def drop(self) -> None:
        """Stops it, and leaves the next use to make another."""
        profiler, self._profiler = self._profiler, None
        if profiler:
            profiler.stop_continuous_profiling()

    def summaries(self, limit: int | None = None) -> list[dict[str, Any]]:
        """A row of totals for each name, or for the first `limit`."""
        profiler = self._profiler
        return profiler._summaries()[: limit or None] if profiler else []


def growth_rate(first: float, last: float, seconds: float) -> float:
    return (last - first) / seconds if seconds > 0 else 0.0
