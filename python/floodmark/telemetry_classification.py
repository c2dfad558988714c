"""What kind of thing a telemetry event tells of."""

from __future__ import annotations

from typing import Any

from floodmark._events import field_of, metadata_of

__all__ = [
    "ALERT_EVENT_TYPES",
    "COLLECTOR_DEGRADED_STATUSES",
    "COLLECTOR_TRANSITION_TYPES",
    "event_backend",
    "event_severity",
    "is_alert_event",
    "is_collector_degradation_event",
    "is_oom_event",
]

ALERT_EVENT_TYPES = frozenset({"warning", "critical", "error"})
COLLECTOR_DEGRADED_STATUSES = frozenset({"degraded", "unhealthy"})
COLLECTOR_TRANSITION_TYPES = frozenset({"collector_degraded", "collector_recovered"})


def _stated(event: Any, key: str) -> str:
    value = metadata_of(event).get(key)
    return value.strip().lower() if isinstance(value, str) else ""


def event_backend(event: Any) -> str:
    return _stated(event, "backend") or "unknown"


def event_severity(event: Any) -> str:
    """The metadata's, if it states one."""
    by_type = {"warning": "warning", "critical": "critical", "error": "critical"}
    return _stated(event, "severity") or by_type.get(field_of(event, "event_type"), "info")


def is_alert_event(event: Any) -> bool:
    severe = event_severity(event) in ("warning", "critical")
    return severe or field_of(event, "event_type") in ALERT_EVENT_TYPES


def is_collector_degradation_event(event: Any) -> bool:
    unwell = _stated(event, "collector_health_status") in COLLECTOR_DEGRADED_STATUSES
    return unwell or field_of(event, "event_type") == "collector_degraded"


def is_oom_event(event: Any) -> bool:
    marked = metadata_of(event).keys() & {"oom_reason", "oom_dump_path"}
    return field_of(event, "event_type") == "error" and bool(marked)
