"""A sink's rollups.json: counts and peaks for each session, rank and window of time."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from floodmark import _native
from floodmark.session import SessionSummary, new_session_id
from floodmark.telemetry import LoadedTelemetrySession, telemetry_event_to_dict
from floodmark.telemetry_sink import (
    MANIFEST_FILENAME,
    TelemetrySinkManifest,
    read_telemetry_sink_manifest,
)

__all__ = [
    "DEFAULT_ROLLUP_WINDOW_NS",
    "DEFAULT_ROLLUP_WINDOW_SECONDS",
    "ROLLUP_FILENAME",
    "TELEMETRY_ROLLUP_SCHEMA_VERSION",
    "AlertSummary",
    "CollectorHealthSummary",
    "CounterSummary",
    "OomSummary",
    "PeakValue",
    "RankRollup",
    "RollupCoverage",
    "SessionRollup",
    "TelemetryRollupFile",
    "WindowRollup",
    "build_telemetry_rollups",
    "read_telemetry_rollups",
    "resolve_telemetry_rollup_path",
    "rollup_coverage_from_manifest",
    "telemetry_rollup_file_from_dict",
    "telemetry_rollup_file_to_dict",
    "write_telemetry_rollups",
]

DEFAULT_ROLLUP_WINDOW_SECONDS = 60
DEFAULT_ROLLUP_WINDOW_NS = DEFAULT_ROLLUP_WINDOW_SECONDS * 10**9
ROLLUP_FILENAME = "rollups.json"
TELEMETRY_ROLLUP_SCHEMA_VERSION = 1


@dataclass(frozen=True)
class PeakValue:
    """A counter's highest value, and where it was first reached."""

    value: int | None = None
    timestamp_ns: int | None = None
    rank: int | None = None
    device_id: int | None = None


@dataclass(frozen=True)
class CounterSummary:
    """Peaks over all rows."""

    allocator_allocated_bytes: PeakValue = PeakValue()
    allocator_reserved_bytes: PeakValue = PeakValue()
    device_used_bytes: PeakValue = PeakValue()


@dataclass(frozen=True)
class AlertSummary:
    """`warning`, `critical` and `error` events. An error's severity is critical."""

    total_count: int = 0
    severity_counts: dict[str, int] = field(default_factory=dict)
    event_type_counts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class CollectorHealthSummary:
    """How often, and for how long, the collector was not healthy."""

    transition_count: int = 0
    degraded_count: int = 0
    recovered_count: int = 0
    degraded_time_ns: int = 0
    last_status: str | None = None


@dataclass(frozen=True)
class OomSummary:
    """The `error` events that report running out of memory."""

    marker_count: int = 0
    event_count: int = 0
    bundle_path_count: int = 0


@dataclass(frozen=True)
class RankRollup:
    """One rank. Its hidden gap is used minus reserved, over samples."""

    rank: int
    local_rank: int
    world_size: int
    event_count: int
    sample_count: int
    first_timestamp_ns: int | None
    last_timestamp_ns: int | None
    counters: CounterSummary
    hidden_gap_first_bytes: int | None = None
    hidden_gap_latest_bytes: int | None = None
    hidden_gap_peak_bytes: int | None = None
    hidden_gap_delta_bytes: int | None = None
    hidden_gap_drift_bytes_per_second: float | None = None


@dataclass(frozen=True)
class WindowRollup:
    """One window that has events. Window 0 begins with the session."""

    index: int
    start_ns: int
    end_ns: int
    event_count: int
    sample_count: int
    rank_count: int
    counters: CounterSummary
    alert_count: int = 0
    collector_transition_count: int = 0
    oom_count: int = 0


@dataclass(frozen=True)
class SessionRollup:
    """One session's retained events."""

    session: SessionSummary
    event_count: int
    sample_count: int
    first_timestamp_ns: int | None
    last_timestamp_ns: int | None
    source_count: int
    sources_loaded: list[str]
    warnings: list[str]
    counters: CounterSummary
    alerts: AlertSummary
    collector_health: CollectorHealthSummary
    oom: OomSummary
    ranks: list[RankRollup] = field(default_factory=list)
    windows: list[WindowRollup] = field(default_factory=list)


@dataclass(frozen=True)
class RollupCoverage:
    """The segments that the rollups were made from."""

    retained_segment_filenames: list[str] = field(default_factory=list)
    retained_segment_count: int = 0
    retained_event_count: int = 0
    retained_bytes: int = 0
    pruned_segment_count: int | None = None
    pruned_bytes: int | None = None


