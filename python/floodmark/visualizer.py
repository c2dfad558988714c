"""Plots and exports of what a profiler measured."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

from floodmark._cpu_profiler import CPUMemorySnapshot, CPUProfileResult
from floodmark._plots import StrPath, prepared, publish, ranks, static, tables
from floodmark._plots.sheet import (
    COLORS,
    MOST_BARS,
    Bars,
    Heat,
    Panel,
    Quantity,
    Sheet,
    Timeline,
    ranked,
    thinned,
)
from floodmark.profiler import MemorySnapshot, ProfileResult

__all__ = ["MemoryVisualizer"]

Calls = list[ProfileResult]

# A metric's title and kind, and its value for the calls of one function.
_METRICS: dict[str, tuple[str, Quantity, Callable[[Calls], float]]] = {
    "memory_allocated": ("mean allocated", "bytes", lambda c: fmean(r.memory_allocated for r in c)),
    "execution_time": ("mean time", "seconds", lambda c: fmean(r.execution_time for r in c)),
    "peak_memory": ("highest peak", "bytes", lambda c: max(r.peak_memory_usage() for r in c)),
}
_HEAT: list[tuple[str, Quantity, Callable[[Calls], float]]] = [
    _METRICS["peak_memory"],
    _METRICS["memory_allocated"],
    ("mean freed", "bytes", lambda calls: fmean(result.memory_freed for result in calls)),
    _METRICS["execution_time"],
    ("calls", "count", len),
]
_RESULT_COLUMNS = (
    "function_name",
    "execution_time",
    "memory_allocated",
    "memory_freed",
    "peak_memory",
    "memory_diff",
    "tensors_created",
    "tensors_deleted",
)
_SNAPSHOT_COLUMNS = (
    "timestamp",
    "operation",
    "allocated_memory",
    "reserved_memory",
    "active_memory",
    "inactive_memory",
    "device_id",
)


def _snapshot(given: Any) -> Any:
    """The resident set stands as allocated, on device -1, and the other counters are unknown."""
    if not isinstance(given, CPUMemorySnapshot):
        return given
    unknown: Any = None
    return MemorySnapshot(given.timestamp, given.rss, *[unknown] * 6, device_id=-1)  # type: ignore[misc]


def _result(given: Any) -> Any:
    if not isinstance(given, CPUProfileResult):
        return given
    before, after, peak = map(_snapshot, (given.snapshot_before, *[given.snapshot_after] * 2))
    peak.allocated_memory = peak.max_memory_allocated = given.peak_rss
    change = given.memory_diff()
    parts = max(change, 0), max(-change, 0), 0, 0
    return ProfileResult(given.name, given.duration, before, after, peak, *parts)


def _by_function(results: Calls) -> dict[str, Calls]:
    if not results:
        raise ValueError("No results available for plotting")
    groups: dict[str, Calls] = {}
    for result in results:
        groups.setdefault(result.function_name, []).append(result)
    return groups


def _timeline(results: Calls, snapshots: list[MemorySnapshot]) -> Timeline:
    ends = [end for result in results for end in (result.memory_before, result.memory_after)]
    readings = snapshots + ends
    if not readings:
        raise ValueError("No data available for plotting")
    start = min(reading.timestamp for reading in readings)
    name = "resident set" if readings[0].device_id == -1 else "allocated"
    allocated = ((r.timestamp - start, r.allocated_memory) for r in readings)
    reserved = ((r.timestamp - start, r.reserved_memory) for r in readings)
    peaks = ((max(r.memory_peak.timestamp - start, 0), r.peak_memory_usage()) for r in results)
    held = thinned(name, allocated, COLORS[0], "area")
    calls = thinned("peak within a call", peaks, COLORS[3], "dots")
    panel = Timeline("", [held, thinned("reserved", reserved, COLORS[1]), calls])
    panel.mark_peak(max(held, calls, key=lambda curve: curve.peak or 0))
    return panel


def _comparison(results: Calls, metric: str) -> Bars:
    if metric not in _METRICS:
        raise ValueError(f"Unknown metric: {metric!r}. Use one of {', '.join(_METRICS)}")
    title, quantity, measure = _METRICS[metric]
    values = {name: measure(calls) for name, calls in _by_function(results).items()}
    return ranked(title, quantity, dict(values), COLORS[list(_METRICS).index(metric)])


def _result_row(result: ProfileResult) -> list[object]:
    derived = {"peak_memory": result.peak_memory_usage(), "memory_diff": result.memory_diff()}
    return [derived[key] if key in derived else getattr(result, key) for key in _RESULT_COLUMNS]


class MemoryVisualizer:
    """Results and snapshots that are left out are the profiler's. With none: `ValueError`.

    A `save_path` that ends in .html gets an interactive page, and any other an image.
    """

    def __init__(self, profiler: Any = None) -> None:
        self.profiler = profiler

    def _given(self, items: Iterable[Any] | None, kind: str) -> list[Any]:
        return list(getattr(self.profiler, kind, ()) if items is None else items)

    def _results(self, results: Iterable[Any] | None) -> Calls:
        return list(map(_result, self._given(results, "results")))

    def _snapshots(self, snapshots: Iterable[Any] | None) -> list[MemorySnapshot]:
        return list(map(_snapshot, self._given(snapshots, "snapshots")))

    def plot_memory_timeline(
        self,
        results: Sequence[ProfileResult] | None = None,
        snapshots: Sequence[MemorySnapshot] | None = None,
        save_path: StrPath | None = None,
        interactive: bool = True,
    ) -> Any:
        """Allocated and reserved over time: a Plotly figure if `interactive`, else Matplotlib's."""
        panel = _timeline(self._results(results), self._snapshots(snapshots))
        return publish(Sheet("Memory over time", [[panel]]), save_path, interactive)

    def plot_function_comparison(
        self,
        results: Sequence[ProfileResult] | None = None,
        metric: str = "memory_allocated",
        save_path: StrPath | None = None,
        interactive: bool = True,
    ) -> Any:
        """A bar for each function: `memory_allocated`, `execution_time` or `peak_memory`."""
        panel = _comparison(self._results(results), metric)
        return publish(Sheet("Functions compared", [[panel]]), save_path, interactive)

    def plot_memory_heatmap(
        self, results: Sequence[ProfileResult] | None = None, save_path: StrPath | None = None
    ) -> Any:
        """Every metric of the functions with the highest peaks, as a Matplotlib figure."""
        calls = self._results(results)
        groups, names = _by_function(calls), _comparison(calls, "peak_memory").labels
        cells = [[measure(groups[name]) for _, _, measure in _HEAT] for name in names]
        title = f"top {MOST_BARS} of {len(groups):,} by peak" if len(groups) > MOST_BARS else ""
        panel = Heat(title, names, [column[:2] for column in _HEAT], [[*row] for row in cells])
        sheet = Sheet("Functions compared", [[panel]], "Darker is more, within each column")
        return publish(sheet, save_path, interactive=False)

    def plot_cross_rank_timeline(
        self, events: Sequence[Any], save_path: StrPath | None = None
    ) -> Any:
        """Each rank's device memory, from telemetry events, as a Matplotlib figure."""
        events = list(events)
        sheet = ranks.cross_rank(events, ranks.first_causes(events))
        return publish(sheet, save_path, interactive=False)

    def create_dashboard(
        self,
        results: Sequence[ProfileResult] | None = None,
        snapshots: Sequence[MemorySnapshot] | None = None,
        save_path: StrPath | None = None,
    ) -> Any:
        """The timeline over the three comparisons, as a Plotly figure."""
        calls = self._results(results)
        rows: list[Sequence[Panel]] = [[_timeline(calls, self._snapshots(snapshots))]]
        if calls:
            rows.append([_comparison(calls, metric) for metric in _METRICS])
        return publish(Sheet("Memory profile", rows), save_path, interactive=True)

    def export_data(
        self,
        results: Sequence[ProfileResult] | None = None,
        snapshots: Sequence[MemorySnapshot] | None = None,
        format: str = "csv",
        save_path: StrPath = "memory_profile_data",
    ) -> str:
        """Returns the path written: of two CSV files, that of the results."""
        format = tables.check_format(format)
        calls, readings = self._results(results), self._snapshots(snapshots)
        if not calls and not readings:
            raise ValueError("No data available for export")
        base, stamp = os.fspath(save_path), time.strftime("%Y%m%d_%H%M%S")
        if format == "json":
            path = f"{base}_{stamp}.json"
            document = {
                "metadata": {
                    "export_time": datetime.now().isoformat(),
                    "num_results": len(calls),
                    "num_snapshots": len(readings),
                },
                "results": [result.to_dict() for result in calls],
                "snapshots": [snapshot.to_dict() for snapshot in readings],
            }
            tables.write_json(prepared(path), document)
            return path
        if readings:
            path = f"{base}_snapshots_{stamp}.csv"
            rows = ([getattr(row, key) for key in _SNAPSHOT_COLUMNS] for row in readings)
            tables.write_csv(prepared(path), _SNAPSHOT_COLUMNS, rows)
        if calls:
            path = f"{base}_results_{stamp}.csv"
            tables.write_csv(prepared(path), _RESULT_COLUMNS, map(_result_row, calls))
        return path

    def show(self, fig: Any) -> None:
        """Opens either kind of figure."""
        if hasattr(fig, "savefig"):
            static.show(fig)
        else:
            fig.show()
