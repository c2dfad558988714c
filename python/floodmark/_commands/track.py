"""`monitor` and `track`."""

from __future__ import annotations

import math
import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from floodmark._adapters import require
from floodmark._commands.activity import Activity
from floodmark._commands.common import USAGE, Failure, failing_as, note, prepare_output
from floodmark._commands.frameworks import Framework, backend_of
from floodmark._commands.job import JobAdapter
from floodmark._commands.trackers import EventsOf, SeriesOf
from floodmark._identity import resolve_distributed_identity
from floodmark._run import Selection
from floodmark._series_tracker import MB
from floodmark._watchdog import MemoryWatchdog

_DUMP_SPACING = 5.0  # seconds: a job that retries can be refused on every tick


class JobOutOfMemoryError(MemoryError):
    """Stands in a bundle for the error that was raised in another process."""


class Recording(Activity):
    """What `monitor` and `track` share."""

    def __init__(self, framework: Framework, options: Namespace) -> None:
        super().__init__(framework, options)
        if options.output:
            prepare_output(options.output)

    def size(self, size: float | None) -> str:
        if size is None:
            return "unknown"
        if self.framework.series or backend_of(self.adapter) == "cpu":
            return f"{size / MB:.2f} MB"
        return f"{size / MB / 1024:.2f} GB"

    def current(self, state: dict[str, Any]) -> str:
        now = state["last"]
        return self.size(now.used if now.allocated is None else now.allocated)

    def peak(self, state: dict[str, Any]) -> str:
        """The allocator's, or failing that the driver's."""
        adapter = self.adapter
        if isinstance(adapter, JobAdapter) and not adapter.outside and not adapter.view.peak[0]:
            return f"{self.size(adapter.view.peak[2])} (as the driver charges it)"
        return self.size(state["peak"])

    def announce(self, title: str) -> None:
        options, adapter = self.options, self.adapter
        self.say(title)
        self.say(f"Device: {adapter.device}")
        if adapter.pid:
            self.say(f"Process: {adapter.pid} and its descendants")
        else:
            self.say("Process: this one alone; to watch a job, add --pid PID or -- COMMAND")
        self.say(f"Sampling interval: {options.interval}s")
        self.say(f"Duration: {self.duration}s" if self.duration else "Duration: indefinite")
        if not options.command:
            self.say("Press Ctrl+C to stop\n")
        if isinstance(self.tracker, SeriesOf):
            self.tracker.alert_threshold_mb = options.threshold
        self.tracker.add_alert_callback(self._show_alert)

    def _show_alert(self, alert: Any) -> None:
        if isinstance(alert, dict):
            when, kind, text = alert["timestamp"], "warning", alert["message"]
        else:
            when, kind, text = alert.timestamp, alert.event_type, alert.context
        self.say(f"[{time.strftime('%H:%M:%S', time.localtime(when))}] {kind.upper()}: {text}")

    def heading(self, title: str) -> None:
        self.say(f"\n{title}:\n{'-' * 30}")

    def show_series(self, state: dict[str, Any]) -> None:
        mean = state["sample_sum"] / state["samples"] if state["samples"] else None
        self.say(f"Peak Memory: {self.peak(state)}")
        self.say(f"Average Memory: {self.size(mean)}")
        self.say(f"Duration: {state['duration_ns'] / 1e9:.2f} seconds")
        self.say(f"Samples Collected: {state['samples']}")
        if state["alerts"]:
            self.say(f"Alerts Triggered: {state['alerts']}")

    def save(self, with_events: bool) -> None:
        options, tracker = self.options, self.tracker
        if isinstance(tracker, SeriesOf):
            tracker.save(options.output, options.format == "csv", with_events)
        elif isinstance(tracker, EventsOf):
            tracker.export_events(options.output, options.format)
        if (added := tracker._state()["events_added"]) > options.max_history:
            note(
                f"Warning: {options.output} has only the last {options.max_history} of {added} "
                "events. Raise --max-history, or give `track` a --telemetry-sink-dir."
            )


class Monitor(Recording):
    def prepare(self) -> None:
        self.announce("Starting memory monitoring...")

    def show_status(self) -> None:
        current = self.current(self.tracker._state())
        self.say(f"Elapsed: {self.elapsed:.1f}s, Current Memory: {current}")

    def _save_snapshots(self) -> None:
        """A profiler's export, which is what Stormlog writes for a GPU."""
        from floodmark._plots import tables
        from floodmark.profiler import MemorySnapshot
        from floodmark.visualizer import _SNAPSHOT_COLUMNS

        snapshots, high, high_pool = [], 0, 0
        for event in self.tracker._current().core.events(Selection()):
            held, pool = event["allocator_allocated_bytes"], event["allocator_reserved_bytes"]
            high, high_pool = max(high, held or 0), max(high_pool, pool or 0)
            if event["event_type"] == "sample":
                blocks = event["allocator_active_bytes"], event["allocator_inactive_bytes"]
                when, device = event["timestamp_ns"] / 1e9, event["device_id"]
                sizes = held, pool, high, high_pool, *blocks
                snapshots.append(MemorySnapshot(when, *sizes, 0, device, "monitor").to_dict())
        path = Path(self.options.output)
        if self.options.format == "csv":
            rows = ([snapshot[key] for key in _SNAPSHOT_COLUMNS] for snapshot in snapshots)
            tables.write_csv(path, _SNAPSHOT_COLUMNS, rows)
        else:
            stamp = time.strftime("%Y-%m-%dT%H:%M:%S")
            metadata = {"export_time": stamp, "num_results": 0, "num_snapshots": len(snapshots)}
            tables.write_json(path, {"metadata": metadata, "results": [], "snapshots": snapshots})

    def conclude(self) -> int:
        output, state = self.options.output, self.tracker._state()
        if output and self.adapter.backend in ("cuda", "rocm") and not self.adapter.pid:
            self._save_snapshots()
        elif output:
            self.save(with_events=False)
        self.heading("Monitoring Summary")
        if self.framework.series:
            self.show_series(state)
        else:
            core = self.tracker._current().core
            change = state["allocation_bytes"] - state["deallocation_bytes"]
            self.say(f"Snapshots collected: {core.count(Selection(type='sample'))}")
            self.say(f"Peak memory usage: {self.peak(state)}")
            known = state["last"].allocated is not None
            self.say(f"Memory change from baseline: {self.size(change if known else None)}")
        if output:
            self.say(f"Data saved to: {output}")
        return 0


