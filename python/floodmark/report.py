"""Reading and writing the report.json of a diagnose bundle."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from floodmark import __version__
from floodmark.exit_codes import verdict_status

__all__ = [
    "REPORT_FILENAME",
    "REPORT_FORMAT",
    "REPORT_SCHEMA_VERSION",
    "SEVERITIES",
    "SEVERITY_CRITICAL",
    "SEVERITY_INFO",
    "SEVERITY_WARNING",
    "Artifact",
    "Evidence",
    "Finding",
    "build_report",
    "load_report",
    "validate_report",
    "write_report",
]

REPORT_FILENAME = "report.json"
REPORT_FORMAT = "stormlog.report"
REPORT_SCHEMA_VERSION = 1
SEVERITY_INFO = "info"
SEVERITY_WARNING = "warning"
SEVERITY_CRITICAL = "critical"
SEVERITIES = frozenset({SEVERITY_INFO, SEVERITY_WARNING, SEVERITY_CRITICAL})

_REQUIRED = {
    "schema_version": int,
    "format": str,
    "report_kind": str,
    "generated_at_utc": str,
    "tool": Mapping,
    "verdict": Mapping,
    "findings": list,
}
_OPTIONAL = {"metrics", "artifacts", "recommendations", "session_id", "run_id", "payload"}


def _check(value: Any, place: str, **kinds: type) -> None:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} must be an object")
    for key, kind in kinds.items():
        if not isinstance(value.get(key), kind) or isinstance(value[key], bool):
            raise ValueError(f"{place}.{key} is missing or of the wrong type")


def validate_report(report: Mapping[str, Any]) -> None:
    """Raises a `ValueError` that names the first fault."""
    _check(report, "report", **_REQUIRED)
    if unknown := report.keys() - _REQUIRED.keys() - _OPTIONAL:
        raise ValueError(f"report has unknown keys: {', '.join(sorted(map(str, unknown)))}")
    if (report["format"], report["schema_version"]) != (REPORT_FORMAT, REPORT_SCHEMA_VERSION):
        raise ValueError(f"report is not version {REPORT_SCHEMA_VERSION} of {REPORT_FORMAT}")
    _check(report["tool"], "report.tool", name=str, command=str)
    verdict = report["verdict"]
    _check(verdict, "report.verdict", status=str, exit_code=int, summary=str)
    if verdict["status"] != verdict_status(verdict["exit_code"]):
        raise ValueError("report.verdict.status does not match its exit_code")
    for number, finding in enumerate(report["findings"]):
        place = f"report.findings[{number}]"
        _check(finding, place, id=str, kind=str, severity=str, title=str, evidence=list)
        if finding["severity"] not in SEVERITIES:
            raise ValueError(f"{place}.severity must be info, warning or critical")


def load_report(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads and validates a report."""
    with open(path, encoding="utf-8") as file:
        try:
            report: dict[str, Any] = json.load(file)
            validate_report(report)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
    return report


def _stated(part: Any) -> dict[str, Any]:
    return {key: value for key, value in vars(part).items() if value is not None}


@dataclass(frozen=True)
class Evidence:
    """Where to look for what a finding rests on."""

    kind: str
    path: str | None = None
    pointer: str | None = None
    session_id: str | None = None
    record_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    description: str | None = None

    def as_dict(self) -> dict[str, Any]:
        return _stated(self)


@dataclass(frozen=True)
class Finding:
    id: str
    kind: str
    severity: str
    title: str
    message: str | None = None
    metrics: Mapping[str, float | int | None] | None = None
    evidence: Sequence[Evidence] = field(default_factory=tuple)

    def as_dict(self) -> dict[str, Any]:
        metrics = {} if self.metrics is None else {"metrics": dict(self.metrics)}
        return {**_stated(self), **metrics, "evidence": [item.as_dict() for item in self.evidence]}


@dataclass(frozen=True)
class Artifact:
    """A file that goes with the report."""

    kind: str
    path: str
    format: str | None = None
    schema_version: int | None = None

    def as_dict(self) -> dict[str, Any]:
        return _stated(self)


def build_report(
    *,
    report_kind: str,
    tool_name: str,
    command: str,
    exit_code: int,
    summary: str,
    findings: Sequence[Finding] = (),
    metrics: Mapping[str, float | int | None] | None = None,
    artifacts: Sequence[Artifact] = (),
    recommendations: Sequence[str] = (),
    session_id: str | None = None,
    run_id: str | None = None,
    payload: Mapping[str, Any] | None = None,
    argv: Sequence[str] | None = None,
    tool_version: str | None = None,
    generated_at_utc: str | None = None,
) -> dict[str, Any]:
    tool = {"name": tool_name, "command": command, "version": tool_version or __version__}
    verdict = {"status": verdict_status(exit_code), "exit_code": int(exit_code), "summary": summary}
    return {
        "schema_version": REPORT_SCHEMA_VERSION,
        "format": REPORT_FORMAT,
        "report_kind": report_kind,
        "generated_at_utc": generated_at_utc or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "tool": tool if argv is None else {**tool, "argv": list(argv)},
        "verdict": verdict,
        "findings": [finding.as_dict() for finding in findings],
        "metrics": dict(metrics or {}),
        "artifacts": [artifact.as_dict() for artifact in artifacts],
        "recommendations": list(recommendations),
        "session_id": session_id,
        "run_id": run_id,
        **({} if payload is None else {"payload": dict(payload)}),
    }


def write_report(path: str | os.PathLike[str], report: Mapping[str, Any]) -> None:
    """Validates a report, and leaves the file as it was if that fails."""
    validate_report(report)
    text = json.dumps(report, indent=2, allow_nan=False)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text + "\n")
