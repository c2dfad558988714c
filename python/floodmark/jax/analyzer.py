"""The analyzer for JAX's results. Sizes are bytes, and JAX is not needed."""

from __future__ import annotations

from typing import Any

from floodmark._series_analyzer import LOSSES, MB, SeriesAnalyzer

__all__ = ["MemoryAnalyzer"]


class MemoryAnalyzer(SeriesAnalyzer):
    """Efficiency is from 0 to 1."""

    _unit = 1
    _best = 1
    _snapshot_fields = "device_memory_bytes", "device_memory_reserved_bytes"
    _function_field = "total_memory_delta"
    _peak_advice = "The peak is high: try a smaller batch, jax.checkpoint or donated arguments."
    _pool_advice = "Much of the pool is unused: lower XLA_PYTHON_CLIENT_MEM_FRACTION."

    def detect_memory_leaks(self, results: Any) -> list[dict[str, Any]]:
        """`slope` is in bytes a sample."""
        shape = self._shape(results)
        if not shape or not shape["leaks"]:
            return []
        severity = "high" if shape["slope"] >= shape["peak"] / 100 else "medium"
        text = f"Memory kept growing, by {shape['growth'] / MB:.0f} MB."
        return [dict(type="leak", severity=severity, description=text, slope=shape["slope"])]

    def detect_patterns(self, results: Any) -> list[dict[str, Any]]:
        return self._periodic(self._shape(results), "periodic")

    def _losses(self, result: Any) -> list[tuple[float, str]]:
        return super()._losses(result) + [
            (LOSSES[leak["severity"]], f"{leak['description']} Look for arrays kept in a list.")
            for leak in self.detect_memory_leaks(result)
        ]
