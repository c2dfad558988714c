"""Recognising an out-of-memory error, and saving what led up to it."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from floodmark import _native
from floodmark._bundle import Bundle, Evidence
from floodmark._environment import system_info
from floodmark._oom_evidence import parse_message, text_of
from floodmark._run import warn
from floodmark.session import SessionSummary, session_summary_to_dict

__all__ = [
    "OOMExceptionClassification",
    "OOMFlightRecorder",
    "OOMFlightRecorderConfig",
    "classify_oom_exception",
]

_PREFIX = "oom_dump_"
_PATTERNS = (
    "out of memory",
    "resource exhausted",
    "failed to allocate",
    "allocation failed",
    "memoryerror",
    "std::bad_alloc",
)


@dataclass(frozen=True)
class OOMExceptionClassification:
    is_oom: bool
    reason: str | None


@dataclass(frozen=True)
class OOMFlightRecorderConfig:
    """A limit on dumps that is not positive is off."""

    enabled: bool = False
    dump_dir: str = "oom_dumps"
    buffer_size: int = 10000
    max_dumps: int = 5
    max_total_mb: int = 256


def _reason(error: BaseException) -> str | None:
    for kind in type(error).__mro__:
        if kind.__name__ == "OutOfMemoryError" and kind.__module__.partition(".")[0] == "torch":
            return "torch.cuda.OutOfMemoryError"
        if kind.__name__.endswith("ResourceExhaustedError"):
            return "tensorflow.ResourceExhaustedError"
    message, is_memory_error = parse_message(error), isinstance(error, MemoryError)
    if message and not message["fatal"] and not is_memory_error:
        return None
    text = text_of(error).lower()
    for pattern in _PATTERNS:
        if pattern in text:
            return f"message_pattern:{pattern}"
    if is_memory_error:
        return "MemoryError"
    return f"message_format:{message['backend']}" if message else None


def classify_oom_exception(exc: BaseException) -> OOMExceptionClassification:
    """By its type, else by its message. It imports no framework."""
    reason = _reason(exc)
    return OOMExceptionClassification(reason is not None, reason)


def _size(directory: Path) -> int:
    size = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


class OOMFlightRecorder:
    """Keeps the latest events, and writes them into a bundle on request."""

    def __init__(
        self,
        config: OOMFlightRecorderConfig,
        *,
        system_info_provider: Callable[[], dict[str, Any]] | None = None,
    ) -> None:
        self.config = config
        self._system_info = system_info_provider or system_info
        self._events: deque[dict[str, Any]] = deque(maxlen=max(config.buffer_size, 1))
        self._numbers = count(1)

    def record_event(self, event: Mapping[str, Any]) -> None:
        self._events.append(dict(event))

    def snapshot_events(self) -> list[dict[str, Any]]:
        return [dict(event) for event in self._events.copy()]

    def clear(self) -> None:
        self._events.clear()

    def dump(
        self,
        *,
        reason: str,
        exception: BaseException,
        context: str | None,
        backend: str,
        metadata: Mapping[str, Any] | None = None,
        session_summary: SessionSummary | None = None,
    ) -> str | None:
        """Writes a bundle and returns its path, or None if the recorder is off."""
        if not self.config.enabled:
            return None
        return self._write(
            reason=reason,
            exception=exception,
            context=context,
            backend=backend,
            metadata=dict(metadata or {}),
            session=session_summary,
            events=self.snapshot_events(),
        )

    def _create(self, backend: str, now: time.struct_time) -> Path:
        root = Path(self.config.dump_dir)
        root.mkdir(parents=True, exist_ok=True)
        label = "".join(letter if letter.isalnum() else "_" for letter in backend)
        stem = f"{_PREFIX}{time.strftime('%Y%m%dT%H%M%SZ', now)}_{os.getpid()}_{label}"
        # Another recorder, or another host's process, may have taken a name.
        while True:
            path = root / f"{stem}_{next(self._numbers)}"
            with suppress(FileExistsError):
                path.mkdir()
                return path

    def _write(
        self,
        *,
        reason: str,
        exception: BaseException,
        context: str | None,
        backend: str,
        metadata: dict[str, Any],
        session: SessionSummary | None,
        events: list[dict[str, Any]],
        evidence: Iterable[Evidence] = (),
    ) -> str:
        now = time.gmtime()
        bundle = Bundle(self._create(backend, now), metadata)
        identity = {
            "session_id": session and session.session_id,
            "session_status": session and session.status,
            "session": session and session_summary_to_dict(session),
        }
        bundle.manifest.update(
            schema_version=2,
            bundle_name=bundle.path.name,
            created_at_utc=time.strftime("%Y-%m-%dT%H:%M:%SZ", now),
            reason=reason,
            backend=backend,
            event_count=len(events),
            **identity,
        )
        details = {
            "reason": reason,
            "exception_type": type(exception).__name__,
            "exception_module": type(exception).__module__,
            "exception_message": text_of(exception),
            "context": context,
            "backend": backend,
            "captured_event_count": len(events),
            **identity,
            "custom_metadata": metadata,
        }
        try:
            # The essentials go first: the job may be killed while the rest is gathered.
            bundle.add_json("events.json", events)
            bundle.add_json("metadata.json", details)
            bundle.seal()
        except BaseException:
            shutil.rmtree(bundle.path, ignore_errors=True)
            raise
        for add in (self._add_environment, *evidence):
            try:
                add(bundle)
            except Exception as error:
                warn("Part of the OOM bundle %s is missing: %r", bundle.path, error)
        bundle.add_json("metadata.json", details)
        bundle.seal()
        self._prune(bundle.path)
        return str(bundle.path)

    def _add_environment(self, bundle: Bundle) -> None:
        environment = {"pid": os.getpid(), "cwd": os.getcwd(), "system": self._system_info()}
        bundle.add_json("environment.json", environment)

    def _prune(self, newest: Path) -> None:
        others = []
        for path in newest.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):  # another rank may be pruning too
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode) and path != newest:
                    others.append((status.st_mtime_ns, path))
        paths = [path for _, path in sorted(others)] + [newest]
        limits = int(self.config.max_total_mb * 1024 * 1024), self.config.max_dumps
        for path in paths[: _native.retention_excess(list(map(_size, paths)), *limits)]:
            shutil.rmtree(path, ignore_errors=True)