@dataclass(frozen=True)
class TelemetryRollupFile:
    """The whole file."""

    schema_version: int
    format: str
    generated_at_ns: int
    source_manifest: str | None
    source_manifest_schema_version: int | None
    window_duration_ns: int
    coverage: RollupCoverage
    sessions: list[SessionRollup] = field(default_factory=list)


def _revive(kind: Any, value: Any) -> Any:
    if get_origin(kind) is list:
        return [_revive(get_args(kind)[0], item) for item in value]
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return value
    kinds = get_type_hints(kind)
    names = (each.name for each in fields(kind))
    return kind(**{name: _revive(kinds[name], value[name]) for name in names if name in value})


def telemetry_rollup_file_from_dict(payload: Mapping[str, Any]) -> TelemetryRollupFile:
    """The reverse of `telemetry_rollup_file_to_dict`, or `ValueError`."""
    try:
        rollups: TelemetryRollupFile = _revive(TelemetryRollupFile, payload)
    except TypeError as error:
        raise ValueError(f"these are not telemetry rollups: {error}") from None
    if rollups.schema_version != TELEMETRY_ROLLUP_SCHEMA_VERSION:
        raise ValueError(f"Unsupported rollup schema_version: {rollups.schema_version!r}")
    return rollups


def telemetry_rollup_file_to_dict(rollups: TelemetryRollupFile) -> dict[str, Any]:
    """The rollups as the file holds them."""
    return asdict(rollups)


def rollup_coverage_from_manifest(
    manifest: TelemetrySinkManifest | None,
    *,
    pruned_segment_count: int | None = None,
    pruned_bytes: int | None = None,
) -> RollupCoverage:
    """The coverage that current rollups of this manifest have."""
    segments = manifest.segments if manifest else []
    return RollupCoverage(
        [segment.filename for segment in segments],
        len(segments),
        sum(segment.event_count for segment in segments),
        sum(segment.size_bytes for segment in segments),
        pruned_segment_count,
        pruned_bytes,
    )


def build_telemetry_rollups(
    sessions: Sequence[LoadedTelemetrySession],
    manifest: TelemetrySinkManifest | None,
    *,
    window_duration_ns: int = DEFAULT_ROLLUP_WINDOW_NS,
    coverage: RollupCoverage | None = None,
) -> TelemetryRollupFile:
    """Rollups of loaded sessions, as a sink makes them when it closes."""
    records = [(s.summary, [telemetry_event_to_dict(e) for e in s.events]) for s in sessions]
    made = _native.telemetry_rollups(records, window_duration_ns)
    given = {session.summary.session_id: session for session in sessions}
    for rollup in made["sessions"]:
        session = given[rollup["session"]["session_id"]]
        rollup["sources_loaded"] = session.sources_loaded
        rollup["source_count"] = len(session.sources_loaded)
        rollup["warnings"] = session.warnings
    return replace(
        telemetry_rollup_file_from_dict(made),
        source_manifest=MANIFEST_FILENAME if manifest else None,
        source_manifest_schema_version=manifest.schema_version if manifest else None,
        coverage=coverage or rollup_coverage_from_manifest(manifest),
    )


def resolve_telemetry_rollup_path(path: str | os.PathLike[str]) -> Path:
    """Where the rollups are, given a sink's directory or a file in it."""
    given = Path(path)
    in_sink = given.is_file() or (given.suffix in (".json", ".jsonl") and not given.is_dir())
    return (given.parent if in_sink else given) / ROLLUP_FILENAME


def write_telemetry_rollups(root_dir: str | os.PathLike[str], rollups: TelemetryRollupFile) -> Path:
    """Replaces the directory's rollups atomically, and returns their path."""
    path = Path(root_dir) / ROLLUP_FILENAME
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{ROLLUP_FILENAME}.{new_session_id()}.tmp")
    try:
        draft.write_text(json.dumps(asdict(rollups), indent=2, sort_keys=True) + "\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path


def read_telemetry_rollups(path: str | os.PathLike[str]) -> TelemetryRollupFile | None:
    """A sink's rollups, or None if they are missing, damaged or older than its manifest."""
    file = resolve_telemetry_rollup_path(path)
    try:
        rollups = telemetry_rollup_file_from_dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, RecursionError):
        return None
    manifest = read_telemetry_sink_manifest(file.parent)
    covered = replace(rollups.coverage, pruned_segment_count=None, pruned_bytes=None)
    current = manifest is None or covered == rollup_coverage_from_manifest(manifest)
    return rollups if current else None
