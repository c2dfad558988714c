"""Tracking a PyTorch device's or the process's memory in the background."""

from __future__ import annotations

import math
import os
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from floodmark._adapters import Adapter, Reading
from floodmark._adapters.cpu import CPUAdapter
from floodmark._adapters.torch import CUDAAdapter, adapter_for
from floodmark._run import HOST, Selection, nanoseconds, warn
from floodmark._tracking import Tracker, check_positive
from floodmark._watchdog import MemoryWatchdog

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from floodmark._bundle import Evidence
    from floodmark.device_collectors import DeviceMemoryCollector
    from floodmark.telemetry_sink import TelemetrySinkConfig

__all__ = ["CPUMemoryTracker", "MemoryTracker", "MemoryWatchdog", "TrackingEvent"]

_DEFAULT_THRESHOLDS = {
    "memory_warning_percent": 80.0,
    "memory_critical_percent": 95.0,
    "memory_leak_threshold": 100 * 1024 * 1024,
    "fragmentation_threshold": 0.3,
}


@dataclass
class TrackingEvent:
    """Sizes are bytes, or None where they are unknown."""

    timestamp: float
    event_type: str
    memory_allocated: int | None
    memory_reserved: int | None
    memory_change: int | None
    device_id: int
    session_id: str | None = None
    context: str | None = None
    job_id: str | None = None
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    metadata: dict[str, Any] | None = None
    active_memory: int | None = None
    inactive_memory: int | None = None
    device_used: int | None = None
    device_free: int | None = None
    device_total: int | None = None
    backend: str = "cuda"


class _Thresholds(dict[str, float]):
    """A dict whose changes reach the sampler at once."""

    def __init__(self, changed: Callable[[], None]) -> None:
        super().__init__(_DEFAULT_THRESHOLDS)
        self._changed = changed

    def __setitem__(self, name: str, value: float) -> None:
        if math.isnan(value):
            raise ValueError(f"{name} must be a number")
        super().__setitem__(name, value)
        self._changed()

    def update(self, *others: Any, **more: float) -> None:
        for name, value in dict(*others, **more).items():
            self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _per(amount: float, count: float) -> float:
    return amount / count if count else 0.0


