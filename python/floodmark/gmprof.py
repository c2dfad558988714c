"""gmprof's functions: what a GPU's driver charges a function, a block or a process."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, Generic, TypeVar, cast, overload

from floodmark import _native
from floodmark._profiling import MB, F, check_interval, decorator

__all__ = [
    "OverviewStats",
    "ProfileStats",
    "fmt_bytes",
    "is_nvml_available",
    "nvml_init",
    "nvml_shutdown",
    "total_bytes",
    "used_bytes",
    "vram_for_pid",
    "vram_for_process",
    "vram_overview",
    "vram_profile",
]

# The process's memory and the whole device's. Either may be unknown.
_Pair = tuple[int | None, int | None]
_ALL_GPUS = -1
_SCOPES = "process", "device_total"
_NOT_ITEMISED = "The driver does not show which memory is the process's"

_warned: set[str] = set()


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _size(value: int | None, plus: str = "") -> str:
    if value is None:
        return "unknown"
    size, units = float(abs(value)), ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
    while round(size, 1) >= 1024 and len(units) > 1:
        size, units = size / 1024, units[1:]
    return f"{'-' if value < 0 else plus if value else ''}{size:.1f} {units[0]}"


def _minus(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else a - b


@dataclass
class OverviewStats:
    """Bytes, filled in when the block ends. None where the driver gave no figure."""

    device: int
    start_used: int | None = None
    end_used: int | None = None
    peak_used: int | None = None
    elapsed_sec: float = 0.0
    label: str = "overview"
    scope: str = "process"
    include_children: bool = True

    @property
    def delta(self) -> int | None:
        return _minus(self.end_used, self.start_used)

    @property
    def peak_delta(self) -> int | None:
        return _minus(self.peak_used, self.start_used)

    def __str__(self) -> str:
        return (
            f"[gmprof:{self.label}] device={self.device} scope={self.scope}"
            f" | start={_size(self.start_used)} | end={_size(self.end_used)}"
            f" | peak={_size(self.peak_used)} | delta={_size(self.delta)}"
            f" | peak_delta={_size(self.peak_delta)} | time={self.elapsed_sec:.3f}s"
        )

    def _fill(self, readings: list[_Pair]) -> list[int | None]:
        """Takes one scope for all the readings, so that no difference mixes the two."""
        whole = any(own is None and everyone is not None for own, everyone in readings)
        if whole:
            _warn_once(
                f"{_NOT_ITEMISED}: showing the whole device's, which may include other programs."
            )
        levels = [reading[whole] for reading in readings]
        self.scope = _SCOPES[whole]
        self.start_used, self.end_used = levels[0], levels[-1]
        self.peak_used = max((level for level in levels if level is not None), default=None)
        return levels


@dataclass
class ProfileStats(OverviewStats):
    """The same, with a record for each executed line."""

    records: list[dict[str, Any]] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            f"[gmprof:{self.label}] device={self.device} scope={self.scope}"
            f" time={self.elapsed_sec:.3f}s records={len(self.records)}"
        )

    def _table(self) -> str:
        titles = ["lineno", "time", "code", "used", "delta"]
        keys = ["lineno", "line_time", "code", "used", "delta"]
        rows = [[str(record[key]).strip() for key in keys] for record in self.records]
        widths = [max(len(t) + 2, 0, *(len(row[i]) for row in rows)) for i, t in enumerate(titles)]

        def ruled(cells: list[str], rule: str) -> str:
            padded = [cells[0].rjust(widths[0]), *map(str.ljust, cells[1:], widths[1:])]
            return f"| {' | '.join(padded)} |\n" + bar(rule)

        def bar(rule: str) -> str:
            return "+" + "".join(rule * (width + 2) + "+" for width in widths)

        head = f"[gmprof:{self.label}] device={self.device} | scope={self.scope}"
        lines = [f"{head} | time={self.elapsed_sec:.3f}s", bar("-"), ruled(titles, "=")]
        return "\n".join(lines + [ruled(row, "-") for row in rows])


class _Tracer:
    """One thread's trace function, for all the frames that are being followed on it."""

    def __init__(self) -> None:
        self._followers: list[_Lines] = []
        self._displaced: Any = None
        self.own_seconds = 0.0

    def clock(self) -> float:
        """It stands still while the driver is read."""
        return time.perf_counter() - self.own_seconds

    def add(self, lines: _Lines) -> None:
        if lines.frame:
            lines.displaced, lines.frame.f_trace = lines.frame.f_trace, self._on_line
        self._followers.append(lines)
        if len(self._followers) == 1:
            self._displaced = sys.gettrace()
            sys.settrace(self._on_call)

    def remove(self, lines: _Lines) -> None:
        self._followers.remove(lines)
        if lines.frame:
            lines.frame.f_trace = lines.displaced
        if not self._followers and sys.gettrace() == self._on_call:
            sys.settrace(self._displaced)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        for lines in self._followers:
            if lines.frame is None and lines.code is frame.f_code:
                lines.frame = frame
        return self._on_line if any(lines.frame is frame for lines in self._followers) else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Any:
        for lines in self._followers:
            if event == "line" and lines.frame is frame:
                lines.end_line(frame.f_lineno)
        return self._on_line


