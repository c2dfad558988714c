"""The append-only sink: a directory of JSONL segments that outlives the process writing it."""

from __future__ import annotations

import atexit
import os
import weakref
from dataclasses import dataclass, field
from pathlib import Path

from floodmark import _native
from floodmark._identity import resolve_distributed_identity
from floodmark._run import SINK_KEYS
from floodmark.session import SessionSummary, create_session_summary, normalize_session_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

__all__ = [
    "MANIFEST_FILENAME",
    "SEGMENT_PREFIX",
    "SEGMENT_SUFFIX",
    "SINK_SCHEMA_VERSION",
    "AppendOnlyTelemetrySink",
    "TelemetrySinkConfig",
    "TelemetrySinkManifest",
    "TelemetrySinkSegment",
    "read_telemetry_sink_manifest",
    "resolve_telemetry_sink_manifest_path",
    "resolve_telemetry_sink_segment_paths",
]

MANIFEST_FILENAME = "manifest.json"
SEGMENT_PREFIX = "segment-"
SEGMENT_SUFFIX = ".jsonl"
SINK_SCHEMA_VERSION = 2

_MIB = 1 << 20
_SOURCE = "stormlog.telemetry_sink"


class _Default(int):
    """A default that can be told from the same number when it is passed."""


@dataclass
class TelemetrySinkConfig:
    """Where a sink writes, and its limits.

    With the rollover limits and `retention_max_files` all left alone, only
    `retention_max_total_bytes` decides what is kept: eight default segments hold far less.
    """

    root_dir: str | os.PathLike[str]
    flush_every_events: int = 50
    flush_every_seconds: float = 2.0
    rollover_max_bytes: int = 64 * _MIB
    rollover_max_events: int = 10000
    retention_max_files: int = _Default(8)
    retention_max_total_bytes: int = 512 * _MIB
    write_rollups: bool = True
    rollup_window_seconds: float = 60
    max_buffer_bytes: int | None = None
    failure_backoff_seconds: float = 1.0
    failure_backoff_max_seconds: float = 60.0

    def __post_init__(self) -> None:
        self.root_dir = Path(self.root_dir)
        for name, value in vars(self).items():
            if name not in ("root_dir", "write_rollups") and value is not None and not value > 0:
                raise ValueError(f"{name} must be > 0, not {value!r}")
        if self.retention_max_total_bytes < self.rollover_max_bytes:
            raise ValueError("retention_max_total_bytes must be >= rollover_max_bytes")
        if self.failure_backoff_max_seconds < self.failure_backoff_seconds:
            raise ValueError("failure_backoff_max_seconds must be >= failure_backoff_seconds")


@dataclass
class TelemetrySinkSegment:
    """One JSONL file of a sink."""

    filename: str
    event_count: int
    size_bytes: int
    closed: bool
    session_id: str | None = None


@dataclass
class TelemetrySinkManifest:
    """What a sink's manifest.json lists."""

    schema_version: int
    format: str
    sessions: list[SessionSummary] = field(default_factory=list)
    segments: list[TelemetrySinkSegment] = field(default_factory=list)


def _limit(value: float, unit: float = 1) -> int:
    return max(1, int(min(value * unit, 1 << 60)))


def _open(config: TelemetrySinkConfig) -> object:
    by_size_alone = (
        isinstance(config.retention_max_files, _Default)
        and config.rollover_max_events == TelemetrySinkConfig.rollover_max_events
        and config.rollover_max_bytes == TelemetrySinkConfig.rollover_max_bytes
    )
    return _native.sink_open(
        os.fsencode(config.root_dir),
        _limit(config.flush_every_events),
        _limit(config.flush_every_seconds, 1e9),
        _limit(config.rollover_max_bytes),
        _limit(config.rollover_max_events),
        0 if by_size_alone else _limit(config.retention_max_files),
        _limit(config.retention_max_total_bytes),
        config.write_rollups,
        _limit(config.rollup_window_seconds, 1e9),
        0 if config.max_buffer_bytes is None else _limit(config.max_buffer_bytes),
        _limit(config.failure_backoff_seconds, 1e9),
        _limit(config.failure_backoff_max_seconds, 1e9),
    )


