"""Sessions: one start-to-stop run of a tracker, and how it ended."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, fields, replace

from floodmark import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, TypeVar

    _Session = TypeVar("_Session")

__all__ = [
    "SESSION_STATUSES",
    "SESSION_STATUS_COMPLETED",
    "SESSION_STATUS_INCOMPLETE",
    "SESSION_STATUS_INTERRUPTED",
    "SESSION_STATUS_RUNNING",
    "SessionSummary",
    "create_session_summary",
    "finalize_session_summary",
    "infer_session_summary_from_events",
    "new_session_id",
    "normalize_session_status",
    "now_ns",
    "select_default_loaded_session",
    "select_default_session",
    "session_summary_from_dict",
    "session_summary_to_dict",
    "sort_session_summaries",
    "stable_legacy_session_id",
    "update_session_summary",
]

SESSION_STATUS_RUNNING = "running"
SESSION_STATUS_COMPLETED = "completed"
SESSION_STATUS_INTERRUPTED = "interrupted"
SESSION_STATUS_INCOMPLETE = "incomplete"

_PREFERENCE = ("completed", "interrupted", "incomplete", "running")
SESSION_STATUSES = frozenset(_PREFERENCE)

_KEEP: Any = object()


@dataclass(frozen=True)
class SessionSummary:
    """Who recorded a session, when, and how it ended. Times are Unix nanoseconds."""

    session_id: str
    status: str
    started_at_ns: int
    ended_at_ns: int | None
    host: str
    pid: int
    job_id: str | None = None
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    source: str = "stormlog.session"

    def __post_init__(self) -> None:
        object.__setattr__(self, "status", normalize_session_status(self.status))
        if not isinstance(self.session_id, str) or not self.session_id.strip():
            raise ValueError("session_id must be a non-empty string")


def now_ns() -> int:
    """Unix time in nanoseconds."""
    return time.time_ns()


def new_session_id() -> str:
    """A new version 4 UUID."""
    return _native.unique_id()


def stable_legacy_session_id(*parts: object) -> str:
    """The id of events that name no session: the same parts always give the same id."""
    return _native.legacy_id(os.fsencode("::".join(map(str, parts))))


def normalize_session_status(value: object) -> str:
    """One of the four statuses, or `ValueError`."""
    status = value.strip().lower() if isinstance(value, str) else ""
    if status not in SESSION_STATUSES:
        raise ValueError(f"Unsupported session status {value!r}: use {', '.join(_PREFERENCE)}")
    return status


def create_session_summary(
    *,
    source: str,
    status: str = SESSION_STATUS_RUNNING,
    session_id: str | None = None,
    started_at_ns: int | None = None,
    ended_at_ns: int | None = None,
    host: str | None = None,
    pid: int | None = None,
    job_id: str | None = None,
    rank: int = 0,
    local_rank: int = 0,
    world_size: int = 1,
) -> SessionSummary:
    """A summary that, unless told otherwise, is of a new session of this process."""
    return SessionSummary(
        session_id=session_id or new_session_id(),
        status=status,
        started_at_ns=now_ns() if started_at_ns is None else started_at_ns,
        ended_at_ns=ended_at_ns,
        host=host or os.uname().nodename,
        pid=os.getpid() if pid is None else pid,
        job_id=job_id,
        rank=rank,
        local_rank=local_rank,
        world_size=world_size,
        source=source,
    )


def update_session_summary(
    summary: SessionSummary,
    *,
    status: str | None = None,
    ended_at_ns: int | None = _KEEP,
    source: str | None = None,
) -> SessionSummary:
    """A copy with the given fields changed. `ended_at_ns=None` clears the end."""
    return replace(
        summary,
        status=summary.status if status is None else status,
        ended_at_ns=summary.ended_at_ns if ended_at_ns is _KEEP else ended_at_ns,
        source=summary.source if source is None else source,
    )


def finalize_session_summary(
    summary: SessionSummary, *, ended_at_ns: int | None = None
) -> SessionSummary:
    """A copy that has ended. A running session becomes completed; another keeps its status."""
    running = summary.status == SESSION_STATUS_RUNNING
    return update_session_summary(
        summary,
        status=SESSION_STATUS_COMPLETED if running else None,
        ended_at_ns=now_ns() if ended_at_ns is None else ended_at_ns,
    )


def session_summary_to_dict(summary: SessionSummary) -> dict[str, Any]:
    """The summary as a manifest holds it."""
    return {field.name: getattr(summary, field.name) for field in fields(SessionSummary)}


def session_summary_from_dict(payload: Mapping[str, Any]) -> SessionSummary:
    """The reverse of `session_summary_to_dict`. Unknown keys are ignored."""
    known = {f.name: payload[f.name] for f in fields(SessionSummary) if f.name in payload}
    for key in ("session_id", "status", "started_at_ns"):
        if known.get(key) is None:
            raise ValueError(f"a session summary needs {key}")
    for key in ("started_at_ns", "ended_at_ns", "pid", "rank", "local_rank", "world_size"):
        if known.get(key) is not None and type(known[key]) is not int:
            raise ValueError(f"{key} must be an integer, not {known[key]!r}")
    given = {key: value for key, value in known.items() if value is not None}
    return SessionSummary(**{"ended_at_ns": None, "host": "unknown", "pid": -1, **given})


def infer_session_summary_from_events(
    *,
    session_id: str,
    events: Iterable[Any],
    source: str,
    fallback_status: str = SESSION_STATUS_INCOMPLETE,
) -> SessionSummary:
    """A summary of events that came without one. Only a `stop` event proves it completed."""
    ordered = sorted(events, key=lambda event: event.timestamp_ns)
    if not ordered:
        return SessionSummary(session_id, fallback_status, 0, None, "unknown", -1, source=source)
    stopped = any(event.event_type == "stop" for event in ordered)
    identity = ("host", "pid", "job_id", "rank", "local_rank", "world_size")
    return SessionSummary(
        session_id,
        SESSION_STATUS_COMPLETED if stopped else fallback_status,
        ordered[0].timestamp_ns,
        ordered[-1].timestamp_ns if stopped else None,
        source=source,
        **{key: getattr(ordered[0], key) for key in identity},
    )


def _preference(session: Any) -> tuple[int, int, str]:
    summary: SessionSummary = getattr(session, "summary", session)
    latest = summary.started_at_ns if summary.ended_at_ns is None else summary.ended_at_ns
    return _PREFERENCE.index(summary.status), -latest, summary.session_id


def sort_session_summaries(summaries: Iterable[SessionSummary]) -> list[SessionSummary]:
    """Completed, then interrupted, incomplete and running; within a status, the latest first."""
    return sorted(summaries, key=_preference)


def select_default_session(sessions: Iterable[_Session]) -> _Session | None:
    """The first in the order of `sort_session_summaries`, of summaries or of loaded sessions."""
    return min(sessions, key=_preference, default=None)


select_default_loaded_session = select_default_session
