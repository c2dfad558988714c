"""The profiler for JAX."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Any, overload

from floodmark._adapters.jax import JAXAdapter
from floodmark._profiling import MB, Block, F, decorator
from floodmark._sampling import Sample
from floodmark._series_profiler import GlobalProfiler, SeriesProfiler, growth_rate

__all__ = [
    "JAXMemoryProfiler",
    "MemorySnapshot",
    "ProfileResult",
    "clear_global_profiler",
    "clear_profiles",
    "get_global_profiler",
    "get_profile_summaries",
    "set_global_profiler",
]


@dataclass
class MemorySnapshot:
    """Without `device_memory_available`, the device's figures are the process's resident set."""

    timestamp: float
    name: str
    device_memory_bytes: int
    cpu_memory_bytes: int
    device_id: int
    device_memory_reserved_bytes: int | None = None
    memory_stats: dict[str, Any] = field(default_factory=dict)
    operation_name: str | None = None
    device_memory_available: bool = True
    device_memory_unavailable_reason: str | None = None

    @property
    def device_memory_mb(self) -> float:
        return self.device_memory_bytes / MB

    @property
    def device_memory_reserved_mb(self) -> float | None:
        reserved = self.device_memory_reserved_bytes
        return None if reserved is None else reserved / MB

    @property
    def cpu_memory_mb(self) -> float:
        return self.cpu_memory_bytes / MB


@dataclass
class ProfileResult:
    start_time: float
    end_time: float
    peak_memory_bytes: int
    average_memory_bytes: int
    min_memory_bytes: int
    snapshots: list[MemorySnapshot] = field(default_factory=list)
    function_profiles: dict[str, dict[str, Any]] = field(default_factory=dict)
    device_memory_available: bool = False
    device_memory_unavailable_reason: str | None = None
    memory_source: str = JAXAdapter.sampling_source

    @property
    def duration(self) -> float:
        return self.end_time - self.start_time

    @property
    def peak_memory_mb(self) -> float:
        return self.peak_memory_bytes / MB

    @property
    def average_memory_mb(self) -> float:
        return self.average_memory_bytes / MB

    @property
    def min_memory_mb(self) -> float:
        return self.min_memory_bytes / MB

    @property
    def memory_growth_rate(self) -> float:
        """MB a second, from the first snapshot to the last."""
        levels = [snapshot.device_memory_mb for snapshot in self.snapshots] or [0.0]
        return growth_rate(levels[0], levels[-1], self.duration)


class JAXMemoryProfiler(SeriesProfiler[MemorySnapshot]):
    """Measures calls and blocks on one device. On the CPU it measures the resident set."""

    _adapter: JAXAdapter

    def __init__(self, device_index: int | str = 0, *, device: Any = None) -> None:
        super().__init__(JAXAdapter(device_index if device is None else device, or_cpu=True))
        self.device = self._adapter.device
        self.device_index = device_index

    def capture_snapshot(
        self, name: str = "snapshot", *, operation_name: str | None = None
    ) -> MemorySnapshot:
        return self._keep(self._sampler.read(), name, operation_name)

    @overload
    def profile_function(self, func: F, *, name: str | None = None) -> F: ...
    @overload
    def profile_function(self, *, name: str | None = None) -> Callable[[F], F]: ...
    def profile_function(self, func: Any = None, *, name: str | None = None) -> Any:
        """A decorator."""
        return decorator(func, name, self._profile)

    def profile_context(self, name: str = "context") -> AbstractContextManager[MemorySnapshot]:
        """Yields the snapshot at its start."""
        return self._profile(name)

    def get_results(self) -> ProfileResult:
        series, snapshots, profiles = self._series()
        return ProfileResult(
            series.start,
            series.end,
            series.peak,
            round(series.mean),
            series.least,
            snapshots,
            profiles,
            not self._adapter.on_host,
            self._adapter.unavailable_reason,
            self._adapter.sampling_source,
        )

    def _wait(self) -> None:
        # JAX can wait for arrays, but not for a device. A computation that failed raises again
        # where the job uses its result, and another thread may delete an array at any time.
        for array in self._adapter.jax.live_arrays(self.device.platform):
            with suppress(Exception):
                array.block_until_ready()

    def _keep(self, sample: Sample, name: str, operation: str | None = None) -> MemorySnapshot:
        snapshot = super()._keep(sample, name, operation)
        snapshot.memory_stats = self._adapter.stats()
        return snapshot

    def _describe(self, sample: Sample, name: str, operation: str | None) -> MemorySnapshot:
        return MemorySnapshot(
            sample.time,
            name,
            sample.allocated,
            sample.resident,
            self.device.id,
            sample.reserved,
            operation_name=operation,
            device_memory_available=not self._adapter.on_host,
            device_memory_unavailable_reason=self._adapter.unavailable_reason,
        )

    def _level(self, snapshot: MemorySnapshot) -> int:
        return snapshot.device_memory_bytes

    def _add(self, totals: dict[str, Any], block: Block, ends: list[MemorySnapshot]) -> None:
        change = block.after.allocated - block.before.allocated
        totals["peak_memory_bytes"] = max(totals.get("peak_memory_bytes", 0), block.peak)
        totals["total_memory_delta"] = totals.get("total_memory_delta", 0) + change
        totals["last_memory_delta"] = change
        totals["device_memory_available"] = not self._adapter.on_host


_global = GlobalProfiler(JAXMemoryProfiler)
get_global_profiler = _global.get
set_global_profiler = _global.set
clear_profiles = _global.reset
clear_global_profiler = _global.drop
get_profile_summaries = _global.summaries
