"""What every tracker does, whatever its framework."""

from __future__ import annotations

import atexit
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from floodmark._adapters import Adapter, Reading
from floodmark._identity import resolve_distributed_identity
from floodmark._phase_handle import PhaseHandle
from floodmark._run import DEVICE, SINK_KEYS, Run, Selection, nanoseconds, warn
from floodmark.session import SessionSummary, create_session_summary

if TYPE_CHECKING:
    from floodmark._bundle import Evidence
    from floodmark.oom_flight_recorder import OOMFlightRecorder
    from floodmark.telemetry_sink import AppendOnlyTelemetrySink, TelemetrySinkConfig

_Self = TypeVar("_Self", bound="Tracker")
_trackers: weakref.WeakSet[Tracker] = weakref.WeakSet()


def check_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"{name} must be > 0, not {value!r}")


def call_safely(callback: Callable[..., object], *arguments: object) -> None:
    try:
        callback(*arguments)
    except BaseException as error:
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and isinstance(error, KeyboardInterrupt):
            raise
        warn("The callback %r failed", callback, traceback=True)


class Tracker:
    """Each start makes a new Run. A subclass gives Stormlog's names to what that records."""

    session_source = "stormlog.tracker"
    _dialect = DEVICE

    def __init__(
        self,
        adapter: Adapter,
        sampling_interval: float,
        history: int,
        identity: dict[str, Any],
        sink_config: TelemetrySinkConfig | None,
    ) -> None:
        self.sampling_interval = sampling_interval
        self.distributed_identity = resolve_distributed_identity(**identity, env=os.environ)
        self.alert_callbacks: list[Callable[[Any], object]] = []
        self.last_oom_dump_path: str | None = None
        self.oom_buffer_size = history
        self._adapter, self._history = adapter, history
        self._recorder: OOMFlightRecorder | None = None
        self._run: Run | None = None
        self._inherited = False  # it was running when this process was forked
        self._lock = threading.RLock()
        # Called on the alerts' thread about once a tick.
        self._watchers: list[Callable[[], object]] = []
        self._sink: AppendOnlyTelemetrySink | None = None
        if sink_config is not None:
            from floodmark import telemetry_sink

            self._sink = telemetry_sink.AppendOnlyTelemetrySink(sink_config)
        _trackers.add(self)

    def _configure_recorder(
        self, enabled: bool, directory: str, size: int | None, max_dumps: int, max_total_mb: int
    ) -> None:
        if size is not None and size > 0:
            self.oom_buffer_size = size
        if enabled:
            from floodmark.oom_flight_recorder import OOMFlightRecorder, OOMFlightRecorderConfig

            self._recorder = OOMFlightRecorder(
                OOMFlightRecorderConfig(
                    True, directory, self.oom_buffer_size, max_dumps, max_total_mb
                )
            )
            # Only what is allocated from now on can be given a line.
            self._adapter.listen()

    def _metadata(self) -> dict[str, Any]:
        """What every event's metadata has."""
        return {}

    def _thresholds(self) -> tuple[float, ...]:
        """fm_thresholds."""
        return (math.inf,) * 5

    def _alert_from(self, record: dict[str, Any]) -> Any:
        """What a callback is given."""
        return record

    def _bundled(self, record: dict[str, Any]) -> dict[str, Any]:
        """A row of an OOM bundle's events.json."""
        return record

    def get_statistics(self) -> dict[str, Any]:
        raise NotImplementedError

    def _new_run(self, sink: AppendOnlyTelemetrySink | None) -> Run:
        check_positive(sampling_interval=self.sampling_interval)
        run = Run(
            self._adapter,
            create_session_summary(
                source=self.session_source, pid=self._adapter.pid, **self.distributed_identity
            ),
            interval=self.sampling_interval,
            history=int(max(self._history, self.oom_buffer_size if self._recorder else 0)),
            dialect=self._dialect,
            metadata=self._metadata(),
            sink=sink,
        )
        run.core.set_thresholds(*self._thresholds())
        return run

    def _current(self) -> Run:
        run = self._run
        if run is None:
            with self._lock:
                run = self._run = self._run or self._new_run(None)
        return run

    def _apply_thresholds(self) -> None:
        if self._run:
            self._run.core.set_thresholds(*self._thresholds())

    @property
    def is_tracking(self) -> bool:
        return self._run is not None and self._run.running

    def start_tracking(self) -> None:
        """Opens a new session, with an empty history. Does nothing if one is running."""
        with self._lock:
            if self.is_tracking:
                return
            self.last_oom_dump_path = None
            self._inherited = False
            self._run = self._new_run(self._sink)
            self._run.start(self._deliver)

    def _stop(self, status: str = "completed") -> bool:
        with self._lock:
            run = self._run
            if run is None or not run.running:
                return False
            run.stop(status)
        # Outside the lock: a callback may be waiting for it, to stop the tracker itself.
        run.await_delivery()
        return True

    def stop_tracking(self) -> Any:
        self._stop()

    def __enter__(self: _Self) -> _Self:
        self.start_tracking()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_tracking()

    def _repr_html_(self) -> str:
        """What a notebook shows when the tracker is a cell's value."""
        from floodmark._plots import svg, tracker

        return svg.draw(tracker.timeline(self))

    def get_session_summary(self) -> SessionSummary | None:
        return self._run.summary if self._run and self._run.started else None

    def enter_phase(self, name: str, *, metadata: Mapping[str, Any] | None = None) -> PhaseHandle:
        """Begins a phase on this thread, which lasts until the handle is closed."""
        return PhaseHandle(self, name, metadata).__enter__()

    def phase(self, name: str, *, metadata: Mapping[str, Any] | None = None) -> PhaseHandle:
        """A phase, as a context manager or a decorator."""
        return PhaseHandle(self, name, metadata)

    def add_alert_callback(self, callback: Callable[[Any], object]) -> None:
        """It is called on a thread that does no sampling, and its exceptions are logged."""
        self.alert_callbacks.append(callback)

    def remove_alert_callback(self, callback: Callable[[Any], object]) -> None:
        with suppress(ValueError):
            self.alert_callbacks.remove(callback)

    def _watch(self, watcher: Callable[[], object]) -> None:
        self._watchers.append(watcher)
        if run := self._run:
            run.core.rouse()

    def _deliver(self, run: Run) -> None:
        """Calls back with each alert, until the run is stopped and none is left."""
        while not run.abandoned:
            patience = min(max(self.sampling_interval, 0.05), 1) if self._watchers else 60
            record = run.core.await_alert(nanoseconds(patience))
            if record is None:
                return
            if record:
                alert = self._alert_from(record)
                for callback in list(self.alert_callbacks):
                    call_safely(callback, alert)
            for watcher in list(self._watchers) if run.running and not run.abandoned else ():
                call_safely(watcher)

    def _note(self, event_type: str, context: str, metadata: dict[str, Any] | None = None) -> None:
        run = self._current()
        run.note(event_type, context, metadata)
        if event_type == "error" and not run.running:
            self._deliver(run)

    def _shared_statistics(self, state: dict[str, Any]) -> dict[str, Any]:
        summary = self.get_session_summary()
        trouble = self._sink.failure_diagnostics() if self._sink else {}
        return {
            "sink_failure_count": trouble.get("flush_failures", 0),
            "sink_dropped_events": trouble.get("dropped_records", 0),
            "sink_last_error": trouble.get("last_flush_error"),
            "oom_flight_recorder_enabled": self._recorder is not None,
            "last_oom_dump_path": self.last_oom_dump_path,
            "session_id": summary and summary.session_id,
            "session_status": summary and summary.status,
            "collector_failure_event_count": state["transitions"],
            **state["health"],
            **(self._sink.get_diagnostics() if self._sink else dict.fromkeys(SINK_KEYS, 0)),
        }

    def _state(self) -> dict[str, Any]:
        state = self._current().core.state()
        state["last"] = Reading(*state["last"])
        return state

    def handle_exception(
        self,
        exc: BaseException,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> str | None:
        """Writes a bundle if `exc` is an OOM and the recorder is on, and returns its path."""
        if self._recorder is None:
            return None
        from floodmark.oom_flight_recorder import classify_oom_exception

        reason = classify_oom_exception(exc).reason
        return None if reason is None else self._dump(reason, exc, context, metadata)

    @contextmanager
    def capture_oom(
        self, context: str = "runtime", metadata: Mapping[str, Any] | None = None
    ) -> Iterator[None]:
        """Gives an exception from the block to `handle_exception`, and lets it go on."""
        with ExitStack() as stack:
            self._prepare_capture(stack)
            try:
                yield
            except Exception as error:
                self.handle_exception(error, context, metadata)
                raise

    def _prepare_capture(self, stack: ExitStack) -> None:
        """Starts whatever must be running before an OOM."""

    def _evidence(self) -> list[Evidence]:
        """What adds this framework's files to a bundle."""
        return []

    def _gather(self, error: BaseException) -> list[Evidence]:
        """Memory is short, and a part that fails must not cost the bundle."""
        from floodmark._oom_evidence import held_lines

        evidence = []
        for source in (partial(held_lines, error), self._evidence):
            try:
                evidence += source()
            except Exception as failure:
                warn("Part of the OOM bundle is missing: %r", failure)
        return evidence

    def _bundle_metadata(self, reading: Reading) -> dict[str, Any]:
        return {}

    def _dump(
        self,
        reason: str,
        error: BaseException,
        context: str | None,
        metadata: Mapping[str, Any] | None,
    ) -> str | None:
        if self._recorder is None:
            return None
        # Whatever goes wrong here, the job must see its own exception.
        try:
            self._note("error", f"OOM detected ({reason})", {"oom_reason": reason})
            evidence = self._gather(error)  # it can take seconds
            run, reading = self._current(), self._state()["last"]
            records = run.core.events(Selection(last=int(self.oom_buffer_size)))
            custom = {
                "tracker_stats": self.get_statistics(),
                **self._bundle_metadata(reading),
                "sampling_interval_s": self.sampling_interval,
                "session_id": run.summary.session_id,
                **self.distributed_identity,
                **(metadata or {}),
                "sample_device_id": run.adapter.device_id,
            }
            for level in ("allocated", "reserved", "used", "free", "total"):
                custom[f"sample_{level}_bytes"] = getattr(reading, level)
            path = self._recorder._write(
                reason=reason,
                exception=error,
                context=context,
                backend=run.adapter.backend,
                metadata=custom,
                session=run.summary,
                events=[self._bundled(record) for record in records],
                evidence=evidence,
            )
        except Exception as failure:
            warn("Cannot write the OOM bundle: %r", failure)
            return None
        warn("Out of memory: the flight recorder's bundle is in %s", path)
        self.last_oom_dump_path = path
        return path

    def _recent(self, seconds: float) -> int:
        """The time that long before now, or before the stop."""
        summary, state = self.get_session_summary(), self._state()
        stopped = summary and summary.ended_at_ns and state["started_ns"]
        end: int = state["started_ns"] + state["duration_ns"] if stopped else state["now_ns"]
        return end - nanoseconds(seconds)


def _after_fork() -> None:
    """The parent's session stays the parent's. The child may start one of its own."""
    for tracker in _trackers:
        tracker._lock = threading.RLock()
        tracker._inherited |= tracker.is_tracking
        if tracker._run:
            tracker._run.abandoned, tracker._run.running = True, False
        tracker._run = None


def _at_exit() -> None:
    for tracker in list(_trackers):
        with suppress(TimeoutError):
            tracker._stop("interrupted")


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_at_exit)
