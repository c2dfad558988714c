"""What every analyzer does with telemetry events. The library finds; this adds words and phases."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple
from functools import partial
from operator import attrgetter
from typing import Any

from floodmark import _native
from floodmark.collective_attribution import (
    CollectiveAttributionEvidence,
    CollectiveAttributionResult,
    resolve_collective_attribution_config,
)
from floodmark.gap_analysis import GapFinding
from floodmark.phases import (
    PhaseAttribution,
    PhaseReplayIndex,
    PhaseSpan,
    phase_attribution_to_payload,
)
from floodmark.telemetry import telemetry_event_from_record
from floodmark.utils import format_bytes

Resolve = Callable[[dict[str, Any]], PhaseAttribution | None]

# In the order that the library takes them.
_GAP_THRESHOLDS = {
    "gap_ratio_threshold": 0.05,
    "gap_spike_zscore": 2.0,
    "gap_drift_r_squared": 0.6,
    "gap_fragmentation_ratio": 0.3,
}
_GAP_WORDS = {
    "transient_spike": (
        "Memory outside the allocator jumped by {size} on {place}.",
        "Leave that much free for workspaces, collectives and other programs on the device.",
    ),
    "persistent_drift": (
        "Memory outside the allocator grew by {size} on {place}, and was still growing.",
        "Look for handles, communicators or compiled kernels that are made at each step.",
    ),
    "fragmentation_like": (
        "The allocator holds {size} on {place} that it was never seen to use.",
        "Keep tensor shapes alike from step to step, or let the allocator's pool grow on demand.",
    ),
}
_DIGITS = {
    **dict.fromkeys(["spike_count", "sample_count"], None),
    **dict.fromkeys(["mean_gap_bytes", "std_gap_bytes", "avg_gap_bytes", "slope_bytes_per_sec"], 1),
    **dict.fromkeys(["max_zscore", "synchrony_ratio"], 3),
    **dict.fromkeys(["r_squared", "avg_fragmentation_ratio", "max_fragmentation_ratio"], 4),
    "robust_zscore": 4,
    "peak_gap_ratio": 6,
}
_IDENTITY = attrgetter("job_id", "rank", "world_size", "device_id")
_TRACKED = attrgetter(
    "memory_allocated", "memory_reserved", "device_used", "device_total", "context", "metadata"
)
_RECORDED = attrgetter(
    "timestamp_ns",
    "event_type",
    "host",
    "job_id",
    "rank",
    "world_size",
    "device_id",
    "allocator_allocated_bytes",
    "allocator_reserved_bytes",
    "device_used_bytes",
    "device_total_bytes",
    "context",
    "metadata",
)


def _row(event: Any) -> tuple[Any, ...]:
    """From a telemetry event, its record, or a TrackingEvent."""
    if not hasattr(event, "timestamp_ns"):
        if not isinstance(event, Mapping):
            head = event.session_id, int(event.timestamp * 1e9), event.event_type, None
            return *head, *_IDENTITY(event), *_TRACKED(event)
        event = telemetry_event_from_record(event)
    return getattr(event, "session_id", None), *_RECORDED(event)


def _rounded(evidence: dict[str, Any]) -> dict[str, Any]:
    return {
        key: round(value, _DIGITS[key]) if key in _DIGITS and value is not None else value
        for key, value in evidence.items()
    }


def resolve_with(index: PhaseReplayIndex | None, moment: dict[str, Any]) -> PhaseAttribution | None:
    del moment["spans"]
    return None if index is None else index.resolve(**moment)


def resolve_alone(moment: dict[str, Any]) -> PhaseAttribution | None:
    """From the spans that the library found open at that moment."""
    key = moment["session_id"], moment["rank"]
    spans = [
        PhaseSpan(*key, **span | {"path": tuple(map(str, json.loads(span["path"])))})
        for span in moment["spans"]
    ]
    return resolve_with(PhaseReplayIndex({key: spans}) if spans else None, moment)


def _gap(found: dict[str, Any], resolve: Resolve) -> GapFinding:
    evidence, others = _rounded(found["evidence"]), found["affected"] - 1
    text, advice = _GAP_WORDS[found["classification"]]
    device = f"device {evidence['device_id']}" if evidence["device_id"] >= 0 else "the device"
    text = text.format(
        size=format_bytes(round(found["size"])), place=f"{device} of rank {evidence['rank']}"
    )
    if others:
        text += f" The like was found on {others} more."
    return GapFinding(
        found["classification"],
        found["severity"],
        round(found["confidence"], 3),
        evidence,
        text,
        [advice],
        found["moment"]["timestamp_ns"],
        resolve(found["moment"]),
    )


def gaps(found: dict[str, Any], resolve: Resolve) -> list[GapFinding]:
    findings = [_gap(each, resolve) for each in found["gaps"]]
    return sorted(findings, key=lambda each: (each.severity != "critical", -each.confidence))


def collectives(found: dict[str, Any], resolve: Resolve) -> list[CollectiveAttributionResult]:
    for each in found["collectives"]:
        each["confidence"] = round(each["confidence"], 3)
        each["evidence"] = CollectiveAttributionEvidence(**_rounded(each["evidence"]))
        each["phase_attribution"] = resolve(each.pop("moment"))
    return [CollectiveAttributionResult(**each) for each in found["collectives"]]


def first_cause(found: dict[str, Any], resolve: Resolve) -> dict[str, Any]:
    result: dict[str, Any] = found["first_cause"]
    for suspect in result["first_cause_suspects"]:
        suspect["phase_attribution"] = phase_attribution_to_payload(resolve(suspect.pop("moment")))
    return result


def _payload(finding: GapFinding | CollectiveAttributionResult) -> dict[str, Any]:
    evidence = finding.evidence
    return vars(finding) | {
        "evidence": evidence if isinstance(evidence, dict) else vars(evidence),
        "phase_attribution": phase_attribution_to_payload(finding.phase_attribution),
    }


def sections(found: dict[str, Any]) -> dict[str, Any]:
    """The part of a report that comes from events."""
    made: dict[str, Any] = {
        "gap_analysis": [_payload(each) for each in gaps(found, resolve_alone)],
        "collective_attribution": [_payload(each) for each in collectives(found, resolve_alone)],
    }
    if found["ranks"] > 1 and "first_cause" in found:
        made["cross_rank_analysis"] = first_cause(found, resolve_alone)
    return made


class EventAnalyzer:
    def __init__(self, preset: str, overrides: Mapping[str, Any] | None) -> None:
        self.collective_attribution_config = resolve_collective_attribution_config(
            preset, overrides
        )
        self.thresholds: dict[str, float] = dict(_GAP_THRESHOLDS)

    def analyze_memory_gaps(
        self, events: Iterable[Any], *, phase_resolver: PhaseReplayIndex | None = None
    ) -> list[GapFinding]:
        """Spikes and drift outside the allocator, and an idle pool: the worst of each."""
        return gaps(self._examine(events, "gaps"), partial(resolve_with, phase_resolver))

    def analyze_collective_attribution(
        self, events: Iterable[Any], *, phase_resolver: PhaseReplayIndex | None = None
    ) -> list[CollectiveAttributionResult]:
        """The spikes outside the allocator that look like communication."""
        found = self._examine(events, "collectives")
        return collectives(found, partial(resolve_with, phase_resolver))

    def _rules(self, defaults: Mapping[str, float]) -> tuple[float, ...]:
        return tuple(self.thresholds.get(name, value) for name, value in defaults.items())

    def _wishes(self, *parts: str) -> tuple[Any, ...]:
        """No `parts` means all."""
        wanted = [not parts or part in parts for part in ("gaps", "collectives", "first_cause")]
        return wanted, self._rules(_GAP_THRESHOLDS), astuple(self.collective_attribution_config)[1:]

    def _examine(self, events: Iterable[Any], *parts: str) -> dict[str, Any]:
        return dict(json.loads(_native.analyze_events(map(_row, events), self._wishes(*parts))))
