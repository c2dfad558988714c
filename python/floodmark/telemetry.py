"""Telemetry events: checking, converting and loading them. Bad data is always a `ValueError`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from floodmark import _native
from floodmark._identity import resolve_distributed_identity
from floodmark.session import SessionSummary, _preference, stable_legacy_session_id
from floodmark.telemetry_model import (
    ProjectedTelemetryRecord,
    project_telemetry_mapping,
    unique_projected_correlations,
    unique_projected_resources,
)

__all__ = [
    "OPTIONAL_V2_FIELDS",
    "OPTIONAL_V3_FIELDS",
    "OPTIONAL_V4_FIELDS",
    "REQUIRED_V2_FIELDS",
    "REQUIRED_V3_FIELDS",
    "REQUIRED_V4_FIELDS",
    "SCHEMA_VERSION_LATEST",
    "SCHEMA_VERSION_V2",
    "SCHEMA_VERSION_V3",
    "SCHEMA_VERSION_V4",
    "UNKNOWN_HOST",
    "UNKNOWN_PID",
    "LoadedTelemetrySession",
    "ProjectedTelemetryRecord",
    "TelemetryEvent",
    "TelemetryEventLike",
    "TelemetryEventV2",
    "TelemetryEventV3",
    "TelemetryEventV4",
    "load_telemetry_events",
    "load_telemetry_sessions",
    "project_telemetry_event",
    "project_telemetry_events",
    "resolve_distributed_identity",
    "telemetry_event_from_record",
    "telemetry_event_to_dict",
    "validate_telemetry_record",
]

SCHEMA_VERSION_V2 = 2
SCHEMA_VERSION_V3 = 3
SCHEMA_VERSION_V4 = 4
SCHEMA_VERSION_LATEST = SCHEMA_VERSION_V3
"""What is written, unless a counter is unknown."""

_EXPORT_ORDER = _native.TELEMETRY_KEYS
OPTIONAL_V2_FIELDS = OPTIONAL_V3_FIELDS = OPTIONAL_V4_FIELDS = (
    "job_id",
    "rank",
    "local_rank",
    "world_size",
)
REQUIRED_V3_FIELDS = tuple(key for key in _EXPORT_ORDER if key not in OPTIONAL_V3_FIELDS)
REQUIRED_V4_FIELDS = REQUIRED_V3_FIELDS
REQUIRED_V2_FIELDS = tuple(key for key in REQUIRED_V3_FIELDS if key != "session_id")
UNKNOWN_HOST, UNKNOWN_PID = "unknown", -1  # in legacy rows that have neither


@dataclass
class TelemetryEventV2:
    """An event of schema 2, which has no session id."""

    schema_version: int
    timestamp_ns: int
    event_type: str
    collector: str
    sampling_interval_ms: int
    pid: int
    host: str
    device_id: int
    allocator_allocated_bytes: int
    allocator_reserved_bytes: int
    allocator_active_bytes: int | None
    allocator_inactive_bytes: int | None
    allocator_change_bytes: int
    device_used_bytes: int
    device_free_bytes: int | None
    device_total_bytes: int | None
    context: str | None
    job_id: str | None = None
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate(self, SCHEMA_VERSION_V2)


@dataclass
class TelemetryEventV3:
    """An event of schema 3 or 4. Allocated, reserved, change and used can be None only in 4."""

    schema_version: int
    session_id: str
    timestamp_ns: int
    event_type: str
    collector: str
    sampling_interval_ms: int
    pid: int
    host: str
    device_id: int
    allocator_allocated_bytes: int | None
    allocator_reserved_bytes: int | None
    allocator_active_bytes: int | None
    allocator_inactive_bytes: int | None
    allocator_change_bytes: int | None
    device_used_bytes: int | None
    device_free_bytes: int | None
    device_total_bytes: int | None
    context: str | None
    job_id: str | None = None
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate(self, SCHEMA_VERSION_V3, SCHEMA_VERSION_V4)


class TelemetryEventV4(TelemetryEventV3):
    """An event of schema 4, whose `metadata["memory_capabilities"]` says what was measured."""

    def __post_init__(self) -> None:
        _validate(self, SCHEMA_VERSION_V4)


TelemetryEvent = TelemetryEventV3
TelemetryEventLike = TelemetryEventV2 | TelemetryEventV3


@dataclass
class LoadedTelemetrySession:
    """A session's events in order of time, with the files that held them."""

    summary: SessionSummary
    events: list[TelemetryEvent]
    sources_loaded: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def telemetry_records(self) -> list[ProjectedTelemetryRecord]:
        return project_telemetry_events(self.events)

    def resources(self) -> list[dict[str, Any]]:
        return unique_projected_resources(self.telemetry_records())

    def correlations(self) -> list[dict[str, Any]]:
        return unique_projected_correlations(self.telemetry_records())


