"""`analyze`: MemoryAnalyzer's report of a file, and the figures and pictures of its series."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from floodmark import _native
from floodmark._commands.common import (
    INPUT,
    USAGE,
    Failure,
    failing_as,
    note,
    prepare_output,
    printable,
    protect_input,
    say,
    write_text,
)
from floodmark._commands.frameworks import JAX, Framework
from floodmark._commands.job import Finding
from floodmark.analyzer import MemoryAnalyzer
from floodmark.session import SessionSummary
from floodmark.utils import format_bytes

_MB = 1 << 20
_NOT_TELEMETRY = "JSON payload does not contain telemetry events"
_Steps = list[tuple[float, int | None]]


class Outline(NamedTuple):
    """One space of one session. Sizes are bytes, and times seconds."""

    rank: int | None
    peak: int | None
    mean: int | None  # over time
    duration: float
    rises: int
    falls: int
    held: _Steps
    used: _Steps


def _phase(finding: dict[str, Any]) -> str | None:
    found = finding.get("phase_attribution") or {}
    if likely := found.get("phase_summary"):
        return f"(likely) {likely['phase_path']}"
    if found.get("phase_resolution") == "ambiguous":
        return "(ambiguous) " + " | ".join(found["phase_paths"])
    return found.get("phase_path")


def _distributed(ranks: dict[str, Any]) -> Iterator[str]:
    yield "\nDistributed Analysis:"
    for kind in "participating", "missing":
        yield f"{kind.title()} ranks: {', '.join(map(str, ranks[f'{kind}_ranks'])) or 'none'}"
    if (onset := ranks["cluster_onset_timestamp_ns"]) is not None:
        yield f"Cluster onset (aligned ns): {onset}"
    for first in ranks["first_cause_suspects"][:1]:
        yield f"Top first-cause suspect: rank {first['rank']} ({first['confidence']})"
        yield (
            f"Evidence: timestamp_ns={first['first_spike_timestamp_ns']}, "
            f"aligned_timestamp_ns={first['aligned_first_spike_timestamp_ns']}, "
            f"lead_ns={first['lead_over_cluster_onset_ns']}, "
            f"delta={format_bytes(first['peak_delta_bytes'])}"
        )
        if phase := _phase(first):
            yield f"Suspect phase: {phase}"
    if ranks["notes"]:
        yield f"Notes: {' '.join(ranks['notes'])}"


def _megabytes(size: float | None) -> float | None:
    return None if size is None else size / _MB


class Analysis:
    def __init__(self, framework: Framework, options: Namespace, path: str) -> None:
        self.framework, self.options, self.path = framework, options, path
        about: dict[str, Any] = {}
        analyzer = MemoryAnalyzer()
        with failing_as(INPUT, ValueError, OSError):
            report = analyzer._report_files(path, session_id=options.session_id, about=about)
        self.sessions: list[SessionSummary] = about.get("sessions", [])
        self.stated = about.get("stated") if os.path.isfile(path) else None
        self.report: dict[str, Any] = report or self._without_events(analyzer)
        self.selected = self.report.get("session", {}).get("selected_session_id")

    def _without_events(self, analyzer: MemoryAnalyzer) -> dict[str, Any]:
        keys = None
        if os.path.isfile(self.path) and not self.options.session_id:
            with suppress(ValueError):
                keys = sorted(set(_native.json_keys(os.fsencode(self.path))))
        if keys is None:
            raise Failure(
                INPUT, f"{self.path} holds no telemetry. `floodmark report` reads more formats."
            )
        summary = analyzer.generate_optimization_report()["summary"]
        return {"summary": summary, "top_level_keys": keys, "notes": [_NOT_TELEMETRY]}

    @cached_property
    def _outline(self) -> tuple[list[Outline], list[Finding]]:
        """The fullest space first."""
        alone = None if "cross_rank_analysis" in self.report else self.selected
        with failing_as(INPUT, ValueError):
            spaces, findings = _native.outline(os.fsencode(self.path), alone)
        if not spaces:
            raise Failure(INPUT, f"{self.path} has no readings")
        return [Outline(*fields) for fields in spaces], findings

    def _basics(self) -> Iterator[str]:
        path = Path(self.path)
        files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
        yield f"Analyzing profiling results from: {self.path}\n\nBasic Analysis:"
        yield f"Input file: {self.path}"
        yield f"File size: {sum(file.stat().st_size for file in files)} bytes"
        if "notes" in self.report:
            yield f"Notes: {' '.join(self.report['notes'])}"
            return
        gaps = self.report["gap_analysis"]
        yield f"Gap findings: {len(gaps)}"
        if gaps and (phase := _phase(gaps[0])):
            yield f"Top gap phase: {phase}"

    def _figures(self) -> Iterator[str]:
        """A `track` file's own figures cover its whole session, and its events only the end."""
        main = self._outline[0][0]
        peak, mean, seconds, alerts = self.stated or (0.0, 0.0, 0.0, None)
        for label, unit, value in (
            ("Peak Memory", "MB", peak or _megabytes(main.peak)),
            ("Average Memory", "MB", mean or _megabytes(main.mean)),
            ("Duration", "seconds", seconds or main.duration),
        ):
            yield f"{label}: {value:.2f} {unit}" if value else f"{label}: unknown"
        if not isinstance(self.framework, JAX):
            yield f"Memory Allocations: {main.rises} (rises between readings)"
            yield f"Memory Deallocations: {main.falls} (falls between readings)"
        elif alerts is not None:
            yield f"Alerts Triggered: {alerts}"

    def _leaks(self) -> Iterator[str]:
        leaks = [finding for finding in self._outline[1] if finding[0] == "leak"]
        yield f"\nPotential memory leaks: {len(leaks)}"
        for _, severity, message, *_ in leaks:
            yield f"  {severity}: {message}"

    def _advice(self) -> Iterator[str]:
        """The report's score, less what `floodmark report` finds and it does not look for."""
        report = self.report
        extra = [found for found in self._outline[1] if found[4]]
        score = report.get("optimization_score", {"score": 100})["score"]
        score -= sum(found[4] for found in extra)
        label = "Optimization score" if isinstance(self.framework, JAX) else "Overall Score"
        yield f"\n{label}: {max(score, 0) / 10:.1f}/10"
        for found in extra:
            yield f"  - {' '.join(filter(None, found[2:4]))}"
        for each in report.get("recommendations", ()):
            yield f"  - {' '.join([each['description'], *each['suggestions']])}"

    def summary(self) -> str:
        lines = list(self._basics())
        has_series = "notes" not in self.report or "memory_usage" in self.report["top_level_keys"]
        if has_series and self.framework.series:
            lines += self._figures()
        if "cross_rank_analysis" in self.report:
            lines += _distributed(self.report["cross_rank_analysis"])
        if has_series and self.options.detect_leaks:
            lines += self._leaks()
        if has_series and self.options.optimize:
            lines += self._advice()
        return printable("\n".join(lines))

    def draw_timeline(self, path: str) -> None:
        from floodmark._plots import publish
        from floodmark._plots.sheet import COLORS, Sheet, Timeline, thinned

        main = self._outline[0][0]
        curves = [
            thinned(
                "allocated" if main.held != main.used else "memory", main.held, COLORS[0], "area"
            )
        ]
        if main.held != main.used:
            curves.append(thinned("used", main.used, COLORS[1]))
        panel = Timeline("", curves, end=main.duration)
        panel.mark_peak(curves[0])
        publish(Sheet("Memory timeline", [[panel]], os.path.basename(self.path)), path, False)

    def draw_ranks(self, path: str) -> None:
        from floodmark._plots import publish, ranks

        found = self.report["cross_rank_analysis"]
        events = [
            {
                "timestamp_ns": round(time * 1e9),
                "job_id": found["job_id"],
                "rank": outline.rank,
                "device_used_bytes": used,
            }
            for outline in self._outline[0]
            for time, used in [
                *outline.used,
                *((outline.duration, u) for _, u in outline.used[-1:]),
            ]
        ]
        publish(ranks.cross_rank(events, found["first_cause_suspects"]), path, False)


