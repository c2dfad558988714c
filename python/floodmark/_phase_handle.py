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
_INACTIVE = "Tracking must be active before entering a phase."


class PhaseProtocolError(RuntimeError):
    """A phase was closed out of order, on another thread, or after tracking stopped."""


def format_phase_path(path: tuple[str, ...] | list[str]) -> str:
    return " / ".join(path)


class PhaseHandle:
    """One stay in a phase. Close it on the thread that entered it, innermost first.

    `tracker.phase()` gives one that is not entered yet.
    """

    __slots__ = (
        "_metadata",
        "_parent",
        "_recorded",
        "_run",
        "_scope",
        "_stack",
        "_thread",
        "_tracker",
        "closed",
        "name",
    )

    def __init__(self, tracker: Tracker, name: str, metadata: Mapping[str, Any] | None) -> None:
        self.name, self._metadata = name, metadata
        self.closed = False
        self._tracker: Tracker | None = tracker  # until it is entered
        self._run: Run | None = None
        self._parent: PhaseHandle | None = None

    def __enter__(self) -> PhaseHandle:
        tracker, name = self._tracker, self.name
        if tracker is None:
            if self.closed:
                raise PhaseProtocolError(f"Phase {name!r} is closed: call tracker.phase() again.")
            return self
        run = tracker._run
        if run is not None and not run.running:
            run = None
        # A forked worker runs the same code as its parent, but has no session to add to.
        if run is None and not tracker._inherited:
            raise RuntimeError(_INACTIVE)
        if not isinstance(name, str) or not (name := name.strip()):
            raise ValueError("A phase's name must be a string that is not blank.")
        self.name = name
        if not name.isascii():  # a file's name may hold lone surrogates
            name = name.encode(errors="backslashreplace").decode()
        if run is not None:
            try:
                thread, stack = run.phases.here
            except AttributeError:
                thread, stack = run.phases.here = current_thread(), []
            if run.polled:
                run.supply()
            outer = None
            if stack:
                parent = self._parent = stack[-1]
                outer = parent._scope
            attributes = dict(self._metadata) if self._metadata else None
            self._scope: object = run.core.enter(outer, name, thread.name, attributes)
            if self._scope is None:
                raise RuntimeError(_INACTIVE)
            self._stack: list[PhaseHandle] = stack
            self._run, self._thread = run, get_ident()
            stack.append(self)
        # The metadata may hold tensors.
        self._tracker = self._metadata = None
        self._recorded = phase_enter(name)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.closed or self._tracker is not None:
            return
        run, fault = self._run, None
        if run is None or run.abandoned:
            self.closed = True
        elif self._thread != get_ident():
            fault = "was entered on another thread"
        elif self._stack[-1] is not self:
            fault = f"cannot be closed before {self._stack[-1].name!r}"
        else:
            if run.polled and run.running:
                run.supply()
            if not run.core.leave(self._scope):
                fault = "was still open when tracking stopped"
            self._stack.pop()
            self.closed = True
        if self.closed:
            phase_exit(self._recorded)
        # The job's own exception matters more.
        if fault and kind is None:
            raise PhaseProtocolError(f"Phase {self.name!r} {fault}.")

    def close(self) -> None:
        """Ends the phase. A second call does nothing."""
        self.__exit__(None, None, None)

    def __call__(self, function: _Function) -> _Function:
        """Makes each call of the function a stay of its own."""
        tracker, name, metadata = self._tracker, self.name, self._metadata
        if tracker is None:
            raise TypeError("Decorate with tracker.phase(), not with a phase that was entered.")

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with PhaseHandle(tracker, name, metadata):
                return function(*arguments, **keywords)

        return cast("_Function", call)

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
