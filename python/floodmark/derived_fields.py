"""Ratios of a telemetry event's counters. One whose counters are unknown is None."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from floodmark._events import field_of
from floodmark._ratios import pool_ratios, ratio
from floodmark.telemetry import telemetry_event_to_dict

__all__ = ["compute_event_fields", "compute_session_fields", "enrich_event"]


def compute_event_fields(event: Any) -> dict[str, Any]:
    """For an event or its record. Utilization is allocated over the device's total."""
    allocated, reserved, inactive = (
        field_of(event, f"allocator_{level}_bytes")
        for level in ("allocated", "reserved", "inactive")
    )
    total = field_of(event, "device_total_bytes")
    gap, utilization, fragmentation = pool_ratios(allocated, reserved, inactive, total)
    collector = str(field_of(event, "collector", "")).lower()
    return {
        "allocator_gap_bytes": gap,
        "utilization_ratio": utilization,
        "fragmentation_ratio": fragmentation if reserved else None,
        "allocator_cache_ratio": ratio(gap, reserved),
        "is_degraded_collector": "fallback" in collector or collector == "legacy.unknown",
    }


def compute_session_fields(events: Iterable[Any]) -> dict[str, Any]:
    """For one session's events in order. It was interrupted unless the last is `stop`."""
    events = list(events)
    rows = list(map(compute_event_fields, events))
    used, split = (
        [row[key] for row in rows if row[key] is not None]
        for key in ("utilization_ratio", "fragmentation_ratio")
    )
    return {
        "peak_utilization_ratio": max(used, default=None),
        "avg_fragmentation_ratio": sum(split) / len(split) if split else None,
        "is_session_interrupted": not events or field_of(events[-1], "event_type") != "stop",
    }


def enrich_event(event: Any) -> dict[str, Any]:
    """A copy of its record, with `compute_event_fields` under `derived`."""
    record = event if isinstance(event, Mapping) else telemetry_event_to_dict(event)
    return {**record, "derived": compute_event_fields(event)}
