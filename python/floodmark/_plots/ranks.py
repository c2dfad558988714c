"""The ranks of a job on one timeline, from their telemetry events."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from floodmark._events import field_of, time_of
from floodmark._plots.sheet import COLORS, REST, Curve, Sheet, Timeline, Value, thinned
from floodmark.analyzer import MemoryAnalyzer


def _samples(events: Iterable[Any]) -> tuple[str | None, dict[int, list[tuple[int, Value]]]]:
    """The commonest job, and the times and device memory of each of its ranks."""
    timed = [(time, event) for event in events if (time := time_of(event)) is not None]
    samples = [row for row in timed if field_of(row[1], "event_type") == "sample"] or timed
    if not samples:
        raise ValueError("No telemetry events to plot")
    jobs = Counter(job for _, event in samples if (job := field_of(event, "job_id")))
    job = jobs.most_common(1)[0][0] if jobs else None
    ranks: dict[int, list[tuple[int, Value]]] = {}
    for time, event in samples:
        if len(jobs) < 2 or field_of(event, "job_id") == job:
            used = field_of(event, "device_used_bytes", field_of(event, "device_used"))
            ranks.setdefault(field_of(event, "rank") or 0, []).append((time, used))
    return job, ranks


def first_causes(events: Iterable[Any]) -> Sequence[Mapping[str, Any]]:
    """The cross-rank analysis's suspects. Records that are too partial for it have none."""
    try:
        found = MemoryAnalyzer().analyze_cross_rank_timeline(events)
    except (ValueError, TypeError, AttributeError):
        return []
    return list(found["first_cause_suspects"])


def cross_rank(events: Iterable[Any], suspects: Sequence[Mapping[str, Any]]) -> Sheet:
    """Each rank's time counts from its first sample. The first of `suspects` is marked."""
    job, ranks = _samples(events)
    curves: dict[int, Curve] = {}
    for rank, rows in sorted(ranks.items()):
        start = min(time for time, _ in rows)
        readings = (((time - start) / 1e9, used) for time, used in rows)
        curves[rank] = thinned("other ranks", readings, REST, "faint")
    highest = sorted(curves, key=lambda rank: -(curves[rank].peak or 0))
    blamed = {s["rank"]: s["confidence"] for s in suspects[:1] if s["rank"] in curves}
    blamed = blamed if len(curves) > 1 else {}
    notable = sorted(highest, key=lambda rank: rank not in blamed)
    named = sorted(notable[: len(COLORS) if len(curves) <= len(COLORS) + 1 else 3])
    for rank, color in zip(named, COLORS, strict=False):
        curves[rank].label, curves[rank].color, curves[rank].style = f"rank {rank}", color, "line"
    others = [rank for rank in curves if rank not in named]
    if len(others) == 1:
        curves[others[0]].label, curves[others[0]].style = f"rank {others[0]}", "line"
    for rank, confidence in blamed.items():
        curves[rank].label += f": first cause, {confidence} confidence"
    panel = Timeline("", [curves[rank] for rank in named + others])
    panel.mark_peak(curves[highest[0]])
    panel.marks = [m._replace(label=f"rank {highest[0]}: {m.label}") for m in panel.marks]
    about = [f"job {job}"] if job else []
    about.append(f"{len(curves)} ranks" if len(curves) > 1 else "only one rank")
    about.append("time counts from each rank's first sample")
    return Sheet("Device memory used, by rank", [[panel]], " · ".join(about))
