"""Running a tracker on this process, on another, or on a command."""

from __future__ import annotations

import mmap
import re
import signal
import time
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from floodmark._adapters import Adapter
from floodmark._commands import job
from floodmark._commands.common import USAGE, Failure, failing_as, note, say
from floodmark._commands.frameworks import Framework

if TYPE_CHECKING:
    from floodmark._tracking import Tracker
    from floodmark.telemetry_sink import TelemetrySinkConfig

_RECORDER_INTERVAL = 0.05  # seconds, at the most: as under `floodmark run`


class Activity:
    """A subcommand that tracks. Its constructor checks all that it can before any job starts."""

    status_period = 5.0
    adapter: Adapter
    tracker: Tracker

    def __init__(self, framework: Framework, options: Namespace) -> None:
        self.framework, self.options = framework, options
        self.duration: float | None = options.duration or None
        self.identity: dict[str, Any] = {}
        self.sink: TelemetrySinkConfig | None = None
        self.interrupted = False
        self._began: float | None = None
        self._status_due = 0.0

    @property
    def elapsed(self) -> float:
        return 0.0 if self._began is None else time.monotonic() - self._began

    def say(self, text: str = "") -> None:
        """A command's stdout is its own."""
        say(text, aside=bool(self.options.command))

    def need_own_process(self, flag: str) -> None:
        if self.options.command or self.options.pid:
            raise Failure(USAGE, f"{flag} works only inside the process: use the Python API there")

    def prepare(self) -> None:
        """The tracker is made, and about to start."""

    def show_status(self) -> None:
        pass

    def on_oom(self) -> None:
        pass

    def conclude(self) -> int:
        """The tracker has stopped. Returns the exit code."""
        raise NotImplementedError

    def _begin(self, adapter: Adapter) -> None:
        self.adapter = adapter
        with failing_as(USAGE, ValueError, OSError):
            self.tracker = self.framework.tracker(
                adapter, self.options, identity=self.identity, sink=self.sink
            )
        self.prepare()
        self.tracker.start_tracking()
        self._began = time.monotonic()

    def _tick(self) -> float:
        """Returns the seconds until there is more to do: none once the duration is over."""
        if self.elapsed >= self._status_due and not self.options.command:
            self._status_due = self.elapsed + self.status_period
            self.show_status()
        left = self.status_period if self.duration is None else self.duration - self.elapsed
        return min(left, max(self._status_due - self.elapsed, 0.001))

    def _end(self) -> int:
        self.tracker.stop_tracking()
        return self.conclude()

    def _watch_self(self) -> int:
        stops = {signal.SIGINT, signal.SIGTERM}
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            stops.add(signal.SIGHUP)
        # Before the framework starts threads, and to the end: a second Ctrl+C spares the saving.
        signal.pthread_sigmask(signal.SIG_BLOCK, stops)
        with failing_as(USAGE, ValueError):
            adapter = self.framework.adapter(self.options.device)
        self._begin(adapter)
        while not self.interrupted and (wait := self._tick()) > 0:
            self.interrupted = signal.sigtimedwait(stops, wait) is not None
        return self._end()

    def _job_device(self) -> int:
        device = self.options.device
        if device is None:
            return job.ANY
        parts = re.fullmatch(r"/?(?:device:)?(cpu|gpu|cuda|):?(\d{0,4})", device.lower())
        if not parts or not any(parts.groups()):
            raise Failure(USAGE, f"{device!r} is neither a GPU nor the CPU")
        return job.HOST if parts[1] == "cpu" else int(parts[2] or 0)

    def _watch_job(self) -> int:
        options, adapter = self.options, None
        # Shared with the recorder's process: whether it has concluded, and with which code.
        outcome = mmap.mmap(-1, 2)

        def see(*fields: Any) -> None:
            nonlocal adapter
            view = job.View(*fields)
            if outcome[0]:
                return
            ooms = adapter.view.ooms if adapter else 0
            if adapter is None:
                probed = bool(options.command)
                outside = self.framework.series and not probed
                adapter = job.JobAdapter(view, self.framework.collector, outside, probed)
                self._begin(adapter)
            adapter.update(view)
            if view.ooms > ooms:
                self.on_oom()
            if view.last or (self._tick() <= 0 and options.command):
                outcome[:] = bytes((True, self._end()))

        device, interval = self._job_device(), min(options.interval, _RECORDER_INTERVAL)
        if device >= 0 and (code := job.check_gpu(device)):
            return code
        if options.pid:
            seconds = 0 if self.duration is None else max(self.duration, 0.001)
            job.follow(options.pid, device, interval, seconds, see)
            return outcome[1]

        def see_or_give_up(*fields: Any) -> None:
            """The job may run for days, so a failure is told at once."""
            try:
                see(*fields)
            except Exception as error:
                note(f"Error: {error}. The command itself is not affected.")
                outcome[:] = bytes((True, 0))

        ending = job.run(options.command, device, True, interval, see_or_give_up)
        if ending.problem:
            note(f"Error: {ending.problem}")
        return ending.status() or outcome[1]

    def run(self) -> int:
        return self._watch_job() if self.options.command or self.options.pid else self._watch_self()
