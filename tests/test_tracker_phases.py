"""A tracker's phases, and rebuilding them from events."""

import gc
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from floodmark import CPUMemoryTracker, derive_timeline_markers
from floodmark.phases import (
    PhaseProtocolError,
    PhaseReplayIndex,
    PhaseSpan,
    parse_phase_boundary,
    summarize_phase_attribution,
)


@pytest.fixture
def tracker():
    with CPUMemoryTracker(sampling_interval=3600) as running:
        yield running


def elsewhere(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def test_nesting_is_per_thread(tracker):
    @tracker.phase("forward")
    def forward(depth):
        return forward(depth - 1) if depth else tracker.enter_phase("leaf").close()

    with tracker.phase("train") as outer:
        assert elsewhere(tracker.enter_phase, "load").path == ("load",)
        forward(1)
    entries = [parse_phase_boundary(event) for event in tracker.get_events("phase_enter")]
    assert entries[-1].path == ("train", "forward", "forward", "leaf")
    assert entries[2].parent_scope_id == outer.scope_id == f"{entries[0].session_id}:1"
    index = PhaseReplayIndex.from_events(tracker.get_events())
    spans = index.spans_for(session_id=entries[0].session_id)
    assert [span.path for span in spans if span.synthetic_end] == [("load",)]
    assert sum(marker.is_interval for marker in derive_timeline_markers(tracker.events)) == 5


def test_a_name_need_not_be_text(tracker):
    with tracker.phase(3) as numbered:
        assert numbered.path == ("3",)


def test_misuse(tracker):
    with pytest.raises(ValueError, match="blank"):
        tracker.enter_phase("  ")
    outer, inner = tracker.enter_phase("outer"), tracker.enter_phase("inner")
    with pytest.raises(PhaseProtocolError, match="before"):
        outer.close()
    with pytest.raises(PhaseProtocolError, match="thread"):
        elsewhere(inner.close)
    inner.close()
    inner.close()
    assert len(tracker.get_events("phase_exit")) == 1
    with pytest.raises(KeyError), tracker.phase("stopped inside"):
        tracker.stop_tracking()
        raise KeyError
    with pytest.raises(PhaseProtocolError, match="stopped"):
        outer.close()
    with pytest.raises(RuntimeError, match="active"):
        tracker.enter_phase("late")


def span(thread, path, start, end):
    return PhaseSpan("s", 0, thread, f"t{thread}", f"s:{start}", tuple(path), start, end, start)


def test_attribution():
    spans = [span(1, "a", 1, 10), span(1, "ab", 2, 6), span(2, "c", 5, 8), span(2, "a", 9, 9)]
    index = PhaseReplayIndex({("s", 0): spans})

    def at(time, **hints):
        found = index.resolve(timestamp_ns=time, session_id="s", **hints)
        return summarize_phase_attribution(found), found and found.phase_source

    assert at(2) == ("a / b", "heuristic")
    assert at(5) == ("(likely) c", None)
    assert at(5, origin_thread_id=1) == ("a / b", "thread_local")
    assert at(5, origin_thread_id=2, origin_phase_scope_id="s:1") == ("a", "exact")
    assert at(9) == ("(ambiguous) a", None)
    assert at(11) == at(2, rank=1) == (None, None)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 100])
def test_active_spans_agree_with_a_scan(count):
    seeded = random.Random(count)
    spans = [span(1, "a", at, at + seeded.choice([0, 3, 50])) for at in range(0, 2 * count, 2)]
    index = PhaseReplayIndex({("s", 0): spans})
    for time in range(-1, 260):
        active = [s for s in spans if s.start_ns <= time <= s.end_ns]
        assert index.active_spans(timestamp_ns=time, session_id="s") == active
    assert index.active_spans(timestamp_ns=1 << 70, session_id="s") == []
    assert pickle.loads(pickle.dumps(index)).spans_for(session_id="s") == spans


def test_boundaries_pair_up_in_any_order():
    def boundary(kind, time, thread, scope):
        fields = {"path": [scope], "scope_id": scope, "thread_id": thread, "sequence": time}
        head = {"event_type": f"phase_{kind}", "timestamp_ns": time, "session_id": "s"}
        return {**head, "metadata": {"phase_scope": fields}}

    events = [
        boundary("exit", 7, 1, "closed"),
        boundary("exit", 4, 2, "open"),  # another thread's
        boundary("exit", 1, 1, "stray"),
        boundary("enter", 3, 1, "open"),
        boundary("enter", 2, 1, "closed"),
        {"event_type": "sample", "timestamp_ns": 9, "session_id": "s"},
    ]
    spans = PhaseReplayIndex.from_events(events).spans_for(session_id="s")
    found = [(s.scope_id, s.start_ns, s.end_ns, s.synthetic_end) for s in spans]
    assert found == [("closed", 2, 7, False), ("open", 3, 9, True)]


def test_handles_keep_nothing_alive():
    class Tensor:
        pass

    tensor, tracker = Tensor(), CPUMemoryTracker(3600)
    with tracker:
        with tracker.phase("closed", metadata={"tensor": tensor}) as closed:
            tracker.enter_phase("inner").close()
        with pytest.raises(TypeError):
            tracker.enter_phase("refused", metadata=7)
        assert tracker.enter_phase("left open").path == ("left open",)
    tracker.unentered = tracker.phase("in a cycle", metadata={"tensor": tensor})
    held = weakref.ref(tensor), weakref.ref(tracker)
    run = weakref.ref(tracker._run)
    del tensor, tracker
    gc.collect()
    assert [reference() for reference in held] == [None, None]
    assert closed.scope_id.endswith(":1")
    del closed
    gc.collect()
    assert run() is None
