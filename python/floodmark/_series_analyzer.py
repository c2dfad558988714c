"""What the TensorFlow and JAX analyzers share. A result is a profiler's or a tracker's."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, ClassVar

from floodmark import _native
from floodmark._analysis import EventAnalyzer, sections

MB = 1 << 20
_LEAST_SAMPLES = 10
LOSSES = {"critical": 3.0, "high": 3.0, "warning": 1.5, "medium": 1.5}
_ACTIONS = {
    "memory_efficiency": "Lower the peak, and stop any growth",
    "fragmentation": "Shrink the unused part of the pool",
    "performance": "Split or speed up the heaviest functions",
}


def _doubles(values: Iterable[float]) -> bytes:
    return array("d", values).tobytes()


def _steps(value: float | None, *limits: float) -> int:
    """How many of the limits it is over."""
    return 0 if value is None else sum(value > limit for limit in limits)


class SeriesAnalyzer(EventAnalyzer):
    """Growth under `sensitivity` times the peak is no leak. A figure not measured is None."""

    _unit: ClassVar[int]  # the bytes in one of the framework's sizes
    _best: ClassVar[float]  # efficiency
    _snapshot_fields: ClassVar[tuple[str, str]]  # in use, and reserved
    _function_field: ClassVar[str]  # what its calls added
    _peak_advice: ClassVar[str]
    _pool_advice: ClassVar[str]

    def __init__(
        self,
        sensitivity: float = 0.05,
        collective_sensitivity: str = "medium",
        collective_threshold_overrides: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(collective_sensitivity, collective_threshold_overrides)
        self.sensitivity = sensitivity

    def analyze_fragmentation(self, profile_result: Any) -> dict[str, float | None]:
        """The share of the pool that is not in use: its mean, extremes and change."""
        shares = [(pool - used) / pool for used, pool in self._pools(profile_result) if pool]
        if not shares:
            return {"fragmentation_score": None, "trend": None}
        return {
            "fragmentation_score": fmean(shares),
            "trend": fmean(shares[-5:]) - fmean(shares[:5]),
            "max_fragmentation": max(shares),
            "min_fragmentation": min(shares),
        }

    def analyze_efficiency(self, profile_result: Any) -> float:
        losses = self._losses(profile_result)
        return max(0.0, 10 - sum(loss for loss, _ in losses)) * self._best / 10

    def correlate_with_performance(self, profile_result: Any) -> dict[str, Any]:
        """Each profiled function's memory and time. The correlation needs three that differ."""
        functions, advice = {}, []
        for name, profile in getattr(profile_result, "function_profiles", {}).items():
            if not (calls := profile.get("calls")):
                continue
            size = profile.get(self._function_field, 0) / calls
            seconds = profile.get("total_duration", 0) / calls
            large = size * self._unit > 1024 * MB
            functions[name] = {
                "avg_memory_per_call": size,
                "avg_duration_per_call": seconds,
                "efficiency_score": (0.5 if large else 1.0) * (0.7 if seconds > 1 else 1.0),
                "total_calls": calls,
            }
            if large:
                advice.append(f"{name} adds {size * self._unit / MB:.0f} MB a call: keep less.")
        sizes, times = (
            _doubles(each[key] for each in functions.values())
            for key in ("avg_memory_per_call", "avg_duration_per_call")
        )
        return {
            "memory_duration_correlation": (
                _native.correlation(sizes, times) if len(functions) >= 3 else None
            ),
            "function_efficiency": functions,
            "recommendations": advice,
        }

    def score_optimization(
        self, profile_result: Any, events: Iterable[Any] | None = None
    ) -> dict[str, Any]:
        """Each category is from 0 to 10. The overall score is the mean of those that are known."""
        more = {} if events is None else sections(self._examine(events, "gaps", "collectives"))
        losses = self._losses(profile_result) + [
            (LOSSES[gap["severity"]], f"{gap['description']} {gap['remediation'][0]}")
            for gap in more.get("gap_analysis", ())
        ]
        if more.get("collective_attribution"):
            losses.append((0.5, "Leave room for the buffers of collectives."))
        unused = self.analyze_fragmentation(profile_result)["fragmentation_score"]
        functions = self.correlate_with_performance(profile_result)
        scores = [each["efficiency_score"] for each in functions["function_efficiency"].values()]
        categories = {
            "memory_efficiency": max(0.0, 10.0 - sum(loss for loss, _ in losses)),
            "fragmentation": None if unused is None else min(10.0, 10 - 10 * unused),
            "performance": 10 * fmean(scores) if scores else None,
        }
        known = {name: score for name, score in categories.items() if score is not None}
        advice = [text for loss, text in sorted(losses, reverse=True) if loss]
        return {
            "overall_score": fmean(known.values()),
            "categories": categories,
            "top_recommendations": (advice + functions["recommendations"])[:5],
            "priority_actions": [_ACTIONS[name] for name, score in known.items() if score < 6],
            **more,
        }

    def _pools(self, result: Any) -> list[tuple[float, float | None]]:
        used, pool = self._snapshot_fields
        return [
            (getattr(each, used), getattr(each, pool, None))
            for each in getattr(result, "snapshots", ())
        ]

    def _shape(self, result: Any) -> dict[str, Any] | None:
        """In bytes. None with too few readings to judge."""
        levels = getattr(result, "memory_usage", None)
        if levels is None:
            levels = [used for used, _ in self._pools(result)]
        sizes = [level * self._unit for level in levels if level is not None]
        if len(sizes) < _LEAST_SAMPLES:
            return None
        shape: dict[str, Any] = json.loads(_native.analyze_levels(_doubles(sizes)))
        shape["leaks"] = shape["growth"] > 0 and shape["growth"] >= self.sensitivity * shape["peak"]
        return shape

    def _periodic(self, shape: dict[str, Any] | None, kind: str) -> list[dict[str, Any]]:
        if not shape or (shape["periodicity"] or 0) <= 0.7:
            return []
        text = "Memory rises and falls in a regular cycle."
        return [{"type": kind, "correlation": shape["periodicity"], "description": text}]

    def _losses(self, result: Any) -> list[tuple[float, str]]:
        """Points out of 10, each with its advice."""
        peak = getattr(result, "peak_memory_mb", getattr(result, "peak_memory", None))
        rate = getattr(result, "memory_growth_rate", None)
        unused = self.analyze_fragmentation(result)["fragmentation_score"]
        return [
            (1.5 * _steps(peak, 4000, 8000), self._peak_advice),
            (_steps(rate, 100, 200), "Memory grew quickly: see what each step keeps."),
            (_steps(unused, 0.3, 0.5), self._pool_advice),
        ]
