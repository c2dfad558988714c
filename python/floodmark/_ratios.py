"""An allocator's ratios at one moment, as `diagnose` works them out."""

from __future__ import annotations

from floodmark import _native


def ratio(part: int | None, whole: int | None) -> float | None:
    return part / whole if part is not None and whole else None


def pool_ratios(
    allocated: int | None, reserved: int | None, inactive: int | None, total: int | None
) -> tuple[int | None, float | None, float | None]:
    """The pool's free bytes, utilization and fragmentation. None where a counter is unknown."""
    pool = None if inactive is None else reserved
    found = _native.risks(allocated, reserved, total or None, allocated, inactive, pool, 0, False)
    return found[:3]
