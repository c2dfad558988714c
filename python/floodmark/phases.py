"""Phases: the handles that trackers give out, and rebuilding spans from recorded events."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from floodmark import _native
from floodmark._events import field_of, metadata_of, time_of
from floodmark._phase_handle import PhaseHandle, PhaseProtocolError, format_phase_path

__all__ = [
    "PHASE_ENTER_EVENT",
    "PHASE_EXIT_EVENT",
    "PHASE_SCOPE_ATTRIBUTES_KEY",
    "PHASE_SCOPE_METADATA_KEY",
    "PhaseAttribution",
    "PhaseBoundaryRecord",
    "PhaseHandle",
    "PhaseProtocolError",
    "PhaseReplayIndex",
    "PhaseSpan",
    "PhaseSummary",
    "attribute_active_spans",
    "format_phase_path",
    "is_phase_boundary_event",
    "merge_phase_attributions",
    "parse_phase_boundary",
    "phase_attribution_to_payload",
    "resolve_phase_for_event",
    "summarize_phase_attribution",
    "summarize_phase_resolution",
]

PHASE_ENTER_EVENT = "phase_enter"
PHASE_EXIT_EVENT = "phase_exit"
PHASE_SCOPE_METADATA_KEY = "phase_scope"
PHASE_SCOPE_ATTRIBUTES_KEY = "attributes"


@dataclass(frozen=True)
class PhaseBoundaryRecord:
    action: str
    name: str
    path: tuple[str, ...]
    depth: int
    scope_id: str
    parent_scope_id: str | None
    thread_id: int
    thread_name: str
    sequence: int
    session_id: str
    timestamp_ns: int
    attributes: dict[str, Any]


@dataclass(frozen=True)
class PhaseSpan:
    """It includes both ends. `synthetic_end` marks one that was never closed."""

    session_id: str
    rank: int
    thread_id: int
    thread_name: str
    scope_id: str
    path: tuple[str, ...]
    start_ns: int
    end_ns: int
    sequence: int
    synthetic_end: bool = False

    @property
    def depth(self) -> int:
        return len(self.path)


@dataclass(frozen=True)
class PhaseSummary:
    phase_path: str
    source: str


@dataclass(frozen=True)
class PhaseAttribution:
    phase_resolution: str
    phase_source: str | None = None
    phase_path: str | None = None
    phase_paths: list[str] = field(default_factory=list)
    scope_id: str | None = None
    thread_id: int | None = None
    thread_name: str | None = None
    phase_summary: PhaseSummary | None = None


def parse_phase_boundary(event: Any) -> PhaseBoundaryRecord | None:
    """None unless the event is a well-formed entry or exit."""
    kind = field_of(event, "event_type")
    if kind not in (PHASE_ENTER_EVENT, PHASE_EXIT_EVENT):
        return None
    scope = metadata_of(event).get(PHASE_SCOPE_METADATA_KEY)
    session_id, time = field_of(event, "session_id"), time_of(event)
    if not isinstance(scope, Mapping) or not isinstance(session_id, str) or time is None:
        return None
    path, attributes = scope.get("path"), scope.get(PHASE_SCOPE_ATTRIBUTES_KEY)
    if not (
        isinstance(path, list | tuple)
        and path
        and isinstance(scope.get("scope_id"), str)
        and all(isinstance(scope.get(key), int) for key in ("thread_id", "sequence"))
    ):
        return None
    return PhaseBoundaryRecord(
        action=kind.removeprefix("phase_"),
        name=str(scope.get("name", path[-1])),
        path=tuple(map(str, path)),
        depth=len(path),
        scope_id=scope["scope_id"],
        parent_scope_id=scope.get("parent_scope_id"),
        thread_id=scope["thread_id"],
        thread_name=str(scope.get("thread_name", "")),
        sequence=scope["sequence"],
        session_id=session_id,
        timestamp_ns=time,
        attributes=dict(attributes) if isinstance(attributes, Mapping) else {},
    )


def is_phase_boundary_event(event: Any) -> bool:
    return parse_phase_boundary(event) is not None


def _span(entry: PhaseBoundaryRecord, rank: int, end_ns: int, synthetic: bool) -> PhaseSpan:
    return PhaseSpan(
        entry.session_id,
        rank,
        entry.thread_id,
        entry.thread_name,
        entry.scope_id,
        entry.path,
        entry.timestamp_ns,
        end_ns,
        entry.sequence,
        synthetic,
    )


def _order(span: PhaseSpan) -> tuple[int, int]:
    return span.start_ns, span.sequence


def _unique(span: PhaseSpan, source: str) -> PhaseAttribution:
    path = format_phase_path(span.path)
    return PhaseAttribution(
        "unique", source, path, [path], span.scope_id, span.thread_id, span.thread_name
    )


def attribute_active_spans(
    spans: Sequence[PhaseSpan],
    *,
    strategy: str = "deepest_per_thread",
    origin_thread_id: int | None = None,
    origin_phase_scope_id: str | None = None,
) -> PhaseAttribution | None:
    """The phase of a moment at which these spans were open."""
    if strategy != "deepest_per_thread":
        raise ValueError(f"Unsupported phase attribution strategy: {strategy}")
    if named := [span for span in spans if span.scope_id == origin_phase_scope_id]:
        return _unique(named[0], "exact")
    if local := [span for span in spans if span.thread_id == origin_thread_id]:
        return _unique(max(local, key=_order), "thread_local")
    by_depth = sorted(spans, key=lambda span: (span.depth, *_order(span)))
    deepest = list({(span.rank, span.thread_id): span for span in by_depth}.values())
    if len(deepest) <= 1:
        return _unique(deepest[0], "heuristic") if deepest else None
    paths = sorted({format_phase_path(span.path) for span in deepest})
    likely = PhaseSummary(format_phase_path(max(deepest, key=_order).path), "heuristic")
    return PhaseAttribution(
        "ambiguous", phase_paths=paths, phase_summary=likely if len(paths) > 1 else None
    )


def _pair(boundaries: list[PhaseBoundaryRecord], rank: int, last_ns: int) -> list[PhaseSpan]:
    scopes = {(b.thread_id, b.scope_id): number for number, b in enumerate(boundaries)}
    rows = [
        (b.timestamp_ns, b.sequence, scopes[b.thread_id, b.scope_id], b.action == "enter")
        for b in boundaries
    ]
    paired = _native.spans_pair(rows, last_ns)
    return [_span(boundaries[at], rank, end, unclosed) for at, end, unclosed in paired]


class _Group:
    """One rank's spans."""

    def __init__(self, spans: Iterable[PhaseSpan]) -> None:
        self.spans = sorted(spans, key=_order)
        self._index = _native.spans_index([(span.start_ns, span.end_ns) for span in self.spans])

    def __reduce__(self) -> tuple[Any, ...]:
        return _Group, (self.spans,)

    def active(self, time: int) -> list[PhaseSpan]:
        return [self.spans[at] for at in reversed(_native.spans_open(self._index, int(time)))]