_thread = threading.local()


class _Lines:
    """Follows a frame, or else the next call of `code`, and reads the driver after each line."""

    def __init__(
        self, read: Callable[[], _Pair], frame: FrameType | None, code: CodeType | None
    ) -> None:
        self.frame, self.code, self._read = frame, code, read
        self.displaced: Any = None
        self._line: int | None = None
        self._readings = [read()]
        self._steps: list[tuple[int, float]] = []
        self._tracer: _Tracer = vars(_thread).setdefault("tracer", _Tracer())
        self._started = self._resumed = self._tracer.clock()
        self._tracer.add(self)

    def end_line(self, following: int | None) -> None:
        now = self._tracer.clock()
        if self._line is not None:
            self._steps.append((self._line, now - self._resumed))
            self._readings.append(self._read())
        self._line, self._resumed = following, now
        self._tracer.own_seconds += self._tracer.clock() - now

    def stop(self, stats: ProfileStats) -> None:
        self._tracer.remove(self)
        self.end_line(None)
        stats.elapsed_sec = self._resumed - self._started
        levels = stats._fill(self._readings)
        frame, self.frame = self.frame, None
        if not frame:
            return
        for (line, seconds), before, after in zip(self._steps, levels, levels[1:], strict=False):
            source = linecache.getline(frame.f_code.co_filename, line, frame.f_globals)
            stats.records.append(
                {
                    "lineno": line,
                    "line_time": f"{seconds:.4f}s",
                    "line_time_sec": seconds,
                    "code": source.rstrip(),
                    "used_bytes": after,
                    "used": _size(after),
                    "delta_bytes": _minus(after, before),
                    "delta": _size(_minus(after, before), "+"),
                    "scope": stats.scope,
                }
            )


_Stats = TypeVar("_Stats", bound=OverviewStats)


class _Tool(Generic[_Stats]):
    """A decorator and a context manager."""

    _block_label: str

    def __init__(
        self, device: int, interval: float, label: str | None, children: bool, pid: int | None
    ) -> None:
        if not isinstance(device, int) or not 0 <= device < 1 << 31:
            raise ValueError(f"device must be a GPU's index, not {device!r}")
        self._device, self._interval, self._label = device, interval, label
        self._children, self._pid = children, pid
        self._entered: list[tuple[FrameType, AbstractContextManager[_Stats]]] = []

    def _measure(
        self, sampler: object, label: str, frame: FrameType | None, func: Any
    ) -> AbstractContextManager[_Stats]:
        raise NotImplementedError

    def _subject(self) -> tuple[int, int, bool]:
        return self._device, os.getpid() if self._pid is None else self._pid, self._children

    @contextmanager
    def _run(self, label: str, frame: FrameType | None, func: Any) -> Iterator[_Stats]:
        try:
            sampler = _native.sampler_open_vram(*self._subject(), self._interval)
        except RuntimeError as error:
            sampler = None
            _warn_once(f"GPU memory is unknown: {error}.")
        try:
            with self._measure(sampler, label, frame, func) as stats:
                yield stats
        finally:
            if sampler:
                _native.sampler_close(sampler)

    def __call__(self, func: F) -> F:
        return cast(F, decorator(func, self._label, lambda label: self._run(label, None, func)))

    def __enter__(self) -> _Stats:
        frame = sys._getframe(1)
        run = self._run(self._label or self._block_label, frame, None)
        stats = run.__enter__()
        self._entered.append((frame, run))
        return stats

    def __exit__(self, *exception: Any) -> None:
        # Threads may share the object. Under an ExitStack, the frames differ.
        entered = list(self._entered)
        entry = ([each for each in entered if each[0] is sys._getframe(1)] or entered)[-1]
        self._entered.remove(entry)
        entry[1].__exit__(None, None, None)


def _read(sampler: object) -> tuple[int | None, int | None, int | None, int | None]:
    return _native.sampler_read(sampler) if sampler else (None, None, None, None)


# Each open overview's subject, and the highest reading that a profile of the same has taken.
_overviews: dict[int, tuple[object, list[_Pair]]] = {}


