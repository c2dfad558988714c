from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, final

from floodmark._phase_handle import PhaseHandle
from floodmark._run import Run
from floodmark._tracking import Tracker as _Owner

VERSION: str

# Sampling for the profilers: see sampler.c. An interval of 0 starts no thread.
def sampler_open(device: int, interval: float, keep: int, /) -> object:
    """A PyTorch device, -1 for the resident set, or -2 if every reading is supplied.

    It keeps at least `keep` rows, or all for -1.
    """

def sampler_open_vram(device: int, pid: int, children: bool, interval: float, /) -> object: ...
def vram_now(device: int, pid: int, children: bool, /) -> tuple[int | None, int | None, int | None]:
    """The process's memory, the whole device's, and its size."""

def sampler_read(sampler: object, /) -> tuple[int | None, int | None, int | None, int | None]:
    """Allocated and reserved now, then the highest of each since the last call."""

def sampler_take(sampler: object, /) -> list[tuple[Any, ...]]:
    """Removes the rows, which are the fields of _sampling.Sample."""

def sampler_close(sampler: object, /) -> None: ...
def sampler_supply(sampler: object, *counters: int | None) -> None:
    """A reading that only Python could take: the fields of _sampling.Sample from `allocated` on."""

def peak_watch(device: int, /) -> object:
    """Of a PyTorch device, or -1 for the resident set. Open for as long as the result is kept."""

def peak_high(watch: object, /) -> tuple[int | None, int | None]:
    """The most that has been allocated and reserved."""

def host_sizes() -> tuple[int, int]:
    """This process's resident and virtual sizes."""

def machine_memory() -> tuple[int | None, int | None]:
    """The total, and what is used."""

# PyTorch's GPU allocator: see torch_totals.h. Pairs are (allocated, reserved).
def torch_attach() -> str | None:
    """None, or why callers have to poll."""

def torch_totals(device: int, /) -> tuple[int | None, int | None]: ...
def torch_mark(device: int, /) -> int: ...
def torch_correct(device: int, mark: int, allocated: int, reserved: int, /) -> None: ...

_Function = TypeVar("_Function", bound=Callable[..., Any])

@final
class phase:
    """Names a part of the job for `floodmark run`, as a context manager or a decorator."""

    def __new__(cls, name: str) -> phase: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...

def phase_enter(name: str, /) -> object:
    """Tells `floodmark run`, if it is there, and returns a token for `phase_exit`."""

def phase_exit(token: object, /) -> None:
    """On any thread and in any order. A second exit does nothing."""

class PhaseProtocolError(RuntimeError): ...

_Stay = TypeVar("_Stay", bound=PhaseStay)

class PhaseStay:
    """The base of PhaseHandle. `_tracker` and `_metadata` are None once it is entered."""

    name: str
    closed: bool
    _tracker: _Owner | None
    _metadata: Mapping[str, Any] | None
    _run: Run | None
    _parent: PhaseHandle | None
    _sequence: int
    def __init__(
        self, tracker: _Owner, name: str, metadata: Mapping[str, Any] | None, /
    ) -> None: ...
    def __enter__(self: _Stay) -> _Stay: ...
    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

def spans_pair(
    boundaries: list[tuple[int, int, int, bool]], last_ns: int, /
) -> list[tuple[int, int, bool]]:
    """Takes time, sequence, scope and entry; gives each entry's place, end and lack of an exit."""

def spans_index(spans: list[tuple[int, int]], /) -> object:
    """Of starts and ends, in order of the starts."""

def spans_open(index: object, time_ns: int, /) -> list[int]:
    """The places of the spans that include that time, the latest first."""

# Telemetry. Events and session summaries cross as dicts.
TELEMETRY_KEYS: list[str]

def telemetry_decode(
    record: object, legacy: bool, collector: str, interval_ms: int, /
) -> dict[str, Any]:
    """`session_id` is None if the record has none."""

def telemetry_load(
    path: bytes, legacy: bool, events_key: str | None, make: Any, /
) -> tuple[list[tuple[dict[str, Any], list[Any], list[str]]], list[str]]:
    """Each session's summary, `make(**event)` of its events, and its files; then the warnings."""

def telemetry_rollups(
    sessions: list[tuple[Any, list[dict[str, Any]]]], window_ns: int, /
) -> dict[str, Any]: ...
def unique_id() -> str: ...
def legacy_id(name: bytes, /) -> str: ...
def sink_manifest(directory: bytes, /) -> dict[str, Any] | None: ...
def sink_segments(directory: bytes, /) -> list[str]: ...
def sink_open(directory: bytes, *limits: int) -> object: ...
def sink_start(sink: object, summary: object, /) -> None: ...
def sink_session(sink: object, /) -> dict[str, Any] | None: ...
def sink_is_open(sink: object, /) -> bool: ...
def sink_append(sink: object, session_id: str | None, record: object, /) -> None: ...
def sink_flush(sink: object, force: bool, /) -> None: ...
def sink_close(sink: object, status: str, /) -> None: ...
def sink_diagnose(sink: object, /) -> dict[str, Any]: ...

_Sizes = tuple[int | None, ...]
_Selection = tuple[int, int, str | None, bool, int, int]

