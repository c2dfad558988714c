"""Hearing every change in PyTorch's GPU allocator, without resetting any of its counters.

After `attach`, `_native.torch_totals`, `peak_watch` and `last_refusal` work.
"""

from __future__ import annotations

from typing import Any

from floodmark import _native

_explained: set[str] = set()


def attach(torch: Any, index: int) -> bool:
    """Starts listening to a CUDA or ROCm device. If false, the log says why: poll instead."""
    backend = getattr(torch.cuda, "get_allocator_backend", lambda: "native")()
    if backend == "native":
        reason = _native.torch_attach()
    else:
        reason = f"PyTorch's {backend} allocator does not report its allocations"
    if reason is None:
        read_stats(torch, index)
    elif reason not in _explained:
        import logging

        _explained.add(reason)
        logging.getLogger("floodmark").warning(
            "%s, so Floodmark polls it: a short peak may be missed, and lines are unavailable",
            reason,
        )
    return reason is None


def read_stats(torch: Any, index: int) -> dict[str, Any]:
    """PyTorch's nested statistics, which are empty until it initialises CUDA.

    It also corrects the extension's totals, which hear nothing of `empty_cache()`.
    """
    mark = _native.torch_mark(index)
    stats: dict[str, Any] = torch.cuda.memory_stats_as_nested_dict(index)
    _native.torch_correct(
        index, mark, stat(stats, "allocated_bytes"), stat(stats, "reserved_bytes")
    )
    return stats


def stat(stats: dict[str, Any], name: str, kind: str = "current") -> int:
    """One figure from `read_stats`. An allocator that has not started holds nothing."""
    return int(stats[name]["all"][kind]) if stats else 0
