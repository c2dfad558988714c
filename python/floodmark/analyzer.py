"""Patterns in a profiler's results and in telemetry events, with a score."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from floodmark import _native
from floodmark._analysis import EventAnalyzer, first_cause, resolve_with, sections
from floodmark._call_wording import GRADES, INSIGHTS, PATTERNS, describe
from floodmark.collective_attribution import CollectiveAttributionResult
from floodmark.gap_analysis import GapFinding
from floodmark.phases import PhaseReplayIndex
from floodmark.session import SessionSummary, sort_session_summaries

if TYPE_CHECKING:
    from floodmark.profiler import GPUMemoryProfiler, ProfileResult

__all__ = [
    "CollectiveAttributionResult",
    "GapFinding",
    "MemoryAnalyzer",
    "MemoryPattern",
    "PerformanceInsight",
]

# In the order that the library takes them.
_CALL_THRESHOLDS = {
    "memory_leak_ratio": 0.7,
    "fragmentation_ratio": 0.3,
    "inefficient_allocation_ratio": 0.5,
    "slow_function_percentile": 0.9,
    "high_memory_percentile": 0.9,
    "min_calls_for_analysis": 3,
}
_COSTS = {"critical": 20, "high": 15, "warning": 10, "medium": 8, "info": 5, "low": 3}
_PRIORITIES = {"critical": "high", "high": "high", "warning": "medium"}


@dataclass
class MemoryPattern:
    pattern_type: str
    description: str
    severity: str
    affected_functions: list[str]
    metrics: dict[str, Any]
    suggestions: list[str]


@dataclass
class PerformanceInsight:
    category: str
    title: str
    description: str
    impact: str
    confidence: float
    data: dict[str, Any]
    recommendations: list[str]


def _pattern(found: dict[str, Any]) -> MemoryPattern:
    text, advice = PATTERNS[found["pattern_type"]]
    names = found["affected_functions"]
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    text = describe(text, names=listed, **found["metrics"])
    return MemoryPattern(**found, description=text, suggestions=[advice])


def _insight(found: dict[str, Any]) -> PerformanceInsight:
    category, text, advice = INSIGHTS[found["title"]]
    data = found["data"]
    if "highest_variance" in data:
        data["highest_variance"] = tuple(data["highest_variance"])
    text = describe(text, **data)
    return PerformanceInsight(category, **found, description=text, recommendations=[advice])


def _issues(report: dict[str, Any]) -> Iterator[tuple[str, str, str, list[str]]]:
    """The weight, category, description and advice of all that counts against the score."""
    for each in report["all_patterns"]:
        yield each["severity"], each["pattern_type"], each["description"], each["suggestions"]
    for each in report["all_insights"]:
        yield each["impact"], each["category"], each["description"], each["recommendations"]
    for each in report.get("gap_analysis", ()):
        yield each["severity"], each["classification"], each["description"], each["remediation"]
    # These two explain a rise more than they fault it, so each counts once, and lightly.
    if report.get("collective_attribution"):
        yield "info", "collective_attribution", "", []
    suspects = report.get("cross_rank_analysis", {}).get("first_cause_suspects")
    if suspects and suspects[0]["confidence"] == "high":
        yield "info", "cross_rank_analysis", "", []


def _judge(report: dict[str, Any]) -> None:
    issues = sorted(_issues(report), key=lambda issue: -_COSTS[issue[0]])
    score = max(0, 100 - sum(_COSTS[issue[0]] for issue in issues))
    grade, verdict = next(entry[1:] for entry in GRADES if score >= entry[0])
    report["recommendations"] = [
        dict(priority=_PRIORITIES[weight], category=category, description=text, suggestions=advice)
        for weight, category, text, advice in issues
        if weight in _PRIORITIES
    ][:10]
    report["optimization_score"] = dict(
        score=score, grade=grade, description=verdict, issues_found=len(issues)
    )


class MemoryAnalyzer(EventAnalyzer):
    """`results=None` means the profiler's. Changes to `thresholds` apply to the next call."""

    def __init__(
        self,
        profiler: GPUMemoryProfiler | None = None,
        collective_sensitivity: str = "medium",
        collective_threshold_overrides: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(collective_sensitivity, collective_threshold_overrides)
        self.profiler = profiler
        self.thresholds = _CALL_THRESHOLDS | self.thresholds

    def analyze_memory_patterns(
        self, results: Iterable[ProfileResult] | None = None
    ) -> list[MemoryPattern]:
        return self._study(self._results(results))[0]

    def generate_performance_insights(
        self, results: Iterable[ProfileResult] | None = None
    ) -> list[PerformanceInsight]:
        return self._study(self._results(results))[1]

    def analyze_cross_rank_timeline(
        self, events: Iterable[Any], *, phase_resolver: PhaseReplayIndex | None = None
    ) -> dict[str, Any]:
        """Which rank's memory rose first, after start-up."""
        found = self._examine(events, "first_cause")
        return first_cause(found, partial(resolve_with, phase_resolver))

    def generate_optimization_report(
        self, results: Iterable[ProfileResult] | None = None, events: Iterable[Any] | None = None
    ) -> dict[str, Any]:
        """Everything, as data that JSON can hold. It finds the events' phases itself."""
        more = {} if events is None else sections(self._examine(events))
        return self._report(self._results(results), more)

    def _report_files(
        self,
        *paths: str | os.PathLike[str],
        session_id: str | None = None,
        about: dict[str, Any] | None = None,
    ) -> dict[str, Any] | None:
        """The report of telemetry files, whose events never become Python objects.

        Without `session_id` it is of the default session and its job's other ranks. It has
        `session` too, and `warnings` if any input was skipped. A lone path that is not telemetry
        gives None; bad telemetry is a `ValueError`. `about` gets every summary as `sessions`, and
        as `stated` a track file's own peak and mean in MB, seconds (each 0 if absent) and alerts.
        """
        for path in paths:
            os.stat(path)  # A missing file is an OSError, not bad data.
        text = _native.analyze_files(tuple(map(os.fsencode, paths)), session_id, self._wishes())
        if text is None:
            return None
        found, where = json.loads(text), ", ".join(os.fspath(path) for path in paths)
        summaries = sort_session_summaries(SessionSummary(**each) for each in found["sessions"])
        if about is not None:
            about.update(sessions=summaries, stated=found["stated"])
        known = [summary.session_id for summary in summaries]
        if session_id is not None and session_id not in known:
            alike = [each for each in known if session_id and each.startswith(session_id)]
            if len(alike) == 1:  # listings shorten ids
                return self._report_files(*paths, session_id=alike[0], about=about)
            raise ValueError(f"Requested session_id not found in {where}: {session_id}")
        if not known and found["warnings"]:
            raise ValueError(f"{where} holds no event that can be read. {found['warnings'][0]}")
        report = self._report([], sections(found))
        report["session"] = dict(
            selected_session_id=found["selected"], discovered_session_ids=known
        )
        if found["warnings"]:
            report["warnings"] = found["warnings"]
        return report

    def _results(self, results: Iterable[ProfileResult] | None) -> list[ProfileResult]:
        if results is None:
            results = self.profiler.results if self.profiler else ()
        return list(results)

    def _study(
        self, results: Sequence[ProfileResult]
    ) -> tuple[list[MemoryPattern], list[PerformanceInsight]]:
        numbers: dict[str, int] = {}
        rows = tuple(
            (
                numbers.setdefault(result.function_name, len(numbers)),
                result.execution_time,
                result.memory_before.timestamp,
                result.memory_before.allocated_memory,
                result.memory_after.allocated_memory,
                result.peak_memory_usage(),
                result.memory_after.reserved_memory,
                result.memory_allocated,
            )
            for result in sorted(results, key=lambda result: result.memory_before.timestamp)
        )
        names = tuple(str(name).encode(errors="replace") for name in numbers)
        found = json.loads(_native.analyze_calls(rows, names, self._rules(_CALL_THRESHOLDS)))
        return list(map(_pattern, found["patterns"])), list(map(_insight, found["insights"]))

    def _report(self, results: Sequence[ProfileResult], more: dict[str, Any]) -> dict[str, Any]:
        patterns, insights = self._study(results)
        report = {
            "summary": {
                "total_functions_analyzed": len({result.function_name for result in results}),
                "total_function_calls": len(results),
                "total_memory_allocated": sum(result.memory_allocated for result in results),
                "total_execution_time": sum(result.execution_time for result in results),
                "analysis_timestamp": results[-1].memory_after.timestamp if results else None,
            },
            "critical_issues": [asdict(each) for each in patterns if each.severity == "critical"],
            "high_impact_insights": [asdict(each) for each in insights if each.impact == "high"],
            "all_patterns": [asdict(each) for each in patterns],
            "all_insights": [asdict(each) for each in insights],
            "recommendations": None,
            "optimization_score": None,
            **more,
        }
        _judge(report)
        return report
