"""One session of a tracker: the C tracker, its sink, and the Python threads that serve it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from floodmark import _native
from floodmark._adapters import Adapter, Reading
from floodmark.session import SessionSummary, now_ns, update_session_summary

if TYPE_CHECKING:
    from floodmark.telemetry_sink import AppendOnlyTelemetrySink

# fm_track_dialect and fm_history.
DEVICE, HOST, PLAIN = range(3)
EVENTS, SAMPLES, ALERTS = range(3)

SINK_KEYS = (
    "rollover_count",
    "pruned_segment_count",
    "pruned_bytes",
    "final_retained_files",
    "final_retained_bytes",
)

_STOP_TIMEOUT = 5.0  # seconds
_DELIVERY_TIMEOUT = 1.0
_LONGEST = 1 << 60


class Selection(NamedTuple):
    """fm_selection."""

    history: int = EVENTS
    window: int = 0
    type: str | None = None
    alerts_only: bool = False
    since_ns: int = 0
    last: int = 0


def nanoseconds(seconds: float) -> int:
    """A positive span that C can add to a clock."""
    return max(1, int(min(seconds * 1e9, _LONGEST)))


def warn(message: str, *arguments: object, traceback: bool = False) -> None:
    import logging

    logging.getLogger("floodmark").warning(message, *arguments, exc_info=traceback)


def _describe(error: BaseException) -> str:
    text = str(error) or type(error).__name__
    return text.encode(errors="backslashreplace").decode().replace("\0", " ")


def _spawn(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def _outlasts(thread: threading.Thread | None, timeout: float) -> bool:
    if thread is None or thread is threading.current_thread():
        return False
    thread.join(timeout)
    return thread.is_alive()


class _Phases(threading.local):
    """Each thread, with its open phases."""

    def __init__(self) -> None:
        self.here: tuple[threading.Thread, list[object]] = threading.current_thread(), []


class Run:
    """It can take events before `start`, for a tracker that was never started."""

    def __init__(
        self,
        adapter: Adapter,
        summary: SessionSummary,
        *,
        interval: float,
        history: int,
        dialect: int,
        metadata: dict[str, Any],
        sink: AppendOnlyTelemetrySink | None = None,
    ) -> None:
        self.adapter, self.summary, self.sink = adapter, summary, sink
        self.running = self.started = False
        # Set in a forked child, which must not touch `core`.
        self.abandoned = False
        self.phases = _Phases()
        hooked = adapter.listen()
        # Whether only Python can read the source.
        self.polled = not (hooked or adapter.on_host)
        self._stuck = False
        self._lost_before = self._lost_events()
        self._courier: threading.Thread | None = None
        self._poller: threading.Thread | None = None
        record = {
            "timestamp_ns": 0,
            "session_id": summary.session_id,
            "collector": adapter.collector,
            "sampling_interval_ms": round(nanoseconds(interval) / 1e6),
            "device_id": adapter.device_id,
            "metadata": metadata,
        }
        for name in ("pid", "host", "job_id", "rank", "local_rank", "world_size"):
            record[name] = getattr(summary, name)
        self.core = _native.Tracker(
            record=record,
            dialect=dialect,
            interval_ns=nanoseconds(interval),
            history=min(history, _LONGEST),
            on_host=adapter.on_host,
            gpu=None if adapter.on_host else adapter.gpu_identity(),
            torch_device=adapter.device_id if hooked else -1,
            sink=sink,
        )

    def supply(self, tick: bool = False) -> None:
        """Hands the adapter's reading, or its failure, to C."""
        core = self.core
        if self.adapter.on_host or self._stuck or not (tick or core.wants_supply()):
            return
        try:
            reading = self.adapter.read()
            error = reading.error
            if reading.allocated is None and reading.used is None:
                error = error or "the source gave no reading"
            core.supply(reading[:8], error, " ".join(reading.missing) or None, tick)
        except (Exception, SystemExit) as failure:
            core.supply(Reading(None)[:8], _describe(failure), None, tick)

    def read(self) -> Reading:
        """The counters now, with the driver's."""
        self.supply()
        return Reading(*self.core.read())

    def note(self, event_type: str, context: str, metadata: dict[str, Any] | None = None) -> None:
        self.supply()
        self.core.note(event_type, context, metadata or {})

    def _poll(self) -> None:
        while not self.abandoned and self.core.await_tick():
            self.supply(tick=True)

    def start(self, deliver: Callable[[Run], None]) -> None:
        """`deliver` runs on a thread of its own until the stop."""
        if self.sink:
            self.sink.start_session(self.summary)
        self.running = self.started = True
        try:
            self.supply()
            self.core.start()
            self._courier = _spawn("floodmark-alerts", lambda: deliver(self))
            if not self.adapter.on_host:
                self._poller = _spawn("floodmark-poller", self._poll)
        except BaseException:
            self.stop("incomplete")
            raise

    def stop(self, status: str) -> None:
        self.running = False
        self.core.halt()
        try:
            self._stuck = _outlasts(self._poller, _STOP_TIMEOUT)
            self.supply()
        finally:
            self.core.stop()
            status = self._close_sink(status)
            self.summary = update_session_summary(self.summary, status=status, ended_at_ns=now_ns())
        if self._stuck:
            raise TimeoutError(f"the sampler was still busy after {_STOP_TIMEOUT:g} s")

    def await_delivery(self) -> None:
        """Gives the callbacks a moment for the last alerts."""
        _outlasts(self._courier, _DELIVERY_TIMEOUT)

    def _lost_events(self) -> int:
        return int(self.sink.failure_diagnostics()["dropped_records"]) if self.sink else 0

    def _close_sink(self, status: str) -> str:
        if not self.sink:
            return status
        try:
            self.sink.close(session_status=status)
        except OSError as error:
            warn("The telemetry sink is incomplete: %s", error)
            return "incomplete"
        return "incomplete" if self._lost_events() > self._lost_before else status

    def export(self, selection: Selection, filename: str | os.PathLike[str], csv: bool) -> None:
        with open(filename, "wb", buffering=0) as file:
            self.core.export(selection, csv, file.fileno(), os.fsencode(filename))
