"""The visualizer for TensorFlow's and JAX's results, whether a profiler's or a tracker's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from floodmark._events import field_of
from floodmark._plots import StrPath, prepared, publish, tables
from floodmark._plots.sheet import (
    COLORS,
    Bars,
    Heat,
    Panel,
    Sheet,
    Timeline,
    Value,
    ranked,
    thinned,
)
from floodmark._profiling import MB

Profiles = Mapping[str, Mapping[str, Any]]


class _Reading(NamedTuple):
    timestamp: float
    name: str | None
    memory: Value
    reserved: Value = None
    host: Value = None


def _size(source: Any, in_bytes: str, in_megabytes: str) -> Value:
    """JAX's field, or else TensorFlow's."""
    size, megabytes = field_of(source, in_bytes), field_of(source, in_megabytes)
    return size if size is not None or megabytes is None else megabytes * MB  # type: ignore[no-any-return]


def _reading(snapshot: Any) -> _Reading:
    return _Reading(
        field_of(snapshot, "timestamp"),
        field_of(snapshot, "name"),
        _size(snapshot, "device_memory_bytes", "gpu_memory_mb"),
        _size(snapshot, "device_memory_reserved_bytes", "gpu_memory_reserved_mb"),
        _size(snapshot, "cpu_memory_bytes", "cpu_memory_mb"),
    )


def _comparison(profiles: Profiles) -> list[Bars]:
    if not profiles:
        raise ValueError("No function profiles available for plotting")
    peaks = {name: _size(p, "peak_memory_bytes", "peak_memory") for name, p in profiles.items()}
    times = {name: profile.get("total_duration") for name, profile in profiles.items()}
    return [
        ranked("highest peak", "bytes", peaks, COLORS[2]),
        ranked("total time", "seconds", times, COLORS[1]),
    ]


class SeriesVisualizer:
    """Plots return their figure, and raise `ValueError` if there is no data.

    `results` may also be the object in a `monitor` or `track` command's JSON file. `style` is
    accepted and has no effect.
    """

    _framework: str
    _usage_unit: int  # the bytes in one of a tracker's `memory_usage`
    _column: str  # in exports

    def __init__(self, style: str = "default", figure_size: tuple[float, float] = (12, 8)) -> None:
        self.style = style
        self.figure_size = figure_size

    def _readings(self, results: Any) -> list[_Reading]:
        readings = list(map(_reading, field_of(results, "snapshots") or ()))
        if not readings:
            usage = field_of(results, "memory_usage") or ()
            times = field_of(results, "timestamps") or range(len(usage))
            sizes = (None if size is None else size * self._usage_unit for size in usage)
            readings = [_Reading(t, None, size) for t, size in zip(times, sizes, strict=False)]
        if not readings:
            raise ValueError("No memory data available")
        return readings

    def _timeline(self, results: Any) -> Timeline:
        readings = self._readings(results)
        start = min(reading.timestamp for reading in readings)
        on_host = field_of(results, "device_memory_available") is False or all(
            reading.memory == reading.host for reading in readings
        )
        held = ((r.timestamp - start, r.memory) for r in readings)
        reserved = ((r.timestamp - start, r.reserved) for r in readings)
        curve = thinned("resident set" if on_host else "in use", held, COLORS[0], "area")
        clock = bool(field_of(results, "snapshots") or field_of(results, "timestamps"))
        panel = Timeline("", [curve, thinned("reserved", reserved, COLORS[1])], clock=clock)
        panel.mark_peak(curve)
        # A block's peak can fall between two readings.
        peak = _size(results, "peak_memory_bytes", "peak_memory_mb") or 0
        if peak > (curve.peak or 0) + MB:
            panel.marks = [
                m._replace(label=m.label.replace("peak", "highest reading")) for m in panel.marks
            ]
        return panel

    def _publish(self, sheet: Sheet, save_path: StrPath | None, interactive: bool = False) -> Any:
        title = f"{self._framework} {sheet.title}"
        return publish(replace(sheet, title=title, size=self.figure_size), save_path, interactive)

    def plot_memory_timeline(
        self, results: Any, interactive: bool = False, save_path: StrPath | None = None
    ) -> Any:
        """A Plotly figure if `interactive`, else Matplotlib's."""
        sheet = Sheet("memory over time", [[self._timeline(results)]])
        return self._publish(sheet, save_path, interactive)

    def plot_function_comparison(
        self, function_profiles: Profiles, save_path: StrPath | None = None
    ) -> Any:
        sheet = Sheet("functions compared", [_comparison(function_profiles)])
        return self._publish(sheet, save_path)

    def create_memory_heatmap(self, results: Any, save_path: StrPath | None = None) -> Any:
        """The lowest, mean and highest reading in each of up to 20 parts of the run."""
        readings = sorted(self._readings(results), key=lambda reading: reading.timestamp)
        step = -(-len(readings) // 20)
        rows, cells = [], list[list[Value]]()
        for at in range(0, len(readings), step):
            known = [r.memory for r in readings[at : at + step] if r.memory is not None]
            rows.append(f"from {readings[at].timestamp - readings[0].timestamp:,.2f} s")
            cells.append([min(known), sum(known) / len(known), max(known)] if known else [None] * 3)
        panel = Heat("", rows, [(name, "bytes") for name in ("lowest", "mean", "highest")], cells)
        sheet = Sheet("memory over time", [[panel]], "Darker is more, within each column")
        return self._publish(sheet, save_path)

    def create_interactive_dashboard(self, results: Any, port: int = 8050) -> Any:
        """A Plotly figure to show or save. It starts no server, so `port` has no effect."""
        rows: list[list[Panel]] = [[self._timeline(results)]]
        if profiles := field_of(results, "function_profiles"):
            rows.append([*_comparison(profiles)])
        return self._publish(Sheet("memory profile", rows), None, interactive=True)

    def export_data(self, results: Any, output_path: StrPath, format: str = "csv") -> None:
        """A row for each reading, in MB."""
        format = tables.check_format(format)
        reserved = self._column.replace("_mb", "_reserved_mb")
        header = ("timestamp", "name", self._column, reserved, "cpu_memory_mb")
        rows = [
            [*reading[:2], *(None if size is None else size / MB for size in reading[2:])]
            for reading in self._readings(results)
        ]
        if format == "csv":
            tables.write_csv(prepared(output_path), header, rows)
            return
        document = {
            "peak_memory_mb": field_of(results, "peak_memory_mb", field_of(results, "peak_memory")),
            "snapshots": [dict(zip(header, row, strict=True)) for row in rows],
        }
        tables.write_json(prepared(output_path), document)

    def save_plots(self, results: Any, output_dir: StrPath = "./plots/") -> None:
        """timeline.png, heatmap.png and, if functions were profiled, function_comparison.png."""
        directory = Path(output_dir)
        self.plot_memory_timeline(results, save_path=directory / "timeline.png")
        self.create_memory_heatmap(results, directory / "heatmap.png")
        if profiles := field_of(results, "function_profiles"):
            self.plot_function_comparison(profiles, directory / "function_comparison.png")