class MemoryTracker(Tracker):
    """Follows a CUDA, ROCm or MPS device, or the process where there is none."""

    def __init__(
        self,
        device: Any = None,
        sampling_interval: float = 0.1,
        max_events: int = 10000,
        enable_alerts: bool = True,
        enable_oom_flight_recorder: bool = False,
        oom_dump_dir: str = "oom_dumps",
        oom_buffer_size: int | None = None,
        oom_max_dumps: int = 5,
        oom_max_total_mb: int = 256,
        job_id: str | None = None,
        rank: int | None = None,
        local_rank: int | None = None,
        world_size: int | None = None,
        enable_native_cuda_history: bool = False,
        native_history_max_entries: int = 100000,
        telemetry_sink_config: TelemetrySinkConfig | None = None,
        collector: DeviceMemoryCollector | None = None,
    ) -> None:
        check_positive(
            sampling_interval=sampling_interval,
            max_events=max_events,
            native_history_max_entries=native_history_max_entries,
        )
        if collector is not None and device is not None:
            raise ValueError("give a device or a collector, not both")
        self._collector = collector
        adapter = self._choose(device)
        identity = dict(job_id=job_id, rank=rank, local_rank=local_rank, world_size=world_size)
        super().__init__(adapter, sampling_interval, max_events, identity, telemetry_sink_config)
        self.device, self.backend = adapter.device, adapter.backend
        self.max_events = max_events
        self.enable_native_cuda_history = enable_native_cuda_history
        self.native_history_max_entries = native_history_max_entries
        self._enable_alerts = enable_alerts
        self._limits = _Thresholds(self._apply_thresholds)
        self._capturing_history = 0
        self._configure_recorder(
            enable_oom_flight_recorder,
            oom_dump_dir,
            oom_buffer_size,
            oom_max_dumps,
            oom_max_total_mb,
        )

    def _choose(self, device: Any) -> Adapter:
        if self._collector is None:
            return adapter_for(device)
        from floodmark.device_collectors import _BuiltInCollector, _CollectorAdapter

        if isinstance(self._collector, _BuiltInCollector):
            return self._collector._adapter
        return _CollectorAdapter(self._collector)

    @property
    def collector(self) -> DeviceMemoryCollector:
        """One that is assigned takes effect at the next start."""
        if self._collector is None:
            from floodmark.device_collectors import _BuiltInCollector

            self._collector = _BuiltInCollector(self._adapter)
        return self._collector

    @collector.setter
    def collector(self, collector: DeviceMemoryCollector) -> None:
        self._collector = collector
        self._adapter = self._choose(None)
        self.backend = self._adapter.backend

    @property
    def collector_capabilities(self) -> Mapping[str, Any]:
        return self.collector.capabilities()

    @property
    def gpu_info(self) -> dict[str, Any]:
        if isinstance(self._adapter, CUDAAdapter):
            from floodmark.utils import get_gpu_info

            return get_gpu_info(self.device)
        return {"backend": self.backend, "total_memory": self.total_memory}

    @property
    def total_memory(self) -> int | None:
        """The device's size, or on the CPU the limit of the cgroup or the machine."""
        return self._state()["last"].total or self.collector.sample().total_bytes

    @property
    def enable_alerts(self) -> bool:
        return self._enable_alerts

    @enable_alerts.setter
    def enable_alerts(self, enabled: bool) -> None:
        self._enable_alerts = enabled
        self._apply_thresholds()

    @property
    def thresholds(self) -> dict[str, float]:
        return self._limits

    @thresholds.setter
    def thresholds(self, values: Mapping[str, float]) -> None:
        self._limits.update(values)

    def set_threshold(self, threshold_name: str, value: float) -> None:
        if threshold_name not in self._limits:
            raise ValueError(f"Unknown threshold: {threshold_name}")
        self._limits[threshold_name] = value

    def _thresholds(self) -> tuple[float, ...]:
        if not self._enable_alerts:
            return super()._thresholds()
        return (*(self._limits.get(name, math.inf) for name in _DEFAULT_THRESHOLDS), math.inf)

    def _metadata(self) -> dict[str, Any]:
        stated = self.collector_capabilities
        return {
            "backend": self.backend,
            "sampling_source": self._adapter.sampling_source,
            "supports_device_free": bool(stated.get("supports_device_free")),
            "supports_device_total": bool(stated.get("supports_device_total")),
        }

    def _alert_from(self, record: dict[str, Any]) -> TrackingEvent:
        return TrackingEvent(
            record["timestamp_ns"] / 1e9,
            record["event_type"],
            record["allocator_allocated_bytes"],
            record["allocator_reserved_bytes"],
            record["allocator_change_bytes"],
            record["device_id"],
            record["session_id"],
            record["context"],
            record["job_id"],
            record["rank"],
            record["local_rank"],
            record["world_size"],
            record["metadata"],
            record["allocator_active_bytes"],
            record["allocator_inactive_bytes"],
            record["device_used_bytes"],
            record["device_free_bytes"],
            record["device_total_bytes"],
            self.backend,
        )

    def _bundled(self, record: dict[str, Any]) -> dict[str, Any]:
        return vars(self._alert_from(record))

    def _select(self, last_n: int | None = None, **filters: Any) -> Selection:
        if last_n is not None and last_n < 0:
            raise ValueError(f"last_n must be >= 0, not {last_n}")
        return Selection(window=int(self._history), last=min(last_n or 0, 1 << 60), **filters)

    def _events(self, selection: Selection) -> list[TrackingEvent]:
        return list(map(self._alert_from, self._run.core.events(selection))) if self._run else []

    @property
    def events(self) -> deque[TrackingEvent]:
        """A copy of the history."""
        return deque(self.get_events(), maxlen=int(self._history))

    def get_events(
        self, event_type: str | None = None, last_n: int | None = None, since: float | None = None
    ) -> list[TrackingEvent]:
        """Oldest first: those of a type, from a Unix time on, and then only the last few."""
        # A float is coarser than the nanoseconds, so C lets a little more through.
        since_ns = nanoseconds(min(since, 4e9)) - 1000 if since else 0
        events = self._events(self._select(last_n, type=event_type or None, since_ns=since_ns))
        return [event for event in events if event.timestamp >= since] if since else events

    def get_alerts(self, last_n: int | None = None) -> list[TrackingEvent]:
        return self._events(self._select(last_n, alerts_only=True))

    def get_memory_timeline(self, interval: float = 1.0) -> dict[str, list[Any]]:
        """The last reading in each span of `interval` seconds that has one."""
        check_positive(interval=interval)
        points = self._run.core.series(self._select(), nanoseconds(interval)) if self._run else []
        return {
            "timestamps": [point[0] / 1e9 for point in points],
            "allocated": [point[1] for point in points],
            "reserved": [point[2] for point in points],
            "device_used": [point[3] for point in points],
            "device_free": [point[4] for point in points],
            "device_total": [point[5] for point in points],
        }

    def export_events(self, filename: str | os.PathLike[str], format: str = "csv") -> None:
        """Writes the history as `csv` or `json`. With no events it writes no file."""
        if format not in ("csv", "json"):
            raise ValueError(f"Unsupported format: {format}")
        if self._run and self._run.core.count(self._select(1)):
            self._run.export(self._select(), filename, format == "csv")

    def export_events_with_timestamp(self, directory: str | os.PathLike[str], format: str) -> str:
        name = f"{self.backend}_tracker_{time.strftime('%Y%m%d_%H%M%S')}.{format}"
        path = os.path.join(directory, name)
        if format in ("csv", "json"):
            os.makedirs(directory, exist_ok=True)
        self.export_events(path, format)
        return path

    def clear_events(self) -> None:
        """Also zeroes the peak and the counters."""
        if self._run:
            self._run.core.clear()

    @staticmethod
    def _counters(state: dict[str, Any]) -> dict[str, Any]:
        started = state["started_ns"]
        return {
            "peak_memory": state["peak"] or 0,
            "peak_device_used": state["peak_used"],
            "total_allocations": state["allocations"],
            "total_deallocations": state["deallocations"],
            "total_allocation_bytes": state["allocation_bytes"],
            "total_deallocation_bytes": state["deallocation_bytes"],
            "alert_count": state["alerts"],
            "tracking_start_time": started and started / 1e9,
            "last_memory_check": (state["sampled_ns"] or 0) / 1e9,
        }

    @property
    def stats(self) -> dict[str, Any]:
        """A copy of the counters."""
        state = self._state()
        return {**self._counters(state), "total_events": state["events_added"]}

    def _usage_percent(self, reading: Reading | None = None) -> float | None:
        now: Reading = reading or self._state()["last"]
        known = [size for size in (now.used, now.reserved, now.allocated) if size is not None]
        return 100 * max(known) / now.total if known and now.total else None

    def get_statistics(self) -> dict[str, Any]:
        """Nothing in it changes after the stop."""
        state = self._state()
        now: Reading = state["last"]
        retained = min(state["events_kept"], int(self._history))
        statistics = {
            **self._counters(state),
            "backend": self.backend,
            "total_events": retained,
            "events_last_hour": self._current().core.count(
                self._select(since_ns=self._recent(3600))
            ),
            "history_window_limit_events": self.max_events,
            "history_retained_events": retained,
            "history_dropped_events": state["events_added"] - retained,
            "current_memory_allocated": now.allocated,
            "current_memory_reserved": now.reserved,
            "current_device_used": now.used,
            "current_device_free": now.free,
            "device_total": now.total,
            "memory_utilization_percent": self._usage_percent(now),
            "memory_capabilities": dict(self.collector_capabilities),
            "average_allocation_size": _per(state["allocation_bytes"], state["allocations"]),
            "average_deallocation_size": _per(state["deallocation_bytes"], state["deallocations"]),
            **self._shared_statistics(state),
        }
        if state["started_ns"]:
            duration = statistics["tracking_duration_seconds"] = state["duration_ns"] / 1e9
            statistics["allocations_per_second"] = _per(state["allocations"], duration)
            statistics["bytes_allocated_per_second"] = _per(state["allocation_bytes"], duration)
        return statistics

    def stop_tracking(self) -> None:
        """Raises TimeoutError, having stopped, if the source has not answered for 5 s."""
        self._stop()

    def _prepare_capture(self, stack: ExitStack) -> None:
        if self._recorder and self.enable_native_cuda_history and self._is_cuda():
            from floodmark.cuda_native_debug import cuda_memory_history

            history = cuda_memory_history(self.device, self.native_history_max_entries)
            try:
                stack.enter_context(history)
            except Exception as error:
                warn("PyTorch cannot record its allocator's history: %s", error)
                return
            self._count_capture(1)
            stack.callback(self._count_capture, -1)

    def _count_capture(self, step: int) -> None:
        with self._lock:
            self._capturing_history += step

    def _is_cuda(self) -> bool:
        return isinstance(self._adapter, CUDAAdapter) and self.backend == "cuda"

    def _evidence(self) -> list[Evidence]:
        if not self._capturing_history:
            return []
        from floodmark.cuda_native_debug import _history_evidence

        return [_history_evidence(self._adapter.device_id)]

    def _bundle_metadata(self, reading: Reading) -> dict[str, Any]:
        capabilities = dict(self.collector_capabilities)
        return {"collector_capabilities": capabilities, "total_memory_bytes": reading.total}