def _validate(event: TelemetryEventLike, *versions: int) -> None:
    if event.schema_version not in versions:
        raise ValueError(
            f"Unsupported schema_version for {type(event).__name__}: {event.schema_version!r}"
        )
    validate_telemetry_record(vars(event))


def _checked(**values: Any) -> TelemetryEvent:
    """An event from values that the library has checked already."""
    newer = values["schema_version"] == SCHEMA_VERSION_V4
    event = object.__new__(TelemetryEventV4 if newer else TelemetryEventV3)
    event.__dict__ = values
    return event


def validate_telemetry_record(record: Mapping[str, Any]) -> None:
    """Raises `ValueError`, naming the key, unless the record is valid under schema 2, 3 or 4."""
    if isinstance(record, Mapping) and "schema_version" not in record:
        raise ValueError("Missing required telemetry fields: schema_version")
    _native.telemetry_decode(record, False, "", 0)


def telemetry_event_to_dict(event: TelemetryEventLike) -> dict[str, Any]:
    """The event's record, with its keys in export order."""
    record = {key: getattr(event, key) for key in _EXPORT_ORDER if hasattr(event, key)}
    record["metadata"] = dict(event.metadata)
    return record


def telemetry_event_from_record(
    record: Mapping[str, Any],
    permissive_legacy: bool = True,
    default_collector: str = "legacy.unknown",
    default_sampling_interval_ms: int = 0,
    default_session_id: str | None = None,
) -> TelemetryEvent:
    """An event from a record of schema 2 to 4, or from a legacy one with no `schema_version`."""
    values = _native.telemetry_decode(
        record, permissive_legacy, default_collector, default_sampling_interval_ms
    )
    if "schema_version" in record:
        values["metadata"] = dict(record["metadata"])
    if values["session_id"] is None:
        values["session_id"] = default_session_id or stable_legacy_session_id(
            "record", values["host"], values["pid"]
        )
    return _checked(**values)


def load_telemetry_sessions(
    path: str | os.PathLike[str], permissive_legacy: bool = True, events_key: str | None = None
) -> list[LoadedTelemetrySession]:
    """The sessions in an export, a sink, a bundle or a directory of these, the default first."""
    os.stat(path)  # A missing file is an OSError, not bad data.
    found, warnings = _native.telemetry_load(
        os.fsencode(path), permissive_legacy, events_key, _checked
    )
    sessions = [
        LoadedTelemetrySession(
            SessionSummary(**summary),
            sorted(events, key=attrgetter("timestamp_ns")),
            sources,
            list(warnings),
        )
        for summary, events, sources in found
    ]
    return sorted(sessions, key=_preference)


def load_telemetry_events(
    path: str | os.PathLike[str],
    permissive_legacy: bool = True,
    events_key: str | None = None,
    session_id: str | None = None,
) -> list[TelemetryEvent]:
    """The events of the named session, or else of the default among those that have any."""
    sessions = load_telemetry_sessions(path, permissive_legacy, events_key)
    if session_id is None:
        return next((session.events for session in sessions if session.events), [])
    for session in sessions:
        if session.summary.session_id == session_id:
            return session.events
    raise ValueError(f"Requested session_id not found in {os.fspath(path)}: {session_id}")


def _as_version_4(record: dict[str, Any]) -> dict[str, Any]:
    """An older record does not say what its collector could measure, so its counters must."""
    metadata, collector = record["metadata"], record["collector"]
    named = [b for b in ("cuda", "rocm", "mps", "cpu", "tensorflow", "jax") if b in collector]
    counters = [f"allocator_{name}" for name in ("allocated", "reserved", "active", "inactive")]
    counters += ["device_used", "device_free", "device_total"]
    capabilities = {
        "backend": metadata.get("backend") or [*named, "unknown"][0],
        "telemetry_collector": collector,
        "sampling_source": metadata.get("sampling_source", "legacy"),
        **{f"supports_{name}": record[f"{name}_bytes"] is not None for name in counters},
        "supports_native_allocator_history": False,
        "supports_fragmentation_analysis": True,
        "supports_allocator_attribution": True,
        "supports_bounded_profiling": False,
    }
    metadata = {
        **metadata,
        "memory_capabilities": metadata.get("memory_capabilities", capabilities),
    }
    return {**record, "schema_version": SCHEMA_VERSION_V4, "metadata": metadata}


def project_telemetry_event(
    event: TelemetryEventLike | Mapping[str, Any],
) -> ProjectedTelemetryRecord:
    """An event, or a record of any schema, in a shape that suits log and trace stores."""
    record = event if isinstance(event, Mapping) else telemetry_event_to_dict(event)
    checked = telemetry_event_to_dict(telemetry_event_from_record(record))
    return project_telemetry_mapping(_as_version_4(checked))


def project_telemetry_events(
    events: Iterable[TelemetryEventLike | Mapping[str, Any]],
) -> list[ProjectedTelemetryRecord]:
    return list(map(project_telemetry_event, events))
