"""The analyzer for TensorFlow's results. Sizes are MB, and TensorFlow is not needed."""

from __future__ import annotations

from typing import Any

from floodmark._series_analyzer import MB, SeriesAnalyzer
from floodmark.gap_analysis import GapFinding

__all__ = ["GapFinding", "MemoryAnalyzer", "TensorFlowAnalyzer", "TensorFlowGapFinding"]


class MemoryAnalyzer(SeriesAnalyzer):
    """Efficiency is from 0 to 10."""

    _unit = MB
    _best = 10
    _snapshot_fields = "gpu_memory_mb", "gpu_memory_reserved_mb"
    _function_field = "total_memory_used"
    _peak_advice = "The peak is high: try a smaller batch, mixed precision or tf.recompute_grad."
    _pool_advice = "Much of the pool is unused: turn on set_memory_growth."

    def detect_memory_leaks(self, tracking_results: Any) -> list[dict[str, Any]]:
        shape = self._shape(tracking_results)
        if shape is None:
            return []
        found: list[dict[str, Any]] = []

        def add(kind: str, text: str, high: bool = False, **figures: Any) -> None:
            severity = "high" if high else "medium"
            found.append({"type": kind, "severity": severity, "description": text, **figures})

        if shape["leaks"]:
            add(
                "monotonic_increase",
                f"Memory kept growing, by {shape['growth'] / MB:.0f} MB.",
                shape["rising_share"] > 0.9,
                growth_rate=getattr(tracking_results, "memory_growth_rate", None),
            )
        if spikes := [size / MB for size in shape["spikes"]]:
            text = f"Memory stood far above its usual level, at up to {max(spikes):.0f} MB."
            add("memory_spikes", text, spike_values=spikes)
        first, last = shape["first"] / MB, shape["last"] / MB
        if last > 1.5 * first and (shape["leaks"] or shape["ends_higher"]):
            text = f"Memory began at {first:.0f} MB and ended at {last:.0f} MB."
            add("insufficient_cleanup", text, initial_avg=first, final_avg=last)
        return found

    def detect_patterns(self, tracking_results: Any) -> list[dict[str, Any]]:
        shape = self._shape(tracking_results)
        found = self._periodic(shape, "periodic_pattern")
        if shape and (steps := shape["steps"]) >= 3:
            text = f"Memory rose for good in {steps} sudden steps."
            found.append({"type": "step_pattern", "step_count": steps, "description": text})
        return found


TensorFlowAnalyzer = MemoryAnalyzer
TensorFlowGapFinding = GapFinding
