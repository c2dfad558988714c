"""The profiler for TensorFlow."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, cast

from floodmark._adapters.tensorflow import TensorFlowAdapter
from floodmark._profiling import MB, Block, F, decorator
from floodmark._sampling import Sample
from floodmark._series_profiler import SeriesProfiler, growth_rate

__all__ = ["MemorySnapshot", "ProfileResult", "TFMemoryProfiler"]


@dataclass
class MemorySnapshot:
    """`gpu_memory_mb` comes from `memory_source`. None is a figure that TensorFlow lacks."""

    timestamp: float
    name: str
    gpu_memory_mb: float
    cpu_memory_mb: float
    gpu_memory_reserved_mb: float | None
    gpu_utilization: float | None
    num_tensors: int | None
    tensor_sizes: dict[str, int] = field(default_factory=dict)
    operation_name: str | None = None
    graph_node: str | None = None
    memory_source: str = TensorFlowAdapter.sampling_source


@dataclass
class ProfileResult:
    """`total_allocations` and `total_deallocations` count rises and falls between snapshots."""

    start_time: float
    end_time: float
    peak_memory_mb: float
    average_memory_mb: float
    min_memory_mb: float
    total_allocations: int
    total_deallocations: int
    snapshots: list[MemorySnapshot] = field(default_factory=list)
    function_profiles: dict[str, dict[str, Any]] = field(default_factory=dict)
    tensor_lifecycle: dict[str, Any] = field(default_factory=dict)
    memory_fragmentation: float | None = None
    efficiency_score: float | None = None
    memory_source: str = TensorFlowAdapter.sampling_source

    @property
    def duration(self) -> float:
        return self.end_time - self.start_time

    @property
    def memory_growth_rate(self) -> float:
        """MB a second, from the first snapshot to the last."""
        levels = [snapshot.gpu_memory_mb for snapshot in self.snapshots] or [0.0]
        return growth_rate(levels[0], levels[-1], self.duration)


class TFMemoryProfiler(SeriesProfiler[MemorySnapshot]):
    """Measures calls and blocks on one device. On the CPU it measures the resident set."""

    _adapter: TensorFlowAdapter
    _suffixes = "start", "end"

    def __init__(self, device: str | None = None, enable_tensor_tracking: bool = True) -> None:
        super().__init__(TensorFlowAdapter(device, or_cpu=True))
        self.device: str = self._adapter.device
        self.enable_tensor_tracking = enable_tensor_tracking

    def capture_snapshot(self, name: str = "snapshot") -> MemorySnapshot:
        return self._keep(self._sampler.read(), name)

    def profile_function(self, func: F) -> F:
        """A decorator."""
        return cast(F, decorator(func, None, self._call))

    @contextmanager
    def profile_context(self, name: str = "context") -> Iterator[None]:
        with self._profile(name):
            yield

    def get_results(self) -> ProfileResult:
        series, snapshots, profiles = self._series()
        changes = [after - before for before, after in pairwise(series.levels)]
        return ProfileResult(
            series.start,
            series.end,
            series.peak / MB,
            series.mean / MB,
            series.least / MB,
            sum(change > 0 for change in changes),
            sum(change < 0 for change in changes),
            snapshots,
            profiles,
            {"history": [], "active": self._live_tensors()} if self.enable_tensor_tracking else {},
            memory_source=self._adapter.sampling_source,
        )

    def _call(self, name: str) -> AbstractContextManager[MemorySnapshot]:
        return self._profile(name, SeriesProfiler._suffixes)

    def _summaries(self) -> list[dict[str, Any]]:
        """The latest first."""
        rows = super()._summaries()
        for row in rows:
            row["last_timestamp"] = row.pop("snapshots")[-1].timestamp
        return sorted(rows, key=lambda row: -row["last_timestamp"])

    def _live_tensors(self) -> dict[str, float]:
        """The eager tensors that Python holds. It scans the heap, too slow for each snapshot."""
        tensor = self._adapter.tf.__internal__.EagerTensor
        sizes = [
            item.shape.num_elements() * item.dtype.size
            for item in gc.get_objects()
            if type(item) is tensor and item.dtype.name not in ("resource", "variant")
        ]
        total = sum(sizes) / MB
        return {
            "count": len(sizes),
            "total_size_mb": total,
            "average_size_mb": total / len(sizes) if sizes else 0.0,
        }

    def _wait(self) -> None:
        # While tf.function traces a block, waiting would become part of the graph.
        if self._adapter.tf.executing_eagerly():
            super()._wait()

    def _describe(self, sample: Sample, name: str, operation: str | None) -> MemorySnapshot:
        return MemorySnapshot(
            sample.time,
            name,
            sample.allocated / MB,
            sample.resident / MB,
            None,
            None,
            None,
            operation_name=operation,
            memory_source=self._adapter.sampling_source,
        )

    def _level(self, snapshot: MemorySnapshot) -> int:
        return round(snapshot.gpu_memory_mb * MB)

    def _add(self, totals: dict[str, Any], block: Block, ends: list[MemorySnapshot]) -> None:
        change = (block.after.allocated - block.before.allocated) / MB
        totals["total_memory_used"] = totals.get("total_memory_used", 0.0) + change
        totals["peak_memory"] = max(totals.get("peak_memory", 0.0), block.peak / MB)
        totals.setdefault("snapshots", []).extend(ends)
