"""Draws a sheet with Matplotlib, and changes none of its global settings."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from floodmark._adapters import require
from floodmark._plots.sheet import (
    COLORS,
    DANGER,
    DIM,
    GRID,
    INK,
    Bars,
    Curve,
    Heat,
    Sheet,
    Timeline,
    Unit,
    Value,
    amount,
    inches,
    printable,
)

_WIDTH = 13.0  # inches
_LITERAL = {"parse_math": False, "usetex": False}  # "$x$" is a name, not a formula
_BACKED = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
_LANE = 0.06  # a row of phases, as a part of the panel's height


def _floats(values: Iterable[Value]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _frame(axes: Any, title: str, grid: str | None) -> None:
    axes.set_facecolor("white")
    axes.set_title(printable(title), loc="left", fontsize=11, color=INK, **_LITERAL)
    axes.tick_params(colors=DIM, labelsize=9, length=0, pad=5)
    axes.set_axisbelow(True)
    axes.grid(False)
    if grid:
        axes.grid(True, axis=grid, color=GRID, linewidth=0.8)
    for spine in axes.spines.values():
        spine.set_visible(False)


def _curve(axes: Any, curve: Curve, across: Unit, up: Unit) -> Any:
    times, values = (curve.times, curve.values) if curve.style == "dots" else curve.outline()
    x, y = across.scale(times), _floats(up.scale(values))
    dots = {"color": curve.color, "linestyle": "none", "marker": "o", "clip_on": False}
    if curve.style == "dots":
        return axes.plot(x, y, markersize=4, zorder=4, label=curve.label, **dots)[0]
    if curve.style == "area":
        axes.fill_between(x, y, color=curve.color, alpha=0.18, linewidth=0)
    (line,) = axes.plot(
        x,
        y,
        color=curve.color,
        label=curve.label,
        linewidth=0.8 if curve.style == "faint" else 1.4,
        linestyle=(0, (4, 2)) if curve.style == "dashed" else "-",
        zorder=2 if curve.style == "faint" else 3,
    )
    for i in curve.lone_points():
        axes.plot(across.scale([curve.times[i]]), up.scale([curve.values[i]]), **dots)
    return line


def _stack(axes: Any, panel: Timeline) -> list[tuple[Any, str]]:
    across, up = panel.units
    floor = [0.0] * len(panel.stack[0].times)
    entries = []
    for layer in panel.stack:
        ceiling = [a + b for a, b in zip(floor, _floats(up.scale(layer.values)), strict=True)]
        x = across.scale(layer.times)
        area = axes.fill_between(x, floor, ceiling, step="post", color=layer.color, linewidth=0)
        entries.append((area, layer.label))
        floor = ceiling
    return entries[::-1]


def _phases(axes: Any, panel: Timeline) -> float:
    """Rows of bars over the curves. Returns the part of the panel's height that they take."""
    across, colors = panel.units[0], panel.phase_colors()
    where = axes.get_xaxis_transform()
    for label, color in colors.items():
        for depth in {span.depth for span in panel.phases if span.label == label}:
            spans = [s for s in panel.phases if (s.label, s.depth) == (label, depth)]
            bars = [(s.start / across.size, (s.end - s.start) / across.size) for s in spans]
            lane = (1 - (depth + 1) * _LANE, 0.88 * _LANE)
            edge = 0.8 if len(bars) < 100 else 0
            shape = {"facecolor": color, "alpha": 0.35, "edgecolor": "white", "linewidth": edge}
            axes.broken_barh(bars, lane, transform=where, **shape)
    for span in panel.phases:
        room = int(115 * (span.end - span.start) / (panel.end or 1))  # characters
        if room >= min(len(span.label), 8):
            x, y = (span.start + span.end) / 2 / across.size, 1 - (span.depth + 0.6) * _LANE
            place = {"transform": where, "ha": "center", "va": "center"}
            axes.text(x, y, printable(span.label, room), fontsize=8, color=INK, **place, **_LITERAL)
    return _LANE * max((span.depth + 1 for span in panel.phases), default=0)


