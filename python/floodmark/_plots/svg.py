"""Draws a timeline with no library, in the text colour of whichever page shows it."""

from __future__ import annotations

import html
import math

from floodmark._plots.sheet import DANGER, INK, Curve, Timeline, amount, printable

_WIDTH, _LEFT, _RIGHT, _TOP, _HEIGHT, _LANE = 820, 66, 690, 34, 190, 16


def _text(x: float, y: float, text: str, anchor: str = "start", more: str = "") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="currentColor" {more}>{html.escape(printable(text))}</text>'


def _ticks(most: float) -> list[float]:
    if most <= 0:
        return [0]
    power = 10.0 ** math.floor(math.log10(most / 6))
    step = next(power * n for n in (1, 2, 5, 10, 20) if most / (power * n) <= 6)
    return [step * i for i in range(int(most / step) + 1)]


class _Drawing:
    def __init__(self, panel: Timeline) -> None:
        self.panel, self.top = panel, panel.top
        self.roof = _TOP + _LANE * max((span.depth + 1 for span in panel.phases), default=0)
        self.floor = self.roof + _HEIGHT
        self.parts = [_text(0, 16, panel.title, more='font-size="14" font-weight="600"')]
        self.keys: dict[str, str] = {}

    def x(self, time: float) -> float:
        part = time / self.panel.end if self.panel.end else 0.5
        return _LEFT + (_RIGHT - _LEFT) * min(max(part, 0), 1)

    def y(self, size: float) -> float:
        return self.floor - _HEIGHT * size / self.top

    def path(self, course: str, stroke: str, more: str = "") -> None:
        self.parts.append(f'<path d="{course}" fill="none" stroke="{stroke}" {more}/>')

    def dot(self, time: float, size: float, color: str) -> None:
        centre = f'cx="{self.x(time):.1f}" cy="{self.y(size):.1f}"'
        self.parts.append(f'<circle {centre} r="3" fill="{color}"/>')

    def axes(self) -> None:
        across, up = self.panel.units
        for tick in _ticks(self.top / up.size):
            y = self.y(tick * up.size)
            self.path(f"M{_LEFT} {y:.1f}H{_RIGHT}", "currentColor", 'opacity=".14"')
            self.parts.append(_text(_LEFT - 8, y + 4, f"{tick:g} {up.name}", "end", 'opacity=".7"'))
        for tick in _ticks(self.panel.end / across.size):
            x, label = self.x(tick * across.size), f"{tick:g} {across.name}"
            self.parts.append(_text(x, self.floor + 18, label, "middle", 'opacity=".7"'))

    def curve(self, curve: Curve) -> None:
        runs: list[list[str]] = [[]]
        for time, size in zip(*curve.outline(), strict=True):
            if size is None:
                runs.append([])
            else:
                runs[-1].append(f"{self.x(time):.1f} {self.y(size):.1f}")
        for run in filter(None, runs):
            course = "M" + " ".join(run)
            if curve.style == "area":
                closed = f"{course}V{self.floor}H{run[0].split()[0]}Z"
                self.parts.append(f'<path d="{closed}" fill="{curve.color}" opacity=".2"/>')
            self.path(course, curve.color, 'stroke-width="1.5"')
        for i in curve.lone_points():
            self.dot(curve.times[i], curve.values[i] or 0, curve.color)
        self.keys[curve.label] = curve.color

    def phases(self) -> None:
        colors = self.panel.phase_colors()
        for span in self.panel.phases:
            left, y = self.x(span.start), _TOP + span.depth * _LANE - 4
            width = max(self.x(span.end) - left - 0.5, 0.5)
            box = f'x="{left:.1f}" y="{y}" width="{width:.1f}" height="{_LANE - 2}"'
            tip = f"<title>{html.escape(printable(span.label))}</title>"
            self.parts.append(f'<rect {box} fill="{colors[span.label]}" opacity=".35">{tip}</rect>')
            if (room := int(width / 6.5)) >= min(len(span.label), 8):
                name = printable(span.label, room)
                self.parts.append(_text(left + width / 2, y + 11, name, "middle", 'font-size="10"'))

    def marks(self) -> None:
        if limit := self.panel.shown_limit:
            self.path(f"M{_LEFT} {self.y(limit):.1f}H{_RIGHT}", DANGER)
            self.keys[f"limit {amount('bytes', limit)}"] = DANGER
        for mark in self.panel.marks:
            x, color = self.x(mark.time), "currentColor" if mark.color == INK else mark.color
            if mark.value is None:
                self.path(f"M{x:.1f} {self.roof}V{self.floor}", color, 'stroke-dasharray="2 3"')
                self.keys[mark.label] = color
            else:
                self.dot(mark.time, mark.value, color)
                side = "end" if mark.time > self.panel.end / 2 else "start"
                self.parts.append(_text(x, self.y(mark.value) - 7, mark.label, side))

    def legend(self) -> None:
        for row, (label, color) in enumerate(self.keys.items()):
            y = self.roof + 8 + 18 * row
            self.path(f"M{_RIGHT + 12} {y - 4}h14", color, 'stroke-width="3"')
            self.parts.append(_text(_RIGHT + 32, y, label))


def draw(panel: Timeline) -> str:
    drawing = _Drawing(panel)
    height = 48
    if panel.curves:
        drawing.axes()
        drawing.phases()
        for curve in panel.curves:
            drawing.curve(curve)
        drawing.marks()
        drawing.legend()
        height = drawing.floor + 28
    if panel.note:
        x, y = ((_LEFT + _RIGHT) / 2, drawing.floor - _HEIGHT / 2) if panel.curves else (0, 38)
        drawing.parts.append(_text(x, y, panel.note, "middle" if x else "start", 'opacity=".7"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" viewBox="0 0 {_WIDTH} {height}" '
        f'aria-label="{html.escape(printable(panel.title))}" font-family="sans-serif" '
        f'font-size="11" style="width:100%;max-width:{_WIDTH}px">{"".join(drawing.parts)}</svg>'
    )