class AppendOnlyTelemetrySink:
    """Creates or recovers a sink's directory, which other processes may be writing to as well.

    Records that cannot be written wait in memory and are tried again. Only `flush(force=True)` and
    `close()` raise `OSError` for that, and only if `max_buffer_bytes` is None; the rest log it.
    """

    def __init__(self, config: TelemetrySinkConfig) -> None:
        self.config = config
        self.root_dir = Path(config.root_dir)
        self._handle = _open(config)
        self._logged: str | None = None
        _sinks.add(self)

    def start_session(self, summary: SessionSummary | None = None) -> SessionSummary:
        """Begins a session, unless one is open, and returns the open one."""
        session = self.current_session()
        if session is None:
            _native.sink_start(self._handle, summary or create_session_summary(source=_SOURCE))
            self._diagnose()
        return session or self.current_session() or self.start_session(summary)

    def current_session(self) -> SessionSummary | None:
        """The open session."""
        session = _native.sink_session(self._handle)
        return None if session is None else SessionSummary(**session)

    def append(self, record: Mapping[str, Any]) -> None:
        """Adds a record, and writes a batch if one is due. `ValueError` for another session's."""
        session_id = record.get("session_id") or None
        if session_id is not None and not isinstance(session_id, str):
            raise ValueError(f"session_id must be a string, not {session_id!r}")
        if not _native.sink_is_open(self._handle):
            try:
                identity = resolve_distributed_identity(metadata=record)
            except ValueError:  # A sink stores records without judging them.
                identity = {}
            self.start_session(
                create_session_summary(source=_SOURCE, session_id=session_id, **identity)
            )
        _native.sink_append(self._handle, session_id, record)
        self.flush()

    def flush(self, force: bool = False) -> None:
        """Writes what is buffered: now with `force`, else if its count or age is at the limit."""
        self._write(lambda: _native.sink_flush(self._handle, force), insist=force)

    def close(self, session_status: str = "completed") -> None:
        """Ends the open session, as `incomplete` if records were lost. Another can then start."""
        status = normalize_session_status(session_status)
        self._write(lambda: _native.sink_close(self._handle, status), insist=True)

    def get_diagnostics(self) -> dict[str, int]:
        """This writer's rollovers and pruning, and what the directory holds."""
        figures = self._diagnose()
        return {key: figures[key] for key in SINK_KEYS}

    def failure_diagnostics(self) -> dict[str, Any]:
        """What is buffered, what was dropped, and the failures to write."""
        return {key: value for key, value in self._diagnose().items() if key not in SINK_KEYS}

    def _write(self, action: Callable[[], None], *, insist: bool) -> None:
        try:
            action()
        except OSError:
            self._diagnose()
            if insist and self.config.max_buffer_bytes is None:
                raise
        else:
            if insist:
                self._diagnose()

    def _diagnose(self) -> dict[str, Any]:
        """Also logs each new kind of trouble once, as the sink's own thread cannot."""
        figures = _native.sink_diagnose(self._handle)
        trouble = figures["last_flush_error"] or ""
        if figures["dropped_records"]:
            trouble = f"records were dropped: {trouble or 'its buffer was full'}"
        if trouble and trouble != self._logged:
            import logging

            self._logged = trouble
            logging.getLogger(__name__).warning("Telemetry sink %s: %s", self.root_dir, trouble)
        return figures


_sinks: weakref.WeakSet[AppendOnlyTelemetrySink] = weakref.WeakSet()


@atexit.register
def _flush_all() -> None:
    for sink in list(_sinks):
        try:
            sink.flush(force=True)
        except OSError:  # It has been logged.
            continue


def _directory_of(path: str | os.PathLike[str]) -> Path | None:
    given = Path(path)
    if given.is_dir():
        return given
    segment = given.name.startswith(SEGMENT_PREFIX) and given.suffix == SEGMENT_SUFFIX
    return given.parent if segment or given.name == MANIFEST_FILENAME else None


def resolve_telemetry_sink_manifest_path(path: str | os.PathLike[str]) -> Path | None:
    """The manifest, given a sink's directory, manifest or segment."""
    directory = _directory_of(path)
    manifest = None if directory is None else directory / MANIFEST_FILENAME
    return manifest if manifest is not None and manifest.is_file() else None


def read_telemetry_sink_manifest(path: str | os.PathLike[str]) -> TelemetrySinkManifest | None:
    """The manifest's content, or None if it is missing or damaged."""
    directory = _directory_of(path)
    found = None if directory is None else _native.sink_manifest(os.fsencode(directory))
    if found is None:
        return None
    return TelemetrySinkManifest(
        found["schema_version"],
        found["format"],
        [SessionSummary(**session) for session in found["sessions"]],
        [TelemetrySinkSegment(**segment) for segment in found["segments"]],
    )


def resolve_telemetry_sink_segment_paths(path: str | os.PathLike[str]) -> list[Path]:
    """A sink's segments in order, listed or not. A JSONL file gives just itself."""
    given = Path(path)
    if given.suffix == SEGMENT_SUFFIX and given.is_file():
        return [given]
    directory = _directory_of(given)
    if directory is None:
        return []
    return [directory / name for name in _native.sink_segments(os.fsencode(directory))]
