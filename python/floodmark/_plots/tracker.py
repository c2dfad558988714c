"""What a tracker has kept, as a timeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

from floodmark._plots.sheet import COLORS, DANGER, Curve, Mark, Span, Timeline, amount, thinned
from floodmark._run import Selection
from floodmark.phases import PHASE_ENTER_EVENT, PHASE_EXIT_EVENT, PhaseReplayIndex

if TYPE_CHECKING:
    from floodmark._run import Run
    from floodmark._tracking import Tracker

_MOST_MARKS = 20  # of each kind
_MOST_SPANS = 600  # at one depth: any more are a blur


def _phases(run: Run, start: int, end: int) -> list[Span]:
    session = run.summary.session_id
    events = [
        event
        for kind in (PHASE_ENTER_EVENT, PHASE_EXIT_EVENT)
        for event in run.core.events(Selection(type=kind))
    ]
    found = PhaseReplayIndex.from_events(events).spans_for(session_id=session)
    spans = []
    for depth in range(3):
        level = [span for span in found if span.depth == depth + 1]
        for span in level if len(level) <= _MOST_SPANS else ():
            stop = end if span.synthetic_end else span.end_ns
            spans.append(
                Span((span.start_ns - start) / 1e9, (stop - start) / 1e9, span.path[-1], depth)
            )
    return spans


def timeline(tracker: Tracker) -> Timeline:
    adapter, run = tracker._adapter, tracker._run
    title = f"{type(tracker).__name__} on {adapter.device or adapter.backend}"
    if run is None or not run.started:
        return Timeline(title, [], note="Not started: call start_tracking()")
    state, points = tracker._state(), run.core.series(Selection(), 0)
    if state["peak"] is not None:
        title += f": peak {amount('bytes', state['peak'])}"
    title += f" in {amount('seconds', state['duration_ns'] / 1e9)}" + " so far" * run.running
    if state["events_added"] > state["events_kept"]:
        title += f" (the last {state['events_kept']:,} events are shown)"
    if not points:
        return Timeline(title, [])
    start, end = points[0][0], points[-1][0]
    names = "resident set" if adapter.on_host else "allocated", "reserved", "used"
    curves: list[Curve] = []
    for column, name in enumerate(names, 1):
        readings = (((row[0] - start) / 1e9, row[column]) for row in points)
        curve = thinned(name, readings, COLORS[len(curves)], "line" if curves else "area")
        if curve.peak is not None and all(curve.values != other.values for other in curves):
            curves.append(curve)
    marks = [
        Mark((event["timestamp_ns"] - start) / 1e9, kind, color=color)
        for kind, color in (("warning", COLORS[5]), ("critical", DANGER), ("error", DANGER))
        for event in run.core.events(Selection(type=kind, last=_MOST_MARKS))
    ]
    phases = _phases(run, start, end)
    panel = Timeline(title, curves, marks=marks, phases=phases, limit=state["last"].total)
    if curves and curves[0].peak == state["peak"]:
        panel.mark_peak(curves[0])
    return panel
