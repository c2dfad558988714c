"""The profiler for the process's resident set. floodmark.cpu_profiler exports it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from floodmark._adapters.cpu import CPUAdapter
from floodmark._profiling import Block, CallProfiler
from floodmark._sampling import Sample


@dataclass
class CPUMemorySnapshot:
    """`cpu_percent` is of one core, since the previous snapshot."""

    timestamp: float
    rss: int
    vms: int
    cpu_percent: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass
class CPUProfileResult:
    name: str
    duration: float
    snapshot_before: CPUMemorySnapshot
    snapshot_after: CPUMemorySnapshot
    peak_rss: int

    def memory_diff(self) -> int:
        return self.snapshot_after.rss - self.snapshot_before.rss

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "duration": self.duration,
            "memory_diff": self.memory_diff(),
            "peak_rss": self.peak_rss,
            "before": self.snapshot_before.to_dict(),
            "after": self.snapshot_after.to_dict(),
        }


def _describe(sample: Sample, previous: Sample) -> CPUMemorySnapshot:
    seconds = sample.steady - previous.steady
    busy = max(sample.cpu_seconds - previous.cpu_seconds, 0)
    percent = round(100 * busy / seconds, 1) if seconds > 0 else 0.0
    return CPUMemorySnapshot(sample.time, sample.allocated, sample.virtual, percent)


class CPUMemoryProfiler(CallProfiler[CPUMemorySnapshot, CPUProfileResult]):
    """Measures calls and blocks in this process. They may nest, and run on any thread."""

    def __init__(self) -> None:
        super().__init__(CPUAdapter(), [])
        self._last_block = self._last_tick = self._sampler.read()

    def get_summary(self) -> dict[str, Any]:
        """The change from the baseline is as of the latest snapshot or block."""
        with self._lock:
            snapshots, results = list(self.snapshots), list(self.results)
        ends = snapshots[-1:] + [result.snapshot_after for result in results[-1:]]
        latest = max(ends, key=lambda end: end.timestamp).rss if ends else self._baseline
        peaks = [s.rss for s in snapshots] + [result.peak_rss for result in results]
        return {
            "mode": "cpu",
            "snapshots_collected": len(snapshots),
            "peak_memory_usage": max(self._peak, *peaks) if peaks else self._baseline,
            "memory_change_from_baseline": latest - self._baseline,
            "baseline_rss": self._baseline,
        }

    @contextmanager
    def _profile(self, name: str, whole: bool = False) -> Iterator[list[CPUProfileResult]]:
        """A call that raises has no result."""
        recorded: list[CPUProfileResult] = []
        previous = self._last_block

        def record(block: Block) -> None:
            self._last_block = block.after
            if not (whole and block.failed):
                ends = _describe(block.before, previous), _describe(block.after, block.before)
                recorded.append(CPUProfileResult(name, block.seconds, *ends, block.peak))
                self.results.append(recorded[0])

        with self._measure(record):
            yield recorded

    def _monitored(self, sample: Sample) -> CPUMemorySnapshot:
        previous, self._last_tick = self._last_tick, sample
        return _describe(sample, previous)
