"""floodmark.report."""

import json
import re

import pytest

from floodmark.report import load_report

FINDING = {"id": "a", "kind": "k", "severity": "warning", "title": "t", "evidence": []}
REPORT = {
    "schema_version": 1,
    "format": "stormlog.report",
    "report_kind": "diagnose",
    "generated_at_utc": "2026-01-31T03:00:00Z",
    "tool": {"name": "gpumemprof", "command": "diagnose"},
    "verdict": {"status": "findings", "exit_code": 3, "summary": "s"},
    "findings": [FINDING],
}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"tool": None}, "report.tool"),
        ({"schema_version": 2}, "version 1"),
        ({"extra": 1}, "extra"),
        ({"verdict": {"status": "pass", "exit_code": 3, "summary": "s"}}, "exit_code"),
        ({"findings": [FINDING, {**FINDING, "severity": "dire"}]}, "findings[1].severity"),
    ],
)
def test_a_fault_is_named(tmp_path, change, fault):
    path = tmp_path / "report.json"
    path.write_text(json.dumps(REPORT))
    assert load_report(path) == REPORT
    path.write_text(json.dumps(REPORT | change))
    with pytest.raises(ValueError, match=rf"report\.json: .*{re.escape(fault)}"):
        load_report(path)