def _marks(axes: Any, panel: Timeline, ceiling: float) -> list[tuple[Any, str]]:
    across, up = panel.units
    lines = {}
    for mark in panel.marks:
        x = mark.time / across.size
        if mark.value is None:
            style = {"color": mark.color, "linewidth": 1.2, "linestyle": ":", "clip_on": False}
            lines[mark.label] = axes.axvline(x, ymax=ceiling, zorder=4, **style)
            continue
        y, late = mark.value / up.size, mark.time > panel.end / 2
        dot = {"markerfacecolor": "white", "markersize": 6, "markeredgewidth": 1.4, "zorder": 5}
        axes.plot([x], [y], "o", color=mark.color, clip_on=False, **dot)
        place = {"textcoords": "offset points", "ha": "right" if late else "left", "zorder": 6}
        text = {"fontsize": 9, "color": mark.color, "bbox": _BACKED, **_LITERAL}
        axes.annotate(printable(mark.label), (x, y), (-7 if late else 7, 6), **place, **text)
    return [(line, label) for label, line in lines.items()]


def _legend(axes: Any, entries: list[tuple[Any, str]]) -> None:
    handles = dict((label, handle) for handle, label in entries)
    # Matplotlib drops an entry whose label starts with an underscore, so the labels come later.
    legend = axes.legend(
        handles.values(),
        ["-"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        frameon=False,
        fontsize=9,
        labelcolor=INK,
    )
    for text, label in zip(legend.get_texts(), handles, strict=True):
        text.set(text="\n".join(printable(line, 48) for line in label.split("\n")[:2]), **_LITERAL)


def _timeline(axes: Any, panel: Timeline) -> None:
    across, up = panel.units
    _frame(axes, panel.title, "y")
    entries = [(_curve(axes, curve, across, up), curve.label) for curve in panel.curves]
    if limit := panel.shown_limit:
        line = axes.axhline(limit / up.size, color=DANGER, linewidth=1.2)
        entries.insert(0, (line, f"limit {amount('bytes', limit)}"))
    entries += _stack(axes, panel) if panel.stack else []
    ceiling = 1 - _phases(axes, panel)
    entries += _marks(axes, panel, ceiling)
    named = " ".join(text.get_text() for text in axes.texts)
    patch = require("matplotlib.patches").Patch
    unnamed = [item for item in panel.phase_colors().items() if item[0] not in named]
    entries += [(patch(color=c, alpha=0.35, linewidth=0), f"phase {n}") for n, c in unnamed[:5]]
    if entries:
        _legend(axes, entries)
    axes.set_xlim((0, panel.end / across.size) if panel.end else (-1, 1))
    axes.set_ylim(0, panel.top / up.size / ceiling)
    axes.axhline(0, color=DIM, linewidth=0.8, clip_on=False)
    axes.set_xlabel(panel.time_title, color=DIM, fontsize=9)
    axes.set_ylabel(up.title("memory"), color=DIM, fontsize=9)
    if not panel.end:
        axes.set_xticks([0])
    if not panel.clock:
        axes.set_xticks([])
    if not panel.curves and not panel.stack:
        axes.set_axis_off()
        axes.lines[-1].remove()
    if panel.note:
        place = {"transform": axes.transAxes, "ha": "center", "va": "center", "zorder": 7}
        axes.text(0.5, 0.5, panel.note, color=DIM, fontsize=12, bbox=_BACKED, **place, **_LITERAL)


def _name_rows(axes: Any, labels: list[str]) -> None:
    names = [printable(label, 48) for label in labels]
    axes.set_yticks(range(len(names)), names, color=INK, **_LITERAL)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _bars(axes: Any, panel: Bars) -> None:
    _frame(axes, panel.title, "x")
    lengths = [value or 0 for value in panel.unit.scale(panel.values)]
    bars = axes.barh(range(len(lengths)), lengths, height=0.68, color=panel.color)
    texts = [amount(panel.quantity, value) for value in panel.values]
    axes.bar_label(bars, texts, padding=4, fontsize=9, color=INK)
    _name_rows(axes, panel.labels)
    low, high = min([0, *lengths]), max([0, *lengths])
    room = 0.25 * (high - low) or 1
    axes.set_xlim(low - room if low else 0, high + room)
    what = {"bytes": "memory", "seconds": "time", "count": "count"}[panel.quantity]
    axes.set_xlabel(panel.unit.title(what), color=DIM, fontsize=9)


def _heat(axes: Any, panel: Heat) -> None:
    _frame(axes, panel.title, None)
    shades = panel.shades()
    ramp = ["#f3f7fb", COLORS[0], "#143a5e"]
    colors = require("matplotlib.colors").LinearSegmentedColormap.from_list("floodmark", ramp)
    edges = ([i - 0.5 for i in range(len(names) + 1)] for names in (panel.columns, panel.rows))
    cells = [_floats(row) for row in shades]
    axes.pcolormesh(*edges, cells, cmap=colors, vmin=0, vmax=1, edgecolors="white", linewidth=2)
    for y, row in enumerate(panel.texts()):
        for x, text in enumerate(row):
            color = "white" if (shades[y][x] or 0) > 0.45 else INK
            axes.text(x, y, text, ha="center", va="center", fontsize=9, color=color)
    axes.set_xticks(range(len(panel.columns)), [name for name, _ in panel.columns], color=INK)
    _name_rows(axes, panel.rows)


def draw(sheet: Sheet, managed: bool = False) -> Any:
    """Pyplot knows of a `managed` figure, and so can show it, but keeps it until it is closed."""
    heights = [inches(row) for row in sheet.rows]
    lines = textwrap.wrap(printable(sheet.subtitle, 1000), 150, max_lines=2, placeholder=" …")
    heading = 0.5 + 0.22 * len(lines)
    width, height = sheet.size or (_WIDTH, sum(heights) + heading)
    make = require("matplotlib.pyplot").figure if managed else require("matplotlib.figure").Figure
    figure = make(figsize=(width, height), facecolor="white", layout="constrained")
    figure.get_layout_engine().set(h_pad=0.1, w_pad=0.15, rect=(0, 0, 1, 1 - heading / height))
    left, letters = 0.15 / width, int(width * 8)
    title = {"fontsize": 14, "weight": "bold", "color": INK, "ha": "left", **_LITERAL}
    heading_text = printable(sheet.title, letters)
    figure.suptitle(heading_text, x=left, y=1 - 0.18 / height, **title).set_in_layout(False)
    if sheet.subtitle:
        figure.text(
            left, 1 - 0.5 / height, "\n".join(lines), fontsize=10, color=DIM, va="top", **_LITERAL
        )
    # Rows of one panel share a grid, so that their time axes line up.
    if all(len(row) == 1 for row in sheet.rows):
        grid = figure.subplots(len(heights), squeeze=False, height_ratios=heights)
    else:
        grid = _split(figure, sheet, heights, 1 - heading / height)
    for row, places in zip(sheet.rows, grid, strict=True):
        for panel, axes in zip(row, places, strict=True):
            if isinstance(panel, Timeline):
                _timeline(axes, panel)
            elif isinstance(panel, Bars):
                _bars(axes, panel)
            else:
                _heat(axes, panel)
    return figure


def _split(figure: Any, sheet: Sheet, heights: list[float], body: float) -> list[Any]:
    """Axes for rows that are laid out apart, under a part that is left for the heading."""
    figure.get_layout_engine().set(rect=(0, 0, 1, 1))
    ratios = [sum(heights) * (1 - body) / body, *heights]
    parts = figure.subfigures(len(ratios), height_ratios=ratios, facecolor="none")
    return [
        part.subplots(1, len(row), squeeze=False)[0]
        for part, row in zip(parts[1:], sheet.rows, strict=True)
    ]


def save(figure: Any, path: Path) -> None:
    figure.savefig(path, dpi=140, facecolor="white", format=path.suffix[1:] or "png")


def show(figure: Any) -> None:
    pyplot = require("matplotlib.pyplot")
    if figure.canvas.manager is None:
        manager = pyplot.figure(figsize=figure.get_size_inches()).canvas.manager
        manager.canvas.figure = figure
        figure.set_canvas(manager.canvas)
    pyplot.show()