class _Overview(_Tool[OverviewStats]):
    _block_label = "overview"

    @contextmanager
    def _measure(
        self, sampler: object, label: str, frame: FrameType | None, func: Any
    ) -> Iterator[OverviewStats]:
        stats = OverviewStats(self._device, label=label, include_children=self._children)
        first, pid, started = _read(sampler), os.getpid(), time.perf_counter()
        seen = [first[:2]]
        _overviews[id(stats)] = self._subject(), seen
        try:
            yield stats
        finally:
            stats.elapsed_sec = time.perf_counter() - started
            del _overviews[id(stats)]
            last = _read(sampler)
            stats._fill([first[:2], *seen, last[2:], last[:2]])
            if pid == os.getpid():
                print(stats)


class _Profile(_Tool[ProfileStats]):
    _block_label = "profile"

    def _share_reading(self, sampler: object) -> _Pair:
        overviews, reading = _overviews.copy(), _read(sampler)[:2]
        for subject, seen in overviews.values():
            if subject == self._subject():
                seen[0] = max(seen[0], reading, key=lambda pair: [size or 0 for size in pair])
        return reading

    @contextmanager
    def _measure(
        self, sampler: object, label: str, frame: FrameType | None, func: Any
    ) -> Iterator[ProfileStats]:
        stats = ProfileStats(self._device, label=label, include_children=self._children)
        lines = _Lines(lambda: self._share_reading(sampler), frame, _code_of(func))
        pid = os.getpid()
        try:
            yield stats
        finally:
            lines.stop(stats)
            if pid == os.getpid():
                print("\n" + stats._table())


def _code_of(func: Any) -> CodeType | None:
    """The user's own code, below any decorators, partial arguments or callable object."""
    func = inspect.unwrap(func)
    if hasattr(func, "func"):
        return _code_of(func.func)
    if func is not None and not inspect.isroutine(func):
        func = inspect.unwrap(getattr(func, "forward", type(func).__call__))
    return getattr(func, "__code__", None)


@overload
def vram_overview(device: F) -> F: ...
@overload
def vram_overview(
    device: int = 0,
    interval: float = 0.01,
    label: str | None = None,
    include_children: bool = True,
    pid: int | None = None,
) -> _Overview: ...
def vram_overview(
    device: Any = 0,
    interval: float = 0.01,
    label: str | None = None,
    include_children: bool = True,
    pid: int | None = None,
) -> Any:
    """Prints the memory at the start and the end, and a peak sampled in the background."""
    if callable(device):
        return vram_overview()(device)
    check_interval(interval)
    return _Overview(device, interval, label, include_children, pid)


@overload
def vram_profile(device: F) -> F: ...
@overload
def vram_profile(
    device: int = 0, label: str | None = None, include_children: bool = True, pid: int | None = None
) -> _Profile: ...
def vram_profile(
    device: Any = 0, label: str | None = None, include_children: bool = True, pid: int | None = None
) -> Any:
    """Prints the memory after each executed line."""
    if callable(device):
        return vram_profile()(device)
    return _Profile(device, 0, label, include_children, pid)


def fmt_bytes(b: int | None) -> str:
    """Such as "1.5 GiB"."""
    return _size(b)


def is_nvml_available() -> bool:
    """Whether a driver answers for GPU 0."""
    try:
        _native.vram_now(0, os.getpid(), False)
    except (RuntimeError, ValueError):
        return False
    return True


nvml_init = is_nvml_available


def nvml_shutdown() -> None:
    """Does nothing: each reading opens the driver and closes it again."""


def used_bytes(device: int) -> int | None:
    """What all processes use. Like the next two, it raises `RuntimeError` without a driver."""
    return _native.vram_now(device, os.getpid(), False)[1]


def total_bytes(device: int) -> int | None:
    return _native.vram_now(device, os.getpid(), False)[2]


def _read_once(device: int, pid: int, children: bool) -> _Pair:
    try:
        return _native.vram_now(device, pid, children)[:2]
    except ValueError:
        return 0, used_bytes(device)  # raises if the device is what is absent


def vram_for_process(pid: int, device: int = 0, include_children: bool = True) -> float | None:
    """In MiB, and 0 once it has ended. The whole device's, if the driver does not itemise."""
    (size,) = OverviewStats(device)._fill([_read_once(device, pid, include_children)])
    return None if size is None else size / MB


def vram_for_pid(pid: int, include_children: bool = True) -> float | None:
    """The same over all GPUs, but NaN if the driver does not itemise: callers expect a float."""
    size, everyone = _read_once(_ALL_GPUS, pid, include_children)
    if size is None and everyone is not None:
        _warn_once(f"{_NOT_ITEMISED}, so it is unknown.")
        return float("nan")
    return None if size is None else size / MB
