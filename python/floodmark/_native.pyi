from typing import Any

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
