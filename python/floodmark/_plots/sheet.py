"""What a picture shows, whichever library draws it. Sizes are bytes, and None is unknown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from floodmark import _native

# Okabe and Ito's palette, as in the HTML report. It holds under the common colour blindnesses.
COLORS = ("#3b8fd0", "#e69f00", "#1fae84", "#cc79a7", "#8fd0f5", "#e2702a", "#e6d94a")
INK, DIM, GRID, REST, DANGER = "#1d2430", "#66707f", "#e6eaf0", "#b9c1cd", "#c62f3e"
MOST_BARS = 20

_STEPS = 2000  # about one for each pixel
_SIZES = [("B", 1.0), *((f"{prefix}iB", 1024.0**n) for n, prefix in enumerate("KMGTP", 1))]
_TIMES = [("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0)]
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

Value = float | None
Style = Literal["area", "line", "dashed", "dots", "faint"]
Quantity = Literal["bytes", "seconds", "count"]


class Unit(NamedTuple):
    name: str
    size: float

    def scale(self, values: Iterable[Value]) -> list[Value]:
        return [None if value is None else value / self.size for value in values]

    def title(self, what: str) -> str:
        return f"{what} ({self.name})" if self.name else what


def unit_for(quantity: Quantity, most: float) -> Unit:
    if quantity == "count":
        return Unit("", 1)
    if quantity == "seconds" and not most:
        return Unit("s", 1)
    units = _SIZES if quantity == "bytes" else _TIMES
    # 200 s reads better than 3.3 min.
    fitting = [u for u in units if abs(most) >= u[1] * (5 if u[0] in ("min", "h") else 1)]
    return Unit(*(fitting or units[:1])[-1])


def amount(quantity: Quantity, value: Value) -> str:
    """As in "1.5 GiB"."""
    if value is None:
        return "unknown"
    unit = unit_for(quantity, value)
    return f"{value / unit.size:,.{0 if unit.name in ('', 'B') else 1}f} {unit.name}".rstrip()


def printable(text: object, width: int = 120) -> str:
    """One line, which loses its middle if it is too long."""
    line = _UNPRINTABLE.sub(" ", str(text))
    return line if len(line) <= width else f"{line[: width // 2]}…{line[-(width - 1) // 2 :]}"


@dataclass
class Curve:
    """Each value holds from its time until the next."""

    label: str
    times: list[float]
    values: list[Value]
    color: str
    style: Style = "line"

    @property
    def peak(self) -> Value:
        return max((value for value in self.values if value is not None), default=None)

    def lone_points(self) -> list[int]:
        """The known values that last no time, and that no line leads to."""
        times, values = self.times, self.values
        return [
            i
            for i, value in enumerate(values)
            if value is not None
            and (i == 0 or values[i - 1] is None)
            and (i + 1 == len(values) or (values[i + 1] is None and times[i + 1] == times[i]))
        ]

    def outline(self) -> tuple[list[float], list[Value]]:
        """The corners of the steps, with None at each gap."""
        corners: list[tuple[float, Value]] = []
        for time, value in zip(self.times, self.values, strict=True):
            if corners and corners[-1][1] is not None and corners[-1][0] != time:
                corners.append((time, corners[-1][1]))
            if not corners or corners[-1] != (time, value):
                corners.append((time, value))
        return [time for time, _ in corners], [value for _, value in corners]


def thinned(
    label: str,
    readings: Iterable[tuple[float, Value]],
    color: str,
    style: Style = "line",
) -> Curve:
    """A curve from any number of (seconds, bytes), which keeps their peaks and troughs."""
    rows = sorted(((round(time * 1e9), size) for time, size in readings), key=lambda row: row[0])
    if style == "dots":
        rows = [row for time, size in rows for row in ((time, size), (time, None))]
    curve = Curve(label, [], [], color, style)
    for time, low, high, last in _native.plot_thin(rows, _STEPS):
        sizes = [high] if style == "dots" or low == high == last else [low, high, last]
        curve.times += [time / 1e9] * len(sizes)
        curve.values += sizes
    if curve.times and style != "dots" and rows[-1][0] / 1e9 > curve.times[-1]:
        curve.times.append(rows[-1][0] / 1e9)
        curve.values.append(curve.values[-1])
    return curve


class Mark(NamedTuple):
    time: float
    label: str
    value: Value = None  # a point on a curve; without one, a line across the panel
    color: str = DANGER


class Span(NamedTuple):
    start: float
    end: float
    label: str
    depth: int = 0


@dataclass
class Timeline:
    title: str
    curves: list[Curve]
    stack: list[Curve] = field(default_factory=list)  # from the bottom, at the same times
    marks: list[Mark] = field(default_factory=list)
    phases: list[Span] = field(default_factory=list)
    limit: Value = None
    note: str = ""  # said in the middle of the panel
    clock: bool = True  # else the times only put the readings in order
    end: float = 0.0

    def __post_init__(self) -> None:
        self.curves = [curve for curve in self.curves if curve.peak is not None]
        self.end = max([self.end, *(curve.times[-1] for curve in self.curves + self.stack)])
        if not self.note and not self.curves and not self.stack:
            self.note = "No readings"
        elif not self.note and not self.end:
            self.note = "Only one reading"

    @property
    def highest(self) -> float:
        sums = (sum(v or 0 for v in column) for column in zip(*self._layers(), strict=True))
        return max(
            [
                0.0,
                *sums,
                *(curve.peak or 0 for curve in self.curves),
                *(mark.value or 0 for mark in self.marks),
            ]
        )

    def _layers(self) -> list[list[Value]]:
        return [layer.values for layer in self.stack]

    @property
    def shown_limit(self) -> Value:
        """A limit far above the curves would flatten them."""
        return self.limit if self.limit and self.limit <= 2.5 * self.highest else None

    @property
    def top(self) -> float:
        return 1.12 * max(self.highest, self.shown_limit or 0) or 1.0

    @property
    def units(self) -> tuple[Unit, Unit]:
        across = unit_for("seconds" if self.clock else "count", self.end)
        return across, unit_for("bytes", self.top)

    @property
    def time_title(self) -> str:
        return self.units[0].title("time" if self.clock else "readings, in order")

    def phase_colors(self) -> dict[str, str]:
        labels = dict.fromkeys(span.label for span in self.phases)
        return {label: COLORS[i % len(COLORS)] for i, label in enumerate(labels)}

    def mark_peak(self, curve: Curve) -> None:
        if curve.peak is not None and self.end:
            time = curve.times[curve.values.index(curve.peak)]
            self.marks.append(Mark(time, f"peak {amount('bytes', curve.peak)}", curve.peak, INK))


@dataclass
class Bars:
    """From the top."""

    title: str
    quantity: Quantity
    labels: list[str]
    values: list[Value]
    color: str = COLORS[0]

    @property
    def unit(self) -> Unit:
        return unit_for(self.quantity, max((abs(v or 0) for v in self.values), default=0))


def ranked(title: str, quantity: Quantity, values: dict[str, Value], color: str) -> Bars:
    """The largest first, and no more than can be read."""
    names = sorted(values, key=lambda name: -abs(values[name] or 0))[:MOST_BARS]
    if len(names) < len(values):
        title += f" (top {len(names)} of {len(values):,})"
    return Bars(title, quantity, names, [values[name] for name in names], color)


@dataclass
class Heat:
    """A table whose cells are shaded from nothing to the most in their column."""

    title: str
    rows: list[str]
    columns: list[tuple[str, Quantity]]
    cells: list[list[Value]]

    def shades(self) -> list[list[Value]]:
        tops = [max(abs(v or 0) for v in column) or 1 for column in zip(*self.cells, strict=True)]
        return [
            [None if v is None else abs(v) / top for v, top in zip(row, tops, strict=True)]
            for row in self.cells
        ]

    def texts(self) -> list[list[str]]:
        return [
            [amount(quantity, v) for v, (_, quantity) in zip(row, self.columns, strict=True)]
            for row in self.cells
        ]


Panel = Timeline | Bars | Heat


@dataclass
class Sheet:
    title: str
    rows: Sequence[Sequence[Panel]]
    subtitle: str = ""
    size: tuple[float, float] | None = None  # inches


def inches(row: Sequence[Panel]) -> float:
    """How high a row of panels should be."""

    def needed(panel: Panel) -> float:
        if isinstance(panel, Timeline):
            return 1.5 if not panel.highest else max(3.6, 2.6 + 0.36 * len(panel.stack))
        return 1.1 + 0.34 * len(panel.labels if isinstance(panel, Bars) else panel.rows)

    return max(map(needed, row))