class CPUMemoryTracker(MemoryTracker):
    """Follows this process's resident set, and needs no framework.

    `oom_options` are MemoryTracker's `enable_oom_flight_recorder` and `oom_*` arguments.
    """

    session_source = "stormlog.cpu_profiler"
    _dialect = HOST

    def __init__(
        self,
        sampling_interval: float = 0.5,
        max_events: int = 10000,
        enable_alerts: bool = True,
        job_id: str | None = None,
        rank: int | None = None,
        local_rank: int | None = None,
        world_size: int | None = None,
        telemetry_sink_config: TelemetrySinkConfig | None = None,
        **oom_options: Any,
    ) -> None:
        super().__init__(
            "cpu",
            sampling_interval,
            max_events,
            enable_alerts,
            job_id=job_id,
            rank=rank,
            local_rank=local_rank,
            world_size=world_size,
            telemetry_sink_config=telemetry_sink_config,
            **oom_options,
        )

    def _metadata(self) -> dict[str, Any]:
        return {}

    def get_memory_timeline(self, interval: float = 1.0) -> dict[str, list[Any]]:
        timeline = super().get_memory_timeline(interval)
        return {
            key: list(map(float, timeline[key])) for key in ("timestamps", "allocated", "reserved")
        }

    def get_statistics(self) -> dict[str, Any]:
        statistics = {"mode": "cpu", "tracking_duration_seconds": 0.0, **super().get_statistics()}
        if self.get_session_summary() is None:
            statistics["current_memory_allocated"] = CPUAdapter().read().allocated
        return statistics
