"""Telemetry events in a shape that suits log and trace stores, whatever their back end."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal

__all__ = [
    "TELEMETRY_PROJECTION_SCHEMA_VERSION",
    "ProjectedTelemetryRecord",
    "project_telemetry_mapping",
    "projected_record_to_dict",
    "unique_projected_correlations",
    "unique_projected_resources",
]

TELEMETRY_PROJECTION_SCHEMA_VERSION: Literal[1] = 1

_IDENTITY = ("job_id", "rank", "local_rank", "world_size")
_COUNTERS = {
    "sampling_interval_ms": "sampling.interval_ms",
    **{
        f"{group}_{name}_bytes": f"memory.{group}.{name}_bytes"
        for group, names in (
            ("allocator", "allocated reserved active inactive change"),
            ("device", "used free total"),
        )
        for name in names.split()
    },
}
_ROUTINE = "start stop sample phase_enter phase_exit collector_recovered"
_SEVERITIES = {
    **dict.fromkeys(_ROUTINE.split(), "info"),
    **{name: name for name in ("warning", "critical", "error")},
    "collector_degraded": "warning",
}


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return MappingProxyType({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _thawed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _thawed(item) for key, item in value.items()}
    return list(map(_thawed, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class ProjectedTelemetryRecord:
    """Its mappings are read-only copies. `record_id` is a hash of the event."""

    schema_version: Literal[1]
    record_id: str
    timestamp_ns: int
    observed_timestamp_ns: int
    session_id: str
    source_kind: str
    event_type: str
    stage: str | None
    severity: str | None
    severity_text: str | None
    body: str | None
    resource: Mapping[str, Any] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    correlation: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("resource", "attributes", "correlation"):
            object.__setattr__(self, name, _frozen(getattr(self, name)))


def _word(value: object) -> str | None:
    return value.strip().lower() or None if isinstance(value, str) else None


def _source_kind(record: Mapping[str, Any], metadata: Mapping[str, Any]) -> str:
    collector = _word(record.get("collector")) or ""
    named = [kind for kind in ("cuda", "rocm", "mps", "cpu", "tensorflow") if kind in collector]
    device = record.get("device_id")
    fallback = "gpu" if isinstance(device, int) and device >= 0 else "other"
    return _word(metadata.get("backend")) or [*named, fallback][0]


def _picked(source: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: source[key] for key in keys if key in source}


def project_telemetry_mapping(
    record: Mapping[str, Any], *, observed_timestamp_ns: int | None = None
) -> ProjectedTelemetryRecord:
    """Projects a record as it is. `project_telemetry_event` also checks and upgrades it."""
    if missing := {"timestamp_ns", "session_id", "event_type"} - record.keys():
        raise ValueError(f"Missing required telemetry fields: {', '.join(sorted(missing))}")
    metadata = record.get("metadata") or {}
    scope = metadata.get("phase_scope")
    scope = scope if isinstance(scope, Mapping) else {}
    links = _picked(scope, "scope_id", "parent_scope_id", "sequence")
    kind = _source_kind(record, metadata)
    text = json.dumps(_thawed(record), sort_keys=True, default=str)
    return ProjectedTelemetryRecord(
        TELEMETRY_PROJECTION_SCHEMA_VERSION,
        f"telemetry-{hashlib.sha256(text.encode()).hexdigest()[:32]}",
        record["timestamp_ns"],
        record["timestamp_ns"] if observed_timestamp_ns is None else observed_timestamp_ns,
        record["session_id"],
        kind,
        record["event_type"],
        scope.get("name"),
        _word(metadata.get("severity")) or _SEVERITIES.get(record["event_type"]),
        metadata.get("severity_text"),
        record.get("context"),
        {
            "source_kind": kind,
            **_picked(record, "collector", "host", "pid", "device_id", *_IDENTITY),
        },
        {**metadata, **{name: record[key] for key, name in _COUNTERS.items() if key in record}},
        {
            **_picked(record, "session_id", *_IDENTITY),
            **{f"phase.{key}": value for key, value in links.items() if value is not None},
        },
    )


def projected_record_to_dict(record: ProjectedTelemetryRecord) -> dict[str, Any]:
    return {key: _thawed(value) for key, value in vars(record).items()}


def _unique(mappings: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    plain = map(_thawed, mappings)
    return list({json.dumps(one, sort_keys=True, default=str): one for one in plain}.values())


def unique_projected_resources(records: Iterable[ProjectedTelemetryRecord]) -> list[dict[str, Any]]:
    return _unique(record.resource for record in records)


def unique_projected_correlations(
    records: Iterable[ProjectedTelemetryRecord],
) -> list[dict[str, Any]]:
    return _unique(record.correlation for record in records)
