"""What the TensorFlow and JAX trackers share: a series of samples, with one limit in MB."""

from __future__ import annotations

import atexit
import gc
import math
import threading
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from floodmark._adapters import Adapter
from floodmark._run import ALERTS, PLAIN, SAMPLES, Selection, warn
from floodmark._tracking import Tracker, call_safely, check_positive

if TYPE_CHECKING:
    from floodmark.telemetry_sink import TelemetrySinkConfig

MB = 1024 * 1024


def megabytes(size: float | None) -> float | None:
    return None if size is None else size / MB


@dataclass
class SeriesResult:
    """Lists hold the latest `history_window_limit` items; other figures cover the session."""

    start_time: float
    end_time: float
    _: KW_ONLY
    history_window_limit: int = 0
    history_retained_samples: int = 0
    history_dropped_samples: int = 0
    history_retained_events: int = 0
    history_dropped_events: int = 0
    history_retained_alerts: int = 0
    history_dropped_alerts: int = 0

    @property
    def duration(self) -> float:
        return self.end_time - self.start_time


class SeriesTracker(Tracker):
    _dialect = PLAIN

    def __init__(
        self,
        make_adapter: Callable[[], Adapter],
        sampling_interval: float,
        alert_threshold_mb: float | None,
        enable_logging: bool,
        max_history: int,
        identity: dict[str, Any],
        sink_config: TelemetrySinkConfig | None,
    ) -> None:
        check_positive(sampling_interval=sampling_interval, max_history=max_history)
        super().__init__(make_adapter(), sampling_interval, max_history, identity, sink_config)
        self.enable_logging = enable_logging
        self.max_history = max_history
        self.alert_threshold_mb = alert_threshold_mb

    @property
    def tracking(self) -> bool:
        return self.is_tracking

    @property
    def alert_threshold_mb(self) -> float | None:
        return self._threshold_mb

    @alert_threshold_mb.setter
    def alert_threshold_mb(self, threshold_mb: float | None) -> None:
        self._threshold_mb = threshold_mb
        self._apply_thresholds()

    def set_alert_threshold(self, threshold_mb: float | None) -> None:
        self.alert_threshold_mb = threshold_mb

    def _thresholds(self) -> tuple[float, ...]:
        limit = self._threshold_mb
        return (*super()._thresholds()[:4], math.inf if limit is None else max(limit, 0) * MB)

    def _metadata(self) -> dict[str, Any]:
        adapter = self._adapter
        metadata = {
            "backend": adapter.backend,
            "device_memory_available": not adapter.on_host,
            "device_memory_unavailable_reason": adapter.unavailable_reason,
            "sampling_source": adapter.sampling_source,
        }
        return {key: value for key, value in metadata.items() if value is not None}

    @staticmethod
    def _alert(record: dict[str, Any]) -> dict[str, Any]:
        return {
            "timestamp": record["timestamp_ns"] / 1e9,
            "memory_mb": record["allocator_allocated_bytes"] / MB,
            "threshold_mb": record["metadata"]["threshold_bytes"] / MB,
            "message": record["context"],
        }

    def _alert_from(self, record: dict[str, Any]) -> dict[str, Any]:
        if self.enable_logging:
            warn("%s", record["context"])
        return self._alert(record)

    def check_alerts(self) -> bool:
        """Whether memory was above the threshold in the last 10 seconds."""
        state = self._state()
        above = state["over_limit_ns"]
        return above is not None and state["now_ns"] - above < 10e9

    def get_current_memory(self) -> float | None:
        """In MB, or None if the device cannot be read."""
        try:
            return megabytes(self._adapter.read().allocated)
        except Exception as error:
            warn("Cannot read the device's memory: %s", error)
            return None

    def _history_keys(self, state: dict[str, Any]) -> dict[str, int]:
        keys = {"history_window_limit": self.max_history}
        for kind in ("samples", "events", "alerts"):
            retained = keys[f"history_retained_{kind}"] = min(state[f"{kind}_kept"], self._history)
            keys[f"history_dropped_{kind}"] = state[f"{kind}_added"] - retained
        return keys

    @staticmethod
    def _extent(state: dict[str, Any]) -> tuple[int, float, int]:
        """The peak, mean and least bytes of the whole session; zeros before its first sample."""
        mean = state["sample_sum"] / state["samples"] if state["samples"] else 0.0
        return state["peak"] or 0, mean, state["sample_low"] or 0

    def get_statistics(self) -> dict[str, Any]:
        state = self._state()
        peak, mean, least = self._extent(state)
        history = self._history_keys(state)
        return {
            "current_memory_mb": megabytes(state["last"].allocated),
            "peak_memory_mb": peak / MB,
            "average_memory_mb": mean / MB,
            "min_memory_mb": least / MB,
            "total_events": history["history_retained_events"],
            "tracking_duration_seconds": state["duration_ns"] / 1e9,
            **history,
            **self._shared_statistics(state),
        }

    def _kept(self) -> tuple[list[int], list[dict[str, Any]], list[dict[str, Any]], dict[str, Any]]:
        """The samples' bytes, the events, the alerts, and the fields that every result has."""
        core, state = self._current().core, self._state()
        window = int(self._history)
        points = core.series(Selection(SAMPLES, window), 0)
        start = (state["started_ns"] or time.time_ns()) / 1e9
        shared = {
            "start_time": start,
            "end_time": start + state["duration_ns"] / 1e9,
            "timestamps": [point[0] / 1e9 for point in points],
            **self._history_keys(state),
        }
        alerts = list(map(self._alert, core.events(Selection(ALERTS, window))))
        return [p[1] or 0 for p in points], core.events(Selection(window=window)), alerts, shared


class SeriesWatchdog:
    """Checks a device on a thread of its own, and frees only caches and garbage."""

    def __init__(
        self,
        adapter: Adapter,
        max_memory_mb: float,
        cleanup_threshold_mb: float,
        check_interval: float,
    ) -> None:
        check_positive(check_interval=check_interval)
        self.max_memory_mb = max_memory_mb
        self.cleanup_threshold_mb = cleanup_threshold_mb
        self.check_interval = check_interval
        self.cleanup_callbacks: list[Callable[[], object]] = []
        self._adapter = adapter
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()

    @property
    def active(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def add_cleanup_callback(self, callback: Callable[[], object]) -> None:
        self.cleanup_callbacks.append(callback)

    def start(self) -> None:
        if self.active:
            return
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._watch, args=(self._stopping,), name="floodmark-watchdog", daemon=True
        )
        self._thread.start()
        # A thread that is inside the framework as the interpreter ends can abort the process.
        atexit.register(self.stop)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        self._stopping.set()
        thread, self._thread = self._thread, None
        if thread and thread is not threading.current_thread():
            thread.join(5)

    def _watch(self, stopping: threading.Event) -> None:
        failing = False
        while not stopping.is_set():
            try:
                now = megabytes(self._adapter.read().allocated)
                if now is not None and now > min(self.max_memory_mb, self.cleanup_threshold_mb):
                    self.force_cleanup()
                failing = False
            except Exception as error:
                if not failing:
                    warn("The watchdog cannot check the device: %s", error)
                failing = True
            stopping.wait(self.check_interval)

    def force_cleanup(self, aggressive: bool = False) -> None:
        """Live arrays and models always stay. If aggressive, it first waits for queued work."""
        if aggressive:
            self._adapter.synchronize()
        self._adapter.empty_cache()
        gc.collect()
        for callback in list(self.cleanup_callbacks):
            call_safely(callback)
