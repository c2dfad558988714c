"""Reading the report.json of a diagnose bundle."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from floodmark.exit_codes import verdict_status

REPORT_FILENAME = "report.json"
REPORT_FORMAT = "stormlog.report"
REPORT_SCHEMA_VERSION = 1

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
        if finding["severity"] not in ("info", "warning", "critical"):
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
