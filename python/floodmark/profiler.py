"""The profiler for PyTorch's CUDA and ROCm devices."""

from __future__ import annotations

import gc
import traceback
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from floodmark import _native
from floodmark._adapters.torch import CUDAAdapter
from floodmark._profiling import Block, CallProfiler
from floodmark._sampling import Sample

__all__ = ["GPUMemoryProfiler", "MemorySnapshot", "ProfileResult"]


@dataclass
class MemorySnapshot:
    """The allocator's counters at one moment, in bytes. `cpu_memory` is the machine's used RAM."""

    timestamp: float
    allocated_memory: int
    reserved_memory: int
    max_memory_allocated: int
    max_memory_reserved: int
    active_memory: int | None
    inactive_memory: int | None
    cpu_memory: int
    device_id: int = 0
    operation: str | None = None
    stack_trace: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class ProfileResult:
    """One call or block. `memory_allocated` and `memory_freed` are the parts of its net change."""

    function_name: str
    execution_time: float
    memory_before: MemorySnapshot
    memory_after: MemorySnapshot
    memory_peak: MemorySnapshot
    memory_allocated: int
    memory_freed: int
    tensors_created: int
    tensors_deleted: int
    call_count: int = 1

    def memory_diff(self) -> int:
        return self.memory_after.allocated_memory - self.memory_before.allocated_memory

    def peak_memory_usage(self) -> int:
        """The most that was allocated on the device during it, what was there before included."""
        return max(self.memory_peak.max_memory_allocated, self.memory_peak.allocated_memory)

    def to_dict(self) -> dict[str, Any]:
        derived = {"memory_diff": self.memory_diff(), "peak_memory_usage": self.peak_memory_usage()}
        return asdict(self) | derived


def _summarise(results: list[ProfileResult]) -> dict[str, Any]:
    seconds = sum(result.execution_time for result in results)
    allocated = sum(result.memory_allocated for result in results)
    return {
        "call_count": len(results),
        "total_time": seconds,
        "avg_time": seconds / len(results),
        "total_memory_allocated": allocated,
        "avg_memory_allocated": allocated / len(results),
        "peak_memory": max(result.peak_memory_usage() for result in results),
    }


def _callers() -> str:
    """The last five frames before ours."""
    frames = list(traceback.walk_stack(None))
    ours = ("floodmark.", "contextlib")
    theirs = [f for f in frames if not f[0].f_globals.get("__name__", "").startswith(ours)]
    return "".join(traceback.StackSummary.extract(iter(theirs[:5][::-1])).format())


