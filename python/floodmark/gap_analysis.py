"""What the analyzers find in memory that the driver charges but the allocator does not hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from floodmark.phases import PhaseAttribution

__all__ = ["GapFinding"]


@dataclass
class GapFinding:
    """The worst of its class. `evidence` has the `rank` and `device_id` where it was found."""

    classification: str
    severity: str
    confidence: float
    evidence: dict[str, Any]
    description: str
    remediation: list[str]
    evidence_timestamp_ns: int | None = None
    phase_attribution: PhaseAttribution | None = None
