"""The library's trackers, set up from a command line and given an adapter."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from floodmark._adapters import Adapter
from floodmark._adapters.cpu import CPUAdapter
from floodmark._commands.common import write_text
from floodmark._commands.frameworks import JAX, Framework, backend_of
from floodmark._run import HOST, Selection
from floodmark._series_tracker import MB, SeriesTracker
from floodmark.tracker import CPUMemoryTracker, MemoryTracker

if TYPE_CHECKING:
    from floodmark.telemetry_sink import TelemetrySinkConfig


class EventsOf(MemoryTracker):
    def __init__(
        self,
        adapter: Adapter,
        options: Namespace,
        identity: dict[str, Any],
        sink: TelemetrySinkConfig | None,
    ) -> None:
        self._adapter = adapter
        super().__init__(
            sampling_interval=options.interval,
            max_events=options.max_history,
            telemetry_sink_config=sink,
            **identity,
        )
        if adapter.backend == "cpu":
            self._dialect, self.session_source = HOST, CPUMemoryTracker.session_source

    def _choose(self, device: Any) -> Adapter:
        return self._adapter

    def _metadata(self) -> dict[str, Any]:
        return {} if self._adapter.on_host else super()._metadata()


class SeriesOf(SeriesTracker):
    def __init__(
        self,
        framework: Framework,
        adapter: Adapter,
        options: Namespace,
        identity: dict[str, Any],
        sink: TelemetrySinkConfig | None,
    ) -> None:
        super().__init__(
            lambda: adapter, options.interval, None, False, options.max_history, identity, sink
        )
        self.session_source = framework.tracker_source
        self._is_jax = isinstance(framework, JAX)

    def _metadata(self) -> dict[str, Any]:
        backend = backend_of(self._adapter)
        return super()._metadata() | {
            "backend": backend,
            "device_memory_available": backend != "cpu",
        }

    def save(self, path: str, csv: bool, with_events: bool) -> None:
        """TensorFlow's file has MB and a list of alerts; JAX's has bytes and their count."""
        if csv:
            self._current().export(Selection(window=self.max_history), path, True)
            return
        sizes, events, alerts, shared = self._kept()
        state, adapter = self._state(), self._adapter
        peak, mean, _ = self._extent(state)
        content = {
            "peak_memory": peak / MB if state["samples"] else None,
            "average_memory": mean / MB if state["samples"] else None,
            "duration": shared.pop("end_time") - shared.pop("start_time"),
            "memory_usage": sizes if self._is_jax else [size / MB for size in sizes],
            "timestamps": shared.pop("timestamps"),
            "alerts": state["alerts"] if self._is_jax else alerts,
            **({"events": events} if with_events else {}),
            **shared,
        }
        if self._is_jax:
            on_host = backend_of(adapter) == "cpu"
            own = None if adapter.pid else CPUAdapter().read().allocated
            content |= {
                "device_memory_available": not on_host,
                "memory_source": adapter.sampling_source,
                "device_memory_unavailable_reason": adapter.unavailable_reason,
                "process_memory_bytes": state["last"].used if on_host else own,
            }
        write_text(path, json.dumps(content, indent=2) + "\n")