class Track(Recording):
    def __init__(self, framework: Framework, options: Namespace) -> None:
        super().__init__(framework, options)
        if options.watchdog:
            self.need_own_process("--watchdog")
        if options.profile:
            self.need_own_process("--profile")
        if framework.series and not (options.output or options.telemetry_sink_dir):
            raise Failure(USAGE, "track needs --output FILE")
        self.status_period = 5.0 if framework.series else 10.0
        self._watchdog: MemoryWatchdog | None = None
        self._dumped_at = -math.inf
        names = "job_id", "rank", "local_rank", "world_size"
        self.identity = {name: getattr(options, name) for name in names}
        with failing_as(USAGE, ValueError, OSError):
            resolve_distributed_identity(**self.identity, env=os.environ)
            if options.telemetry_sink_dir:
                self._configure_sink()

    def _configure_sink(self) -> None:
        from floodmark.telemetry_sink import TelemetrySinkConfig

        options = self.options
        files = options.telemetry_retention_files
        self.sink = TelemetrySinkConfig(
            options.telemetry_sink_dir,
            flush_every_seconds=options.telemetry_flush_seconds,
            rollover_max_bytes=int(options.telemetry_rollover_mb * MB),
            retention_max_files=files or TelemetrySinkConfig.retention_max_files,
            retention_max_total_bytes=int(options.telemetry_retention_total_mb * MB),
        )
        os.makedirs(options.telemetry_sink_dir, exist_ok=True)

    def prepare(self) -> None:
        options, tracker = self.options, self.tracker
        self.announce("Starting real-time memory tracking...")
        tracker._configure_recorder(
            options.oom_flight_recorder,
            options.oom_dump_dir,
            options.oom_buffer_size,
            options.oom_max_dumps,
            options.oom_max_total_mb,
        )
        if options.oom_flight_recorder:
            self.say(f"OOM flight recorder: {options.oom_dump_dir}")
        if self.sink:
            self.say(f"Append-only telemetry sink: {options.telemetry_sink_dir}")
        if isinstance(tracker, EventsOf):
            tracker.set_threshold("memory_warning_percent", options.warning_threshold)
            tracker.set_threshold("memory_critical_percent", options.critical_threshold)
            if options.watchdog:
                self._watchdog = MemoryWatchdog(tracker)
                self.say("Memory watchdog enabled")

    def show_status(self) -> None:
        state = self.tracker._state()
        now = state["last"]
        load = now.allocated if now.used is None else now.used
        share = f"{100 * load / now.total:.1f}%" if load is not None and now.total else "-"
        self.say(
            f"Elapsed: {self.elapsed:.1f}s, Memory: {self.current(state)} ({share}), "
            f"Peak: {self.peak(state)}, Health: {state['health']['collector_health_status']}"
        )

    def on_oom(self) -> None:
        adapter = self.adapter
        if not isinstance(adapter, JobAdapter) or self.elapsed < self._dumped_at + _DUMP_SPACING:
            return
        self._dumped_at = self.elapsed
        told = [finding for finding in adapter.findings if finding[0] in ("oom", "killed")]
        kind, _, message, advice = told[0][:4] if told else ("oom", "", "out of memory", None)
        reason = "oom_kill" if kind == "killed" else "allocation_refused"
        if self.options.oom_flight_recorder:
            details = {"job_pid": adapter.pid, "advice": advice}
            self.tracker._dump(reason, JobOutOfMemoryError(message), "track", details)
        else:
            self.tracker._note("error", f"OOM detected ({reason})", {"oom_reason": reason})

    def conclude(self) -> int:
        options, tracker = self.options, self.tracker
        if options.output:
            self.save(with_events=True)
        state, statistics = tracker._state(), tracker.get_statistics()
        self.heading("Tracking Summary")
        self.say(f"Total events: {statistics['total_events']}")
        if self.framework.series:
            self.show_series(state)
        else:
            self.say(f"Peak memory: {self.peak(state)}")
        if backend_of(self.adapter) != "cpu" or state["transitions"]:
            self.say(f"Collector health: {statistics['collector_health_status']}")
        if self._watchdog:
            self.say(f"Automatic cleanups: {self._watchdog.cleanup_count}")
        if tracker.last_oom_dump_path:
            self.say(f"OOM bundle saved to: {tracker.last_oom_dump_path}")
        if options.profile:
            path = f"jax-device-memory-{int(time.time())}.prof"
            require("jax.profiler").save_device_memory_profile(path)
            self.say(f"Device memory profile saved to: {path}")
        if options.output:
            self.say(
                f"{'Results' if self.framework.series else 'Events'} saved to: {options.output}"
            )
        return 0
