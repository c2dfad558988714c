"""Draws `floodmark report --plot`, from what src/render/plot_data.c writes."""

from __future__ import annotations

import json
import sys
import warnings
from pathlib import Path
from typing import Any

from floodmark import __version__
from floodmark._plots import static
from floodmark._plots.sheet import (
    COLORS,
    DIM,
    INK,
    REST,
    Bars,
    Curve,
    Mark,
    Panel,
    Sheet,
    Span,
    Style,
    Timeline,
    Value,
    amount,
    printable,
)

_CANNOT_DRAW = 3  # the command then draws a plainer picture itself
_IMPORTS = "#c9bfae"

# By fm_level.
_LEVELS: list[tuple[str, str, Style]] = [
    ("allocated", DIM, "faint"),
    ("reserved", "#7a5cc6", "dashed"),
    ("used", INK, "line"),
    ("all jobs", "#a08b68", "dashed"),
]


def _most(sizes: list[Value]) -> float:
    return max(size or 0 for size in sizes)


def _place(band: dict[str, Any]) -> str:
    return str(band["place"]) + (" (inferred)" if band["inferred"] else "")


def _label(band: dict[str, Any]) -> str:
    size = "~" * band["estimated"] + amount("bytes", _most(band["bytes"]))
    source = printable(band.get("source", ""), 10_000).strip()
    source = source if len(source) <= 38 else f"{source[:37]}…"
    return f"{printable(_place(band), 36)}  {size}" + (f"\n{source}" if source else "")


def _layers(space: dict[str, Any]) -> list[tuple[str, list[Value], str]]:
    """Lines too thin to see join the rest."""
    layers, rest = [], space["rest"]
    least = max([_most(band["bytes"]) for band in space["bands"]], default=0) / 200
    for band, color in zip(space["bands"], COLORS, strict=False):
        if _most(band["bytes"]) > least:
            layers.append(
                (_label(band), band["bytes"], _IMPORTS if band["place"] == "<imports>" else color)
            )
        else:
            rest = [a + b for a, b in zip(rest, band["bytes"], strict=True)]
    return [*layers, ("other lines", rest, REST)] if _most(rest) > least else layers


def _moment(space: dict[str, Any]) -> Bars:
    """A file of one moment has no timeline to stack its lines on."""
    sizes = [(_place(band), _most(band["bytes"])) for band in space["bands"]]
    sizes += [("other lines", rest)] if (rest := _most(space["rest"])) else []
    return Bars(space["title"], "bytes", [name for name, _ in sizes], [size for _, size in sizes])


def _panel(space: dict[str, Any]) -> Panel:
    if space["bands"] and not space["duration"]:
        return _moment(space)
    end, columns = space["duration"] / 1e9, len(space["rest"])
    times = [end * i / columns for i in range(columns + 1)] if end else [0.0]

    def curve(label: str, sizes: list[Value], color: str, style: Style = "line") -> Curve:
        return Curve(label, times, [*sizes, sizes[-1]][-len(times) :], color, style)

    stack = [curve(*layer) for layer in _layers(space)]
    curves: list[Curve] = []
    marks = [Mark(time / 1e9, label) for time, label in space["marks"]]
    for number, (level, (name, color, style)) in enumerate(
        zip(space["levels"], _LEVELS, strict=True)
    ):
        if name == "used":
            name += " (by everyone)" * space["whole_device"]
            name += " (inferred)" * space["used_inferred"]
        if all(size is None for size in level["bytes"]):
            continue
        if not stack and not curves:
            color, style = COLORS[0], "area"
        curves.append(curve(name, level["bytes"], color, style))
        if number == space["main_level"] and end and level["peak_time"] is not None:
            label = f"peak {amount('bytes', level['peak'])}"
            marks.append(Mark(level["peak_time"] / 1e9, label, level["peak"], INK))
    phases = [Span(start / 1e9, stop / 1e9, *rest) for start, stop, *rest in space["phases"]]
    return Timeline(
        space["title"],
        curves[::-1],
        stack,
        marks,
        phases if end else [],
        space["limit"],
        clock=space["clock"],
        end=end,
    )


def sheet_of(report: dict[str, Any]) -> Sheet:
    panels = list(map(_panel, report["spaces"]))
    title = printable(report["command"], max(96 - len(report["outcome"]), 30)) + report["outcome"]
    about = [report["finding"]] if "finding" in report else []
    if len(panels) < report["space_count"]:
        about.insert(0, f"The {len(panels)} most urgent of {report['space_count']} spaces.")
    return Sheet(title, [[panel] for panel in panels or [Timeline("", [])]], " ".join(about))


def main(path: str) -> int:
    report = json.load(sys.stdin.buffer)
    if report["version"] != __version__:
        return _CANNOT_DRAW
    warnings.filterwarnings("ignore", "Glyph .* missing")
    try:
        static.save(static.draw(sheet_of(report)), Path(path))
    except ImportError:
        return _CANNOT_DRAW
    except OSError as error:
        print(f"floodmark: cannot write {path}: {error.strerror}", file=sys.stderr)
        return 1
    return 0