class PhaseReplayIndex:
    """The phases of recorded events, by session and rank."""

    def __init__(self, intervals_by_group: Mapping[tuple[str, int], Sequence[PhaseSpan]]) -> None:
        self._groups = {key: _Group(spans) for key, spans in sorted(intervals_by_group.items())}

    @classmethod
    def from_events(cls, events: Iterable[Any]) -> PhaseReplayIndex:
        boundaries: dict[tuple[str, int], list[PhaseBoundaryRecord]] = {}
        ends: dict[tuple[str, int], int] = {}
        for event in events:
            key = field_of(event, "session_id"), field_of(event, "rank") or 0
            ends[key] = max(ends.get(key, 0), time_of(event) or 0)
            if boundary := parse_phase_boundary(event):
                boundaries.setdefault(key, []).append(boundary)
        return cls({key: _pair(found, key[1], ends[key]) for key, found in boundaries.items()})

    def _select(self, session_id: str, rank: int | None) -> list[_Group]:
        if rank is not None:
            return [group] if (group := self._groups.get((session_id, rank))) else []
        return [group for key, group in self._groups.items() if key[0] == session_id]

    def spans_for(self, *, session_id: str, rank: int | None = None) -> list[PhaseSpan]:
        return [span for group in self._select(session_id, rank) for span in group.spans]

    def active_spans(
        self, *, timestamp_ns: int, session_id: str, rank: int | None = None
    ) -> list[PhaseSpan]:
        return [s for group in self._select(session_id, rank) for s in group.active(timestamp_ns)]

    def resolve(
        self,
        *,
        timestamp_ns: int,
        session_id: str | None,
        rank: int | None = None,
        origin_thread_id: int | None = None,
        origin_phase_scope_id: str | None = None,
    ) -> PhaseAttribution | None:
        """The phase that a moment belongs to."""
        if session_id is None:
            return None
        spans = self.active_spans(timestamp_ns=timestamp_ns, session_id=session_id, rank=rank)
        return attribute_active_spans(
            spans, origin_thread_id=origin_thread_id, origin_phase_scope_id=origin_phase_scope_id
        )

    def resolve_for_event(self, event: Any) -> PhaseAttribution | None:
        time, metadata = time_of(event), metadata_of(event)
        if time is None:
            return None
        thread_id, scope_id = (
            field_of(event, hint) or metadata.get(hint)
            for hint in ("origin_thread_id", "origin_phase_scope_id")
        )
        return self.resolve(
            timestamp_ns=time,
            session_id=field_of(event, "session_id"),
            rank=field_of(event, "rank"),
            origin_thread_id=thread_id,
            origin_phase_scope_id=scope_id,
        )


def resolve_phase_for_event(index: PhaseReplayIndex | None, event: Any) -> PhaseAttribution | None:
    return index.resolve_for_event(event) if index else None


def merge_phase_attributions(
    first: PhaseAttribution | None, second: PhaseAttribution | None
) -> PhaseAttribution | None:
    """The one if they agree or the other is None; else an ambiguous one with the paths of both."""
    if first is None or second is None or first == second:
        return first or second
    paths = {*first.phase_paths, *second.phase_paths, first.phase_path, second.phase_path}
    return PhaseAttribution("ambiguous", phase_paths=sorted(filter(None, paths)))


def summarize_phase_resolution(
    *,
    phase_resolution: str | None,
    phase_path: str | None = None,
    phase_paths: Sequence[str] | None = None,
) -> str | None:
    if phase_resolution == "ambiguous" and phase_paths:
        return "(ambiguous) " + " | ".join(phase_paths)
    return (phase_path or next(iter(phase_paths or ()), None)) if phase_resolution else None


def summarize_phase_attribution(attribution: PhaseAttribution | None) -> str | None:
    """Such as `train / forward`, `(likely) train` or `(ambiguous) load | train`."""
    if attribution is None:
        return None
    if attribution.phase_summary:
        return f"(likely) {attribution.phase_summary.phase_path}"
    return summarize_phase_resolution(
        phase_resolution=attribution.phase_resolution,
        phase_path=attribution.phase_path,
        phase_paths=attribution.phase_paths,
    )


def phase_attribution_to_payload(attribution: PhaseAttribution | None) -> dict[str, Any] | None:
    if attribution is None:
        return None
    return {key: value for key, value in asdict(attribution).items() if value is not None}
