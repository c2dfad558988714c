"""Freeing caches when a tracker's device fills up."""

from __future__ import annotations

import gc
import threading
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from floodmark.tracker import MemoryTracker, TrackingEvent


class MemoryWatchdog:
    """Frees caches and garbage, and never anything that the program can still reach.

    The thresholds are shares of the device's total.
    """

    def __init__(
        self,
        tracker: MemoryTracker,
        auto_cleanup: bool = True,
        cleanup_threshold: float = 0.9,
        aggressive_cleanup_threshold: float = 0.95,
    ) -> None:
        self.tracker = tracker
        self.auto_cleanup = auto_cleanup
        self.cleanup_threshold = cleanup_threshold
        self.aggressive_cleanup_threshold = aggressive_cleanup_threshold
        self.min_cleanup_interval = 30.0  # seconds
        self.cleanup_count = 0
        self.last_cleanup_time = 0.0
        self._cleaned_at: float | None = None  # on the steady clock
        self._counting = threading.Lock()
        tracker.add_alert_callback(self._on_alert)
        # Alerts come only on a change, and none comes below the tracker's own thresholds.
        tracker._watch(self._check)

    def _on_alert(self, event: TrackingEvent) -> None:
        usage = (event.metadata or {}).get("usage_percent")
        if usage is not None:
            self._consider(usage, event.event_type == "critical")

    def _check(self) -> None:
        usage = self.tracker._usage_percent()
        if usage is not None and self._on_alert in self.tracker.alert_callbacks:
            self._consider(usage, False)

    def _consider(self, usage: float, critical: bool) -> None:
        aggressive = usage >= 100 * self.aggressive_cleanup_threshold
        wanted = aggressive or critical or usage >= 100 * self.cleanup_threshold
        now, last = time.monotonic(), self._cleaned_at
        rested = last is None or now - last >= self.min_cleanup_interval
        if self.auto_cleanup and wanted and rested:
            self._cleaned_at, self.last_cleanup_time = now, time.time()
            self.force_cleanup(aggressive)

    def force_cleanup(self, aggressive: bool = False) -> None:
        """Empties the allocator's cache. If aggressive, it first collects garbage and waits."""
        adapter = self.tracker._adapter
        try:
            if aggressive:
                gc.collect()
                adapter.synchronize()
            adapter.empty_cache()
        except Exception as error:
            self.tracker._note("error", f"Cleanup failed: {error}")
            return
        kind = "aggressive" if aggressive else "standard"
        self.tracker._note("cleanup", f"Performed {kind} memory cleanup")
        with self._counting:
            self.cleanup_count += 1

    def get_cleanup_stats(self) -> dict[str, Any]:
        return {
            "cleanup_count": self.cleanup_count,
            "last_cleanup_time": self.last_cleanup_time,
            "auto_cleanup_enabled": self.auto_cleanup,
            "cleanup_threshold": self.cleanup_threshold,
            "aggressive_cleanup_threshold": self.aggressive_cleanup_threshold,
        }
