"""Reading an event, whether it is a record, a telemetry event or a TrackingEvent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def field_of(event: Any, name: str, default: Any = None) -> Any:
    return event.get(name, default) if isinstance(event, Mapping) else getattr(event, name, default)


def time_of(event: Any) -> int | None:
    exact, seconds = field_of(event, "timestamp_ns"), field_of(event, "timestamp")
    if isinstance(exact, int):
        return exact
    return int(seconds * 1e9) if isinstance(seconds, int | float) else None


def metadata_of(event: Any) -> Mapping[str, Any]:
    metadata = field_of(event, "metadata")
    return metadata if isinstance(metadata, Mapping) else {}
