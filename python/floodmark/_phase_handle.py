"""A tracker's phases. Entering and leaving are in the extension."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from floodmark._native import PhaseProtocolError as PhaseProtocolError
from floodmark._native import PhaseStay

_Function = TypeVar("_Function", bound=Callable[..., Any])


def format_phase_path(path: tuple[str, ...] | list[str]) -> str:
    return " / ".join(filter(None, path))


class PhaseHandle(PhaseStay):
    """One stay in a phase. Close it on the thread that entered it, innermost first.

    `tracker.phase()` gives one that is not entered yet.
    """

    __slots__ = ()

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
        return f"{run.summary.session_id}:{self._sequence}" if run else ""

    @property
    def path(self) -> tuple[str, ...]:
        return (*self._parent.path, self.name) if self._parent else (self.name,)

    @property
    def phase_path(self) -> str:
        return format_phase_path(self.path)