class GPUMemoryProfiler(CallProfiler[MemorySnapshot, ProfileResult]):
    """Measures calls and blocks on one device. They may nest, and run on any thread."""

    _adapter: CUDAAdapter

    def __init__(
        self,
        device: Any = None,
        track_tensors: bool = False,
        track_cpu_memory: bool = True,
        collect_stack_traces: bool = False,
        max_snapshots: int = 10000,
    ) -> None:
        if max_snapshots < 1:
            raise ValueError("max_snapshots must be at least 1")
        super().__init__(CUDAAdapter(device), deque(maxlen=max_snapshots))
        self.device = self._adapter.device
        self.track_tensors = track_tensors
        self.track_cpu_memory = track_cpu_memory
        self.collect_stack_traces = collect_stack_traces
        self.max_snapshots = max_snapshots
        self.function_stats: dict[str, list[ProfileResult]] = defaultdict(list)

    def clear_results(self) -> None:
        with self._lock:
            super().clear_results()
            self.function_stats.clear()

    def get_summary(self) -> dict[str, Any]:
        with self._lock:
            results, snapshots = list(self.results), list(self.snapshots)
        if not results and not snapshots:
            return {"message": "No profiling results available"}
        by_name: dict[str, list[ProfileResult]] = {}
        for result in results:
            by_name.setdefault(result.function_name, []).append(result)
        allocated = sum(result.memory_allocated for result in results)
        freed = sum(result.memory_freed for result in results)
        peaks = [r.peak_memory_usage() for r in results] + [s.allocated_memory for s in snapshots]
        current = self._sampler.read().allocated
        return {
            "device": str(self.device),
            "total_functions_profiled": len(by_name),
            "total_function_calls": len(results),
            "total_execution_time": sum(result.execution_time for result in results),
            "total_memory_allocated": allocated,
            "total_memory_freed": freed,
            "net_memory_change": allocated - freed,
            "peak_memory_usage": max(self._peak, *peaks),
            "current_memory_usage": current,
            "baseline_memory_usage": self._baseline,
            "memory_change_from_baseline": current - self._baseline,
            "function_summaries": {name: _summarise(group) for name, group in by_name.items()},
            "monitoring_active": self._monitor is not None,
            "snapshots_collected": len(snapshots),
        }

    @contextmanager
    def _profile(self, name: str, whole: bool = False) -> Iterator[list[ProfileResult]]:
        """A call that raises has no net change."""
        recorded: list[ProfileResult] = []
        tensors = self._count_tensors()
        trace = _callers() if self.collect_stack_traces else None
        host = self._machine_memory()

        def record(block: Block) -> None:
            void = whole and block.failed
            label = f"{name}_error" if void else name
            before = self._describe(block.before, f"before_{name}", host, trace)
            after = self._describe(block.after, f"after_{label}", self._machine_memory(), trace)
            # A block's maxima are its own, as if PyTorch's had been reset when it began.
            before.max_memory_allocated = before.allocated_memory
            before.max_memory_reserved = before.reserved_memory
            after.max_memory_allocated = block.peak
            after.max_memory_reserved = block.peak_reserved
            peak = replace(
                after,
                allocated_memory=block.peak,
                reserved_memory=block.peak_reserved,
                active_memory=max(after.active_memory or 0, block.peak),
                operation=f"peak_{label}",
            )
            if void:
                after = replace(before, operation=after.operation)
            change = after.allocated_memory - before.allocated_memory
            made = 0 if void else self._count_tensors() - tensors
            parts = max(change, 0), max(-change, 0), max(made, 0), max(-made, 0)
            recorded.append(ProfileResult(name, block.seconds, before, after, peak, *parts))
            with self._lock:
                self.results.append(recorded[0])
                self.function_stats.setdefault(name, []).append(recorded[0])

        with self._measure(record):
            yield recorded

    def _wait(self) -> None:
        cuda = self._adapter.torch.cuda
        pool = _native.torch_totals(self._adapter.device_id)[1]
        if pool is None:
            pool = self._sampler.read().reserved
        # Synchronising would create a context on an idle device, or abort a CUDA graph's capture.
        if pool and not cuda.is_current_stream_capturing():
            cuda.synchronize(self.device)

    def _count_tensors(self) -> int:
        if not self.track_tensors:
            return 0
        # isinstance() would ask every lazy proxy in the process for its __class__.
        tensor = self._adapter.torch.Tensor
        found = (item for item in gc.get_objects() if issubclass(type(item), tensor))
        return sum(item.device == self.device for item in found)

    def _machine_memory(self) -> int:
        return (_native.machine_memory()[1] or 0) if self.track_cpu_memory else 0

    def _describe(
        self, sample: Sample, operation: str, host: int, trace: str | None
    ) -> MemorySnapshot:
        return MemorySnapshot(
            sample.time,
            sample.allocated,
            sample.reserved or 0,
            sample.peak_allocated or sample.allocated,
            sample.peak_reserved or sample.reserved or 0,
            sample.active,
            sample.inactive,
            host,
            self._adapter.device_id,
            operation,
            trace,
        )

    def _monitored(self, sample: Sample) -> MemorySnapshot:
        host = (sample.machine or 0) if self.track_cpu_memory else 0
        return self._describe(sample, "monitor", host, None)