@final
class Tracker:
    """track/tracker.h. Readings are in fm_reading's order, and events are telemetry records."""

    def __new__(
        cls,
        record: dict[str, Any],
        dialect: int,
        interval_ns: int,
        history: int,
        on_host: bool,
        gpu: tuple[int, str, str] | None,
        torch_device: int,
        sink: object,
    ) -> Tracker:
        """`record` has what every event shares. `torch_device` is -1 without the hook."""

    def start(self) -> None: ...
    def halt(self) -> None: ...
    def stop(self) -> None: ...
    def clear(self) -> None: ...
    def set_thresholds(self, *thresholds: float) -> None: ...
    def await_tick(self) -> bool: ...
    def wants_supply(self) -> bool: ...
    def supply(self, sizes: _Sizes, error: str | None, missing: str | None, tick: bool, /) -> None:
        """`sizes` is a reading and then the allocator's own peak."""

    def read(self) -> tuple[Any, Any, Any, Any, Any, Any, Any]: ...
    def note(self, event_type: str, context: str, metadata: dict[str, Any], /) -> None: ...
    def rouse(self) -> None: ...
    def await_alert(self, timeout_ns: int, /) -> dict[str, Any] | None:
        """Empty after the timeout, and None once it has stopped and no alert is left."""

    def count(self, selection: _Selection, /) -> int: ...
    def events(self, selection: _Selection, /) -> list[dict[str, Any]]: ...
    def export(self, selection: _Selection, csv: bool, fd: int, path: bytes, /) -> None: ...
    def series(
        self, selection: _Selection, interval_ns: int, /
    ) -> list[tuple[int, int | None, int | None, int | None, int | None, int | None]]:
        """Time, allocated, reserved, used, free and total: of every event for an interval of 0."""

    def state(self) -> dict[str, Any]: ...

def plot_thin(
    readings: list[tuple[int, float | None]], limit: int, /
) -> list[tuple[int, int | None, int | None, int | None]]:
    """At most `limit` steps, each a time and the lowest, highest and last size from then on."""

def csv_guarded(text: bytes, /) -> bool:
    """Whether a cell needs an apostrophe in front, lest a spreadsheet run it."""

def json_text(value: object, /) -> str:
    """Any object as one line of JSON, by the rules for an event's metadata."""

def oom_message(text: bytes, /) -> dict[str, Any] | None:
    """`backend`, `fatal`, `device` and `tried`, if the text has an out-of-memory message."""

def last_refusal(device: int, /) -> dict[str, Any] | None:
    """Of a PyTorch device, or -1 for the host: what lines_at_oom.json has, but for the device."""

def retention_excess(sizes: list[int], max_bytes: int, max_files: int, /) -> int:
    """How many of the first must go. The last always stays."""

def html_page(path: bytes, space: str, holders: list[tuple[bytes, bytes, int]], /) -> bytes:
    """The HTML report of a file. Each holder is a name, a description and bytes in `space`."""

def analyze_events(rows: Iterable[tuple[Any, ...]], wishes: tuple[Any, ...], /) -> bytes: ...
def analyze_files(
    paths: tuple[bytes, ...], session_id: str | None, wishes: tuple[Any, ...], /
) -> bytes | None: ...
def analyze_levels(doubles: bytes, /) -> bytes: ...
def correlation(x: bytes, y: bytes, /) -> float | None: ...
def analyze_calls(
    rows: tuple[tuple[Any, ...], ...], names: tuple[bytes, ...], rules: tuple[float, ...], /
) -> bytes: ...
def watch(
    command: list[bytes],
    pid: int,
    device: int,
    children: bool,
    interval: float,
    duration: float,
    sink: Callable[..., None] | bytes,
    /,
) -> tuple[int | None, int | None, str | None]:
    """api/watch.h. `sink` takes the fields of _commands.job.View, or is a gmprof file's path.

    Returns the job's exit code, its fatal signal, and what went wrong with the watch.
    """

def die_of(signal: int, /) -> int:
    """Returns an exit code only if the signal cannot end this process."""

# Each also returns the warnings.
def gmprof_report(path: bytes, /) -> tuple[str, list[str]]: ...
def gmprof_series(
    path: bytes, /
) -> tuple[tuple[list[tuple[float, float, bool]], str, str], list[str]]:
    """Each row's seconds, MiB and whether it starts a run; then the command and the device."""

def outline(
    path: bytes, session: str | None, /
) -> tuple[list[tuple[Any, ...]], list[tuple[str, str, str, str | None, int]]]:
    """The fields of _commands.analyze.Outline for each space, fullest first, and the findings."""

def json_keys(path: bytes, /) -> list[str]:
    """Those of a JSON file's outermost object, if it is one. ValueError if it is not JSON."""

def risk_limits() -> tuple[float, float]:
    """The utilization, and the fragmentation, from which `risks` raises its flag."""

def risks(
    allocated: int | None,
    reserved: int | None,
    total: int | None,
    peak: int | None,
    stranded: int | None,
    pool: int | None,
    ooms: int,
    fragmented: bool,
    /,
) -> tuple[int | None, float | None, float | None, tuple[bool, bool, bool]]:
    """The fields of fm_risks."""
