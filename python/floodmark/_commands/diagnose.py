"""`diagnose`: a bundle with a short timeline, the environment and a verdict."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import Any

from floodmark import _machine, _native, cuda_native_debug
from floodmark._adapters.torch import CUDAAdapter
from floodmark._bundle import Bundle
from floodmark._commands.activity import Activity
from floodmark._commands.common import (
    INTERRUPTED,
    RISK,
    UNEXPECTED,
    USAGE,
    Failure,
    note,
    prepare_output,
)
from floodmark._commands.frameworks import JAX, Framework, backend_of
from floodmark._commands.job import JobAdapter
from floodmark._run import Selection, nanoseconds
from floodmark.exit_codes import verdict_status
from floodmark.report import REPORT_FILENAME, REPORT_FORMAT, REPORT_SCHEMA_VERSION
from floodmark.session import session_summary_to_dict, update_session_summary

# The flags, in the order of fm_risks, each with its severity, title, figure and advice.
_RISKS = {
    "oom_occurred": (
        "critical",
        "Memory ran out",
        "num_ooms",
        "Run the job under `floodmark run` to see which lines held the memory.",
    ),
    "high_utilization": (
        "warning",
        "Memory is nearly full",
        "utilization_ratio",
        "Leave more room: a smaller batch, mixed precision or activation checkpointing.",
    ),
    "fragmentation_warning": (
        "warning",
        "The allocator's pool is fragmented",
        "fragmentation_ratio",
        "Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    ),
}


class Diagnose(Activity):
    def __init__(self, framework: Framework, options: Namespace) -> None:
        super().__init__(framework, options)
        self.duration = (
            5.0 if options.duration is None and not options.command else options.duration
        )
        self._history = ExitStack()
        if options.native_history:
            self.need_own_process("--native-history")
        output = options.output
        if output and os.path.lexists(output) and not os.path.isdir(output):
            raise Failure(USAGE, f"--output must be a directory, and {output} is not")
        # Whether the bundle goes inside it, or is it.
        self._inside = not output or os.path.isdir(output)
        self._root = Path(output or ".").absolute()
        prepare_output(str(self._root / ".bundle" if self._inside else self._root))

    def prepare(self) -> None:
        options, adapter = self.options, self.adapter
        if not options.native_history:
            return
        if adapter.backend != "cuda":
            raise Failure(USAGE, f"--native-history needs CUDA, not {backend_of(adapter)}")
        limit = options.native_history_max_entries
        try:
            self._history.enter_context(
                cuda_native_debug.cuda_memory_history(adapter.device, limit)
            )
        except Exception as error:
            message = f"PyTorch cannot record its allocator's history: {error}"
            raise Failure(UNEXPECTED, message) from error

    def _directory(self, now: datetime) -> Path:
        if not self._inside:
            self._root.mkdir(exist_ok=True)
            return self._root
        stem = f"{self.framework.bundle_prefix}-{now:%Y%m%d-%H%M%S}"
        for clashes in count():
            path = self._root / (f"{stem}-{clashes}" if clashes else stem)
            with suppress(FileExistsError):
                path.mkdir()
                break
        return path

    def _environment(self) -> dict[str, Any]:
        adapter = self.adapter
        if not isinstance(adapter, JobAdapter):
            return self.framework.environment(adapter)
        view = adapter.view
        gpu = {"device_id": view.device, "device_name": view.product, "total_memory": view.limit}
        return {
            "system": _machine.describe() | {"detected_backend": adapter.backend},
            "gpu": gpu if view.product is not None else {"error": "The host was watched"},
            "fragmentation": {"inactive_memory": view.stranded},
            "job": {"pid": view.pid, "command": self.options.command or None},
        }

    def _driver_only(self) -> bool:
        """Whether all that is known of a job is what the driver charges it."""
        adapter = self.adapter
        if not isinstance(adapter, JobAdapter):
            return False
        return not adapter.outside and not adapter.view.peak[0]

    def _timeline(self) -> dict[str, Any]:
        core, step = self.tracker._current().core, nanoseconds(self.options.interval)
        points = [] if self.duration == 0 else core.series(Selection(), step)
        timeline: dict[str, Any] = {
            "timestamps": [point[0] / 1e9 for point in points],
            "allocated": [point[1] for point in points],
            "reserved": [point[2] for point in points],
        }
        if self._driver_only():
            timeline["device_used"] = [point[3] for point in points]
        if isinstance(self.framework, JAX):
            timeline["device_memory_available"] = backend_of(self.adapter) != "cpu"
        return timeline

    def _summary(self, environment: dict[str, Any]) -> dict[str, Any]:
        adapter, state = self.adapter, self.tracker._state()
        now, peak = state["last"], state["peak"]
        pool, stranded, findings = now.reserved, now.inactive, []
        ooms = 0
        if isinstance(adapter, JobAdapter):
            view = adapter.view
            findings = [found for found in adapter.findings if found[1] != "info"]
            ooms = view.ooms or sum(found[0] in ("oom", "killed") for found in findings)
            if not adapter.outside:
                peak, pool, stranded = view.peak[0] or view.peak[2], view.peak[1], view.stranded
        elif isinstance(adapter, CUDAAdapter):
            ooms = environment["gpu"]["memory_stats"]["num_ooms"]
        fragmented = any(found[0] == "fragmentation" for found in findings)
        gap, utilization, fragmentation, raised = _native.risks(
            now.allocated, now.reserved, now.total, peak, stranded, pool, ooms, fragmented
        )
        flags = dict(zip(_RISKS, raised, strict=True))
        advice = [" ".join(filter(None, found[2:4])) for found in findings]
        charged = {"device_used_bytes": now.used} if self._driver_only() else {}
        return charged | {
            "backend": backend_of(adapter),
            "allocated_bytes": now.allocated,
            "reserved_bytes": now.reserved,
            "peak_bytes": peak,
            "total_bytes": now.total,
            "allocator_gap_bytes": gap,
            "utilization_ratio": utilization,
            "fragmentation_ratio": fragmentation,
            "num_ooms": ooms,
            "risk_flags": flags,
            "suggestions": advice or [_RISKS[flag][3] for flag in flags if flags[flag]],
        }

    def _report(self, bundle: Bundle, summary: dict[str, Any], raised: list[str]) -> dict[str, Any]:
        return {
            "schema_version": REPORT_SCHEMA_VERSION,
            "format": REPORT_FORMAT,
            "report_kind": "diagnose",
            "generated_at_utc": bundle.manifest["created_iso"],
            "tool": {"name": self.framework.command, "command": "diagnose"},
            "verdict": {
                "status": verdict_status(RISK if raised else 0),
                "exit_code": RISK if raised else 0,
                "summary": ", ".join(raised) or "no memory risk detected",
            },
            "findings": [
                {
                    "id": f"diagnose.{flag}",
                    "kind": flag,
                    "severity": severity,
                    "title": title,
                    "evidence": [
                        {"kind": "file", "path": "diagnostic_summary.json", "pointer": f"/{figure}"}
                    ],
                }
                for flag, (severity, title, figure, _) in _RISKS.items()
                if flag in raised
            ],
            "recommendations": summary["suggestions"],
            "session_id": self.tracker._current().summary.session_id,
        }

    def _fill(self, bundle: Bundle) -> list[str]:
        """Returns the flags that are raised."""
        environment = self._environment()
        summary = self._summary(environment)
        raised = [flag for flag, up in summary["risk_flags"].items() if up]
        bundle.add_json("environment.json", environment)
        bundle.add_json("telemetry_timeline.json", self._timeline())
        bundle.add_json("diagnostic_summary.json", summary)
        if self.options.native_history:
            with self._history:
                cuda_native_debug._history_evidence(self.adapter.device_id)(bundle)
        bundle.add_json(REPORT_FILENAME, self._report(bundle, summary, raised))
        return raised

    def conclude(self) -> int:
        now = datetime.now(timezone.utc)
        bundle = Bundle(self._directory(now), {})
        bundle.manifest.update(
            schema_version=2,
            version=2,
            created_iso=f"{now:%Y-%m-%dT%H:%M:%S.%f}Z",
            command_line=shlex.join([self.framework.command, *sys.argv[1:]]),
        )
        if not self.framework.series:
            bundle.manifest["native_history_enabled"] = self.options.native_history
        try:
            raised = self._fill(bundle)
            verdict, code = ("MEMORY_RISK", RISK) if raised else ("OK", 0)
            status = "completed"
            if self.interrupted:
                code, status = INTERRUPTED, "interrupted"
        except Exception as error:
            note(f"Error: {error}")
            bundle.manifest["error"] = str(error)
            raised, verdict, code, status = [], "FAILED", UNEXPECTED, "incomplete"
        session = update_session_summary(
            self.tracker._current().summary, status=status, source=self.framework.diagnose_source
        )
        bundle.manifest.update(
            exit_code=code,
            risk_detected=bool(raised),
            session_id=session.session_id,
            session_status=status,
            session=session_summary_to_dict(session),
        )
        bundle.seal()
        self.say(f"Artifact: {bundle.path}")
        self.say(f"Status: {verdict} (exit_code={code})")
        if verdict != "FAILED":
            self.say(f"Findings: {', '.join(raised) or 'no memory risk detected'}")
        return code
