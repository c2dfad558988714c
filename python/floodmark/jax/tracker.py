"""Tracking JAX's memory in the background."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from floodmark._adapters import require
from floodmark._adapters.cpu import CPUAdapter
from floodmark._adapters.jax import JAXAdapter
from floodmark._run import warn
from floodmark._series_tracker import MB, SeriesResult, SeriesTracker, SeriesWatchdog

if TYPE_CHECKING:
    from floodmark._bundle import Evidence
    from floodmark.session import SessionSummary
    from floodmark.telemetry_sink import TelemetrySinkConfig

__all__ = [
    "JAXMemoryTracker",
    "MemoryTracker",
    "MemoryWatchdog",
    "TrackingResult",
]


@dataclass
class TrackingResult(SeriesResult):
    samples_collected: int = 0
    peak_memory_bytes: int = 0
    min_memory_bytes: int = 0
    average_memory_bytes: int = 0
    alert_count: int = 0
    session_summary: SessionSummary | None = None
    telemetry_events: list[dict[str, Any]] = field(default_factory=list)
    memory_usage: list[int] = field(default_factory=list)  # bytes
    timestamps: list[float] = field(default_factory=list)
    device_memory_profile_path: str | None = None
    device_memory_available: bool = True
    memory_source: str = JAXAdapter.sampling_source
    device_memory_unavailable_reason: str | None = None
    process_memory_bytes: int | None = None

    @property
    def peak_memory_mb(self) -> float:
        return self.peak_memory_bytes / MB

    @property
    def average_memory_mb(self) -> float:
        return self.average_memory_bytes / MB


class MemoryTracker(SeriesTracker):
    """Follows a device's allocator, or on the CPU the process's resident set."""

    session_source = "stormlog.jax.tracker"

    def __init__(
        self,
        sampling_interval: float = 1.0,
        alert_threshold_mb: float | None = None,
        device_index: int | str = 0,
        enable_logging: bool = True,
        max_history: int = 10000,
        job_id: str | None = None,
        rank: int | None = None,
        local_rank: int | None = None,
        world_size: int | None = None,
        telemetry_sink_config: TelemetrySinkConfig | None = None,
        save_device_profile_on_stop: bool = False,
        enable_oom_flight_recorder: bool = False,
        oom_dump_dir: str = "oom_dumps",
        oom_buffer_size: int | None = None,
        oom_max_dumps: int = 5,
        oom_max_total_mb: int = 256,
    ) -> None:
        super().__init__(
            lambda: JAXAdapter(device_index),
            sampling_interval,
            alert_threshold_mb,
            enable_logging,
            max_history,
            dict(job_id=job_id, rank=rank, local_rank=local_rank, world_size=world_size),
            telemetry_sink_config,
        )
        self.device_index = device_index
        self.save_device_profile_on_stop = save_device_profile_on_stop
        self._profile_directory = oom_dump_dir if enable_oom_flight_recorder else "."
        self._profile_path: str | None = None
        self._configure_recorder(
            enable_oom_flight_recorder,
            oom_dump_dir,
            oom_buffer_size,
            oom_max_dumps,
            oom_max_total_mb,
        )

    def _metadata(self) -> dict[str, Any]:
        return {**super()._metadata(), "backend": self._adapter.device.platform}

    def stop_tracking(self) -> TrackingResult:
        if self._stop():
            saves = self.save_device_profile_on_stop
            self._profile_path = self.save_device_memory_profile_to_dir() if saves else None
        return self.get_tracking_results()

    def get_tracking_results(self) -> TrackingResult:
        sizes, events, _, shared = self._kept()
        state, adapter = self._state(), self._adapter
        peak, mean, least = self._extent(state)
        return TrackingResult(
            **shared,
            memory_usage=sizes,
            telemetry_events=events,
            peak_memory_bytes=peak,
            average_memory_bytes=round(mean),
            min_memory_bytes=least,
            samples_collected=state["samples"],
            alert_count=state["alerts"],
            session_summary=self.get_session_summary(),
            device_memory_profile_path=None if self.is_tracking else self._profile_path,
            device_memory_available=not adapter.on_host,
            memory_source=adapter.sampling_source,
            device_memory_unavailable_reason=adapter.unavailable_reason,
            process_memory_bytes=CPUAdapter().read().allocated,
        )

    def save_device_memory_profile(self, output_path: str | os.PathLike[str]) -> bool:
        """Writes the live arrays as gzipped pprof. False, with a logged reason, if it cannot."""
        try:
            profile = require("jax.profiler").device_memory_profile()
            os.makedirs(os.path.dirname(output_path) or ".", exist_ok=True)
            with open(output_path, "wb") as file:
                file.write(profile)
        except Exception as error:
            warn("Cannot save the device memory profile: %s", error)
            return False
        return True

    def save_device_memory_profile_to_dir(
        self, output_dir: str | os.PathLike[str] | None = None
    ) -> str | None:
        name = f"jax-device-memory-{int(time.time())}.prof"
        path = os.path.join(output_dir or self._profile_directory, name)
        return path if self.save_device_memory_profile(path) else None

    def trigger_oom_dump(
        self,
        exception: BaseException,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> str | None:
        """Writes a bundle even if `exception` does not look like an OOM."""
        from floodmark.oom_flight_recorder import classify_oom_exception

        reason = classify_oom_exception(exception).reason or "manual"
        return self._dump(reason, exception, context, metadata)

    def _evidence(self) -> list[Evidence]:
        from floodmark._oom_evidence import jax_profile

        return [jax_profile]


JAXMemoryTracker = MemoryTracker


class MemoryWatchdog(SeriesWatchdog):
    def __init__(
        self,
        max_memory_mb: float = 8000,
        cleanup_threshold_mb: float = 6000,
        check_interval: float = 5.0,
        device_index: int | str = 0,
    ) -> None:
        adapter = JAXAdapter(device_index)
        super().__init__(adapter, max_memory_mb, cleanup_threshold_mb, check_interval)
        self.device_index = device_index
