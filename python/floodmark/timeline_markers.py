"""The moments and spans of a session that are worth marking on a timeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from floodmark._events import field_of, metadata_of, time_of
from floodmark.phases import PhaseReplayIndex, format_phase_path
from floodmark.telemetry_classification import is_oom_event

if TYPE_CHECKING:
    from floodmark.telemetry import LoadedTelemetrySession

__all__ = [
    "MARKER_KIND_ALERT",
    "MARKER_KIND_COLLECTOR",
    "MARKER_KIND_LIFECYCLE",
    "MARKER_KIND_OOM",
    "MARKER_KIND_PHASE",
    "MARKER_SEVERITY_CRITICAL",
    "MARKER_SEVERITY_INFO",
    "MARKER_SEVERITY_WARNING",
    "MARKER_SOURCE_PHASE_REPLAY",
    "MARKER_SOURCE_TELEMETRY_EVENT",
    "TimelineMarker",
    "derive_session_timeline_markers",
    "derive_timeline_markers",
    "timeline_marker_to_dict",
]

MARKER_KIND_ALERT = "alert"
MARKER_KIND_COLLECTOR = "collector"
MARKER_KIND_LIFECYCLE = "lifecycle"
MARKER_KIND_OOM = "oom"
MARKER_KIND_PHASE = "phase"
MARKER_SEVERITY_CRITICAL = "critical"
MARKER_SEVERITY_INFO = "info"
MARKER_SEVERITY_WARNING = "warning"
MARKER_SOURCE_PHASE_REPLAY = "phase_replay"
MARKER_SOURCE_TELEMETRY_EVENT = "telemetry_event"

_POINTS = {
    "start": (MARKER_KIND_LIFECYCLE, MARKER_SEVERITY_INFO),
    "stop": (MARKER_KIND_LIFECYCLE, MARKER_SEVERITY_INFO),
    "collector_degraded": (MARKER_KIND_COLLECTOR, MARKER_SEVERITY_WARNING),
    "collector_recovered": (MARKER_KIND_COLLECTOR, MARKER_SEVERITY_INFO),
    "warning": (MARKER_KIND_ALERT, MARKER_SEVERITY_WARNING),
    "critical": (MARKER_KIND_ALERT, MARKER_SEVERITY_CRITICAL),
    "error": (MARKER_KIND_ALERT, MARKER_SEVERITY_CRITICAL),
}


@dataclass(frozen=True)
class TimelineMarker:
    session_id: str
    start_ns: int
    end_ns: int | None
    kind: str
    source: str
    severity: str
    label: str
    rank: int | None = None
    local_rank: int | None = None
    world_size: int | None = None
    event_type: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def is_interval(self) -> bool:
        return self.end_ns is not None


def _point(event: Any) -> TimelineMarker | None:
    event_type, session_id = field_of(event, "event_type"), field_of(event, "session_id")
    if event_type not in _POINTS or not session_id or (time := time_of(event)) is None:
        return None
    kind, severity = _POINTS[event_type]
    metadata = dict(metadata_of(event))
    if is_oom_event(event):
        kind = MARKER_KIND_OOM
    return TimelineMarker(
        session_id,
        time,
        None,
        kind,
        MARKER_SOURCE_TELEMETRY_EVENT,
        severity,
        field_of(event, "context") or event_type.replace("_", " ").capitalize(),
        field_of(event, "rank"),
        field_of(event, "local_rank"),
        field_of(event, "world_size"),
        event_type,
        metadata,
    )


def _phases(events: Sequence[Any]) -> list[TimelineMarker]:
    index = PhaseReplayIndex.from_events(events)
    ranks = {(field_of(e, "session_id"), field_of(e, "rank") or 0): e for e in events}
    return [
        TimelineMarker(
            session_id,
            span.start_ns,
            span.end_ns,
            MARKER_KIND_PHASE,
            MARKER_SOURCE_PHASE_REPLAY,
            MARKER_SEVERITY_INFO,
            f"Phase: {format_phase_path(span.path)}",
            rank,
            field_of(event, "local_rank"),
            field_of(event, "world_size"),
            "phase",
            {
                "phase_path": list(span.path),
                "scope_id": span.scope_id,
                "thread_id": span.thread_id,
                "thread_name": span.thread_name,
                "sequence": span.sequence,
                "synthetic_end": span.synthetic_end,
            },
        )
        for (session_id, rank), event in ranks.items()
        for span in index.spans_for(session_id=session_id, rank=rank)
    ]


def derive_timeline_markers(
    events: Sequence[Any], *, include_phase_markers: bool = True
) -> list[TimelineMarker]:
    """In order of time."""
    events = list(events)
    markers = [marker for marker in map(_point, events) if marker]
    if include_phase_markers:
        markers += _phases(events)
    return sorted(markers, key=lambda marker: marker.start_ns)


def derive_session_timeline_markers(
    session: LoadedTelemetrySession, *, include_phase_markers: bool = True
) -> list[TimelineMarker]:
    return derive_timeline_markers(session.events, include_phase_markers=include_phase_markers)


def timeline_marker_to_dict(marker: TimelineMarker) -> dict[str, Any]:
    return asdict(marker)
