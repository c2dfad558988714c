"""The settings and results of tying spikes outside the allocator to collectives."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from floodmark.phases import PhaseAttribution, PhaseReplayIndex

__all__ = [
    "CollectiveAttributionConfig",
    "CollectiveAttributionEvidence",
    "CollectiveAttributionResult",
    "attribute_collective_memory",
    "resolve_collective_attribution_config",
]

_MB = 1 << 20
_MS = 1_000_000


@dataclass(frozen=True)
class CollectiveAttributionConfig:
    preset: str = "medium"
    min_samples_per_rank: int = 6
    min_gap_bytes: int = 128 * _MB
    min_gap_ratio: float = 0.04
    robust_zscore_threshold: float = 2.5
    marker_window_ns: int = 150 * _MS
    interval_padding_ns: int = 120 * _MS
    synchrony_window_ns: int = 120 * _MS
    min_synchrony_ratio: float = 0.5
    min_confidence: float = 0.5

    def __post_init__(self) -> None:
        for name in _KEYS:
            value = getattr(self, name)
            least, most = _RANGES.get(name, (0, math.inf))
            if not (isinstance(value, Real) and least <= float(value) <= most):
                limits = "above 0" if 0 < least < 1 else f"from {least} to {most}"
                raise ValueError(f"{name} must be a number {limits}, not {value!r}")


_KEYS = [each.name for each in fields(CollectiveAttributionConfig)[1:]]
_RANGES = {
    "min_samples_per_rank": (3, math.inf),
    "robust_zscore_threshold": (math.ulp(0), math.inf),
    "min_synchrony_ratio": (0, 1),
    "min_confidence": (0, 1),
}
_PRESETS = {
    "low": CollectiveAttributionConfig(
        "low", 8, 256 * _MB, 0.06, 3.0, 120 * _MS, 100 * _MS, 100 * _MS, 0.6, 0.7
    ),
    "medium": CollectiveAttributionConfig(),
    "high": CollectiveAttributionConfig(
        "high", 5, 64 * _MB, 0.025, 1.8, 180 * _MS, 160 * _MS, 180 * _MS, 0.34, 0.35
    ),
}


@dataclass
class CollectiveAttributionEvidence:
    marker_hits: int
    synchronized_ranks: int
    expected_world_size: int
    synchrony_ratio: float
    peak_gap_bytes: int
    peak_gap_ratio: float | None
    robust_zscore: float


@dataclass
class CollectiveAttributionResult:
    """The interval is by the rank's own clock."""

    rank: int
    interval_start_ns: int
    interval_end_ns: int
    classification: str
    confidence: float
    reason_codes: list[str] = field(default_factory=list)
    evidence: CollectiveAttributionEvidence | None = None
    phase_attribution: PhaseAttribution | None = None


def resolve_collective_attribution_config(
    preset: str = "medium", overrides: Mapping[str, Any] | None = None
) -> CollectiveAttributionConfig:
    config = _PRESETS.get(str(preset or "medium").strip().lower())
    if config is None:
        raise ValueError(f"Unknown collective attribution preset {preset!r}: use low, medium, high")
    if unknown := sorted(map(str, set(overrides or ()) - set(_KEYS))):
        raise ValueError(f"Unknown collective attribution override: {', '.join(unknown)}")
    return replace(config, **(overrides or {}))


def attribute_collective_memory(
    events: Iterable[Any],
    *,
    config: CollectiveAttributionConfig | None = None,
    preset: str = "medium",
    overrides: Mapping[str, Any] | None = None,
    phase_resolver: PhaseReplayIndex | None = None,
) -> list[CollectiveAttributionResult]:
    from floodmark._analysis import EventAnalyzer  # It imports this module.

    analyzer = EventAnalyzer(preset, overrides)
    analyzer.collective_attribution_config = config or analyzer.collective_attribution_config
    return analyzer.analyze_collective_attribution(events, phase_resolver=phase_resolver)