def analyze(framework: Framework, options: Namespace) -> int:
    if (options.path is None) == (options.input is None):
        raise Failure(USAGE, "analyze needs one input: FILE, or --input FILE")
    output, picture = options.output, options.plot or (options.visualize and "memory_timeline.png")
    # In jaxmemprof's own spelling, --output is the picture's directory.
    if picture and output and not options.format and not output.endswith((".json", ".txt")):
        picture = os.path.join(output, picture)
        output = None
    protect_input(options.input or options.path, output, options.report, picture or None)
    analysis = Analysis(framework, options, options.input or options.path)
    for warning in analysis.report.get("warnings", ()):
        note(f"Warning: {warning}")
    summary = analysis.summary()
    say(summary)
    for session in analysis.sessions:
        if session.session_id == analysis.selected:
            started = f"started_at_ns={session.started_at_ns}"
            say(f"Telemetry session selected: {session.session_id} ({session.status}, {started}).")
    for path, as_text in (output, options.format == "txt"), (options.report, True):
        if path:
            prepare_output(path)
            write_text(path, (summary if as_text else json.dumps(analysis.report, indent=2)) + "\n")
            say(f"Analysis report saved to: {path}")
    if picture:
        analysis.draw_timeline(picture)
        say(f"Visualization saved to: {picture}")
    if options.visualization and "cross_rank_analysis" in analysis.report:
        path = os.path.join(options.plot_dir, "cross_rank_timeline.png")
        analysis.draw_ranks(path)
        say(f"Visualization saved to: {path}")
    elif options.visualization:
        say("Visualization skipped: the cross-rank timeline needs several ranks.")
    return 0
