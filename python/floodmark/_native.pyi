from collections.abc import Callable
from typing import Any, TypeVar, final

VERSION: str

# PyTorch's GPU allocator: see torch_totals.h. Pairs are (allocated, reserved).
def torch_attach() -> str | None:
    """None, or why callers have to poll."""

def torch_totals(device: int, /) -> tuple[int | None, int | None]: ...
def torch_mark(device: int, /) -> int: ...
def torch_correct(device: int, mark: int, allocated: int, reserved: int, /) -> None: ...
def torch_watch(device: int, /) -> object:
    """Open for as long as the result is kept."""

def torch_high(watch: object, /) -> tuple[int | None, int | None]: ...
def torch_refusal(device: int, /) -> dict[str, Any] | None:
    """`count`, `monotonic_ns`, `allocated_bytes`, `reserved_bytes`, `request` and `lines`.

    The request and each line have `file`, `line`, `function`, `source`, `bytes` and `inferred`.
    """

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
