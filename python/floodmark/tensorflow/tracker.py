"""Tracking TensorFlow's memory in the background. Sizes are MB."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from floodmark._adapters.tensorflow import TensorFlowAdapter
from floodmark._series_tracker import MB, SeriesResult, SeriesTracker, SeriesWatchdog

if TYPE_CHECKING:
    from floodmark.telemetry_sink import TelemetrySinkConfig

__all__ = [
    "MemoryTracker",
    "MemoryWatchdog",
    "TensorFlowMemoryTracker",
    "TrackingResult",
]


@dataclass
class TrackingResult(SeriesResult):
    memory_usage: list[float] = field(default_factory=list)
    timestamps: list[float] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    alerts_triggered: list[dict[str, Any]] = field(default_factory=list)
    peak_memory: float = 0.0
    average_memory: float = 0.0
    min_memory: float = 0.0

    @property
    def memory_growth_rate(self) -> float:
        """MB a second, from the first retained sample to the last."""
        span = self.timestamps[-1] - self.timestamps[0] if self.timestamps else 0
        return (self.memory_usage[-1] - self.memory_usage[0]) / span if span > 0 else 0.0


class MemoryTracker(SeriesTracker):
    """Follows a device's allocator, or on the CPU the process's resident set."""

    session_source = "stormlog.tensorflow.tracker"

    def __init__(
        self,
        sampling_interval: float = 1.0,
        alert_threshold_mb: float | None = None,
        device: str | None = None,
        enable_logging: bool = True,
        max_history: int = 10000,
        job_id: str | None = None,
        rank: int | None = None,
        local_rank: int | None = None,
        world_size: int | None = None,
        telemetry_sink_config: TelemetrySinkConfig | None = None,
    ) -> None:
        super().__init__(
            lambda: TensorFlowAdapter(device),
            sampling_interval,
            alert_threshold_mb,
            enable_logging,
            max_history,
            dict(job_id=job_id, rank=rank, local_rank=local_rank, world_size=world_size),
            telemetry_sink_config,
        )
        self.device: str = self._adapter.device

    @property
    def memory_usage(self) -> list[float]:
        """A copy, as are the next three."""
        return self.get_tracking_results().memory_usage

    @property
    def timestamps(self) -> list[float]:
        return self.get_tracking_results().timestamps

    @property
    def events(self) -> list[dict[str, Any]]:
        return self.get_tracking_results().events

    @property
    def alerts(self) -> list[dict[str, Any]]:
        return self.get_tracking_results().alerts_triggered

    def stop_tracking(self) -> TrackingResult:
        self._stop()
        return self.get_tracking_results()

    def get_tracking_results(self) -> TrackingResult:
        sizes, events, alerts, shared = self._kept()
        peak, mean, least = self._extent(self._state())
        return TrackingResult(
            **shared,
            memory_usage=[size / MB for size in sizes],
            events=events,
            alerts_triggered=alerts,
            peak_memory=peak / MB,
            average_memory=mean / MB,
            min_memory=least / MB,
        )


TensorFlowMemoryTracker = MemoryTracker


class MemoryWatchdog(SeriesWatchdog):
    def __init__(
        self,
        max_memory_mb: float = 8000,
        cleanup_threshold_mb: float = 6000,
        check_interval: float = 5.0,
    ) -> None:
        super().__init__(TensorFlowAdapter(), max_memory_mb, cleanup_threshold_mb, check_interval)
