"""The files that the visualizers export."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from floodmark import _native


def _cell(value: object) -> object:
    """Text that a spreadsheet would run gets an apostrophe, as in telemetry files."""
    risky = isinstance(value, str) and _native.csv_guarded(value.encode(errors="replace"))
    return f"'{value}" if risky else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """An unknown value is an empty cell."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def write_json(path: Path, document: dict[str, Any]) -> None:
    plain = json.loads(_native.json_text(document))
    path.write_text(json.dumps(plain, indent=2) + "\n", encoding="utf-8")


def check_format(format: str) -> str:
    if format.lower() not in ("csv", "json"):
        raise ValueError(f"Unsupported format: {format!r}. Use 'csv' or 'json'")
    return format.lower()
