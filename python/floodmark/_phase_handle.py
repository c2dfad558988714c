"""Entering and leaving a tracker's phases. Training loops do this at every step, so it is lean."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from threading import current_thread, get_ident
from typing import TYPE_CHECKING, Any, TypeVar, cast

from floodmark._native import phase_enter, phase_exit

if TYPE_CHECKING:
    from floodmark._run import Run
    from floodmark._tracking import Tracker

_Function = TypeVar("_Function", bound=Callable[..., Any])


class PhaseProtocolError(RuntimeError):
    """A phase was closed out of order, on another thread, or after tracking stopped."""


def format_phase_path(path: tuple[str, ...] | list[str]) -> str:
    return " / ".join(path)


class PhaseHandle:
    """An open phase. Close it on the thread that entered it, innermost first."""

    __slots__ = ("_parent", "_recorded", "_run", "_scope", "_thread", "closed", "name")

    def __init__(
        self, run: Run | None, name: str, metadata: Mapping[str, Any] | None, inherited: bool
    ) -> None:
        running = run is not None and run.running
        if not (running or inherited):
            raise RuntimeError("Tracking must be active before entering a phase.")
        if not isinstance(name, str) or not (name := name.strip()):
            raise ValueError("A phase's name must be a string that is not blank.")
        self.name: str = name
        if not name.isascii():  # a file's name may hold lone surrogates
            name = name.encode(errors="backslashreplace").decode()
        self.closed = False
        self._run = run if running else None
        self._parent: PhaseHandle | None = None
        # A forked worker runs the same code as its parent, but has no session to add to.
        if run is not None and running:
            self._thread = get_ident()
            parent = self._parent = getattr(run.phases, "innermost", None)
            if run.polled:
                run.supply()
            self._scope: object = run.core.enter(
                parent and parent._scope,
                name,
                current_thread().name,
                dict(metadata) if metadata else None,
            )
            if self._scope is None:
                raise RuntimeError("Tracking must be active before entering a phase.")
            run.phases.innermost = self
        self._recorded = phase_enter(name)

    @property
    def scope_id(self) -> str:
        run = self._run
        return f"{run.summary.session_id}:{run.core.sequence(self._scope)}" if run else ""

    @property
    def path(self) -> tuple[str, ...]:
        return (*self._parent.path, self.name) if self._parent else (self.name,)

    @property
    def phase_path(self) -> str:
        return format_phase_path(self.path)

    def close(self) -> None:
        """Ends the phase. A second call does nothing."""
        if self.closed:
            return
        run, in_time = self._run, True
        if run is not None and not run.abandoned:
            if self._thread != get_ident():
                raise PhaseProtocolError(f"Phase {self.name!r} was entered on another thread.")
            if run.phases.innermost is not self:
                inner = run.phases.innermost.name
                raise PhaseProtocolError(f"Phase {inner!r} must be closed before {self.name!r}.")
            if run.polled and run.running:
                run.supply()
            in_time = run.core.leave(self._scope)
            run.phases.innermost = self._parent
        self.closed = True
        phase_exit(self._recorded)
        if not in_time:
            raise PhaseProtocolError(f"Tracking stopped before phase {self.name!r} was closed.")

    def __enter__(self) -> PhaseHandle:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            self.close()
        except PhaseProtocolError:
            # The job's own exception matters more.
            if kind is None:
                raise


class PhaseBlock:
    """What `tracker.phase()` returns."""

    __slots__ = ("_handle", "_metadata", "_name", "_tracker")

    def __init__(self, tracker: Tracker, name: str, metadata: Mapping[str, Any] | None) -> None:
        self._tracker, self._name, self._metadata = tracker, name, metadata

    def __enter__(self) -> PhaseHandle:
        tracker = self._tracker
        self._handle = PhaseHandle(tracker._run, self._name, self._metadata, tracker._inherited)
        return self._handle

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._handle.__exit__(kind, error, traceback)

    def __call__(self, function: _Function) -> _Function:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with PhaseBlock(self._tracker, self._name, self._metadata):
                return function(*arguments, **keywords)

        return cast("_Function", call)
