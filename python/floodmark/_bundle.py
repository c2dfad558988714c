"""The directory of an OOM or diagnose bundle."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from floodmark import _native


class Bundle:
    def __init__(self, path: Path, custom_metadata: dict[str, Any]) -> None:
        self.path = path
        self.custom_metadata = custom_metadata
        self.manifest: dict[str, Any] = {}
        self.files = ["manifest.json"]

    def add(self, name: str, content: bytes) -> None:
        """Writes a file, whole or not at all, and lists it."""
        draft = self.path / f".{name}"
        try:
            draft.write_bytes(content)
            os.replace(draft, self.path / name)
        finally:
            draft.unlink(missing_ok=True)
        if name not in self.files:
            self.files.append(name)

    def add_json(self, name: str, value: object) -> None:
        self.add(name, json.dumps(json.loads(_native.json_text(value)), indent=2).encode())

    def seal(self) -> None:
        self.add_json("manifest.json", {**self.manifest, "files": self.files})


# Adds files to a bundle.
Evidence = Callable[[Bundle], None]
