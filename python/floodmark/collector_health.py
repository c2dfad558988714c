"""Whether a tracker can read its device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

__all__ = [
    "COLLECTOR_HEALTH_DEGRADED",
    "COLLECTOR_HEALTH_HEALTHY",
    "COLLECTOR_HEALTH_UNHEALTHY",
    "CollectorHealthState",
    "collector_retry_delay_seconds",
]

COLLECTOR_HEALTH_HEALTHY = "healthy"
COLLECTOR_HEALTH_DEGRADED = "degraded"
COLLECTOR_HEALTH_UNHEALTHY = "unhealthy"


@dataclass(frozen=True)
class CollectorHealthState:
    status: str = COLLECTOR_HEALTH_HEALTHY
    telemetry_partial: bool = False
    partial_fields: tuple[str, ...] = ()
    last_error: str | None = None
    consecutive_failures: int = 0
    next_retry_epoch_s: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """Under the keys that statistics and events use."""
        return {
            "collector_health_status": self.status,
            "telemetry_partial": self.telemetry_partial,
            "collector_partial_fields": list(self.partial_fields),
            "collector_last_error": self.last_error,
            "collector_consecutive_failures": self.consecutive_failures,
            "collector_next_retry_epoch_s": self.next_retry_epoch_s,
        }


def collector_retry_delay_seconds(
    consecutive_failures: int, *, initial_delay_s: float, factor: float, max_delay_s: float
) -> float:
    """The wait before the next try, which each further failure multiplies by `factor`."""
    if consecutive_failures <= 0:
        return 0.0
    try:
        return min(initial_delay_s * float(factor) ** (consecutive_failures - 1), max_delay_s)
    except OverflowError:
        return max_delay_s
