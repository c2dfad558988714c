"""Draws a sheet with Plotly."""

from __future__ import annotations

import html
from pathlib import Path
from typing import Any

from floodmark._adapters import require
from floodmark._plots.sheet import (
    DANGER,
    DIM,
    GRID,
    INK,
    Bars,
    Curve,
    Heat,
    Sheet,
    Timeline,
    amount,
    inches,
    printable,
)

_DOTS_PER_INCH = 100


def _literal(text: str, width: int = 120) -> str:
    """Plotly reads tags, entities, formulas between dollars and "%{...}" in any text."""
    escaped = html.escape(printable(text, width), quote=False)
    return escaped.replace("$", "&#36;").replace("%{", "%&#123;")


def _translucent(color: str, alpha: float) -> str:
    return f"rgba({', '.join(str(part) for part in bytes.fromhex(color[1:]))}, {alpha})"


def _curve(figure: Any, cell: dict[str, int], panel: Timeline, curve: Curve) -> None:
    across, up = panel.units
    dots = curve.style == "dots"
    times, values = (curve.times, curve.values) if dots else curve.outline()
    name = _literal(curve.label, 48)
    figure.add_scatter(
        x=across.scale(times),
        y=up.scale(values),
        name=name,
        legendgroup=name,
        showlegend=all(trace.name != name for trace in figure.data),
        mode="markers" if dots else "lines+markers" if curve.lone_points() else "lines",
        line={
            "color": curve.color,
            "width": 1 if curve.style == "faint" else 2,
            "dash": "dash" if curve.style == "dashed" else "solid",
        },
        # Plotly fills across gaps, which would show memory where none was read.
        fill="tozeroy" if curve.style == "area" and None not in values else None,
        fillcolor=_translucent(curve.color, 0.18),
        hovertemplate=f"%{{y:,.2f}} {up.name} at %{{x:,.2f}} {across.name}",
        **cell,
    )


def _timeline(figure: Any, cell: dict[str, int], panel: Timeline) -> None:
    across, up = panel.units
    for curve in panel.curves:
        _curve(figure, cell, panel, curve)
    if limit := panel.shown_limit:
        text = f"limit {amount('bytes', limit)}"
        figure.add_hline(limit / up.size, line_color=DANGER, annotation_text=text, **cell)
    for mark in panel.marks:
        x, text = mark.time / across.size, _literal(mark.label)
        if mark.value is None:
            line = {"color": mark.color, "dash": "dot", "width": 1}
            figure.add_vline(x, line=line, annotation_text=text, **cell)
        else:
            side = -45 if mark.time > panel.end / 2 else 45
            figure.add_annotation(x=x, y=mark.value / up.size, text=text, ax=side, ay=-16, **cell)
    if panel.note:
        middle = {"x": 0.5, "y": 0.5, "xref": "x domain", "yref": "y domain"}
        figure.add_annotation(text=_literal(panel.note), showarrow=False, **middle, **cell)
    figure.update_xaxes(title_text=panel.time_title, showgrid=False, **cell)
    figure.update_yaxes(title_text=up.title("memory"), range=[0, panel.top / up.size], **cell)


def _name_rows(figure: Any, cell: dict[str, int], labels: list[str]) -> None:
    """By number: names that shorten alike, or look like dates, must keep rows of their own."""
    figure.update_yaxes(
        tickvals=list(range(len(labels))),
        ticktext=[_literal(label, 48) for label in labels],
        range=[len(labels) - 0.5, -0.5],
        showgrid=False,
        zeroline=False,
        ticksuffix=" ",
        **cell,
    )


def _bars(figure: Any, cell: dict[str, int], panel: Bars) -> None:
    figure.add_bar(
        x=panel.unit.scale(panel.values),
        y=list(range(len(panel.labels))),
        text=[amount(panel.quantity, value) for value in panel.values],
        hovertext=[_literal(label) for label in panel.labels],
        hoverinfo="text",
        name=_literal(panel.title),
        orientation="h",
        textposition="outside",
        cliponaxis=False,
        marker_color=panel.color,
        showlegend=False,
        **cell,
    )
    _name_rows(figure, cell, panel.labels)
    lengths = [0, *(length or 0 for length in panel.unit.scale(panel.values))]
    extent = [1.4 * min(lengths), 1.4 * max(lengths) or 1]  # with room for the labels
    figure.update_xaxes(title_text=panel.unit.name, range=extent, **cell)


def _heat(figure: Any, cell: dict[str, int], panel: Heat) -> None:
    figure.add_heatmap(
        x=[name for name, _ in panel.columns],
        z=panel.shades(),
        text=panel.texts(),
        texttemplate="%{text}",
        hoverinfo="text",
        colorscale="Blues",
        zmin=0,
        zmax=1,
        showscale=False,
        **cell,
    )
    _name_rows(figure, cell, panel.rows)


def draw(sheet: Sheet) -> Any:
    """A row has one panel, or as many as the widest row."""
    heights = [inches(row) for row in sheet.rows]
    columns = max(map(len, sheet.rows))
    whole = [{"colspan": columns}, *[None] * (columns - 1)]
    figure = require("plotly.subplots").make_subplots(
        len(heights),
        columns,
        specs=[whole if len(row) == 1 else [{}] * columns for row in sheet.rows],
        row_heights=heights,
        vertical_spacing=1.1 / sum(heights) if len(heights) > 1 else 0,
        horizontal_spacing=0.16,
        subplot_titles=[_literal(panel.title) for row in sheet.rows for panel in row],
    )
    figure.update_annotations(font_size=14)
    for number, row in enumerate(sheet.rows, 1):
        for column, panel in enumerate(row, 1):
            cell = {"row": number, "col": column}
            if isinstance(panel, Timeline):
                _timeline(figure, cell, panel)
            elif isinstance(panel, Bars):
                _bars(figure, cell, panel)
            else:
                _heat(figure, cell, panel)
    title = f"<b>{_literal(sheet.title)}</b>"
    if sheet.subtitle:
        title += f'<br><span style="font-size:13px;color:{DIM}">{_literal(sheet.subtitle)}</span>'
    figure.update_layout(
        template="plotly_white",
        title={"text": title, "x": 0.01},
        font_color=INK,
        height=_DOTS_PER_INCH * (sum(heights) + 0.6 * len(heights) + 0.8),
    )
    figure.update_xaxes(gridcolor=GRID)
    return figure.update_yaxes(gridcolor=GRID)


def save(figure: Any, path: Path) -> None:
    """One page that needs no network."""
    page = figure.to_html(include_plotlyjs=True, config={"displaylogo": False})
    path.write_text(page, encoding="utf-8")
