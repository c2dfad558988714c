"""MemoryTracker on two simulated cards of 1 GiB. Another program holds 100 MiB of the first."""

import contextlib
import ctypes
import io
import json
import os
import pickle
import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest
import torch
from checks import example, main

from floodmark import MemoryTracker, MemoryWatchdog, build_device_memory_collector
from support import GIB, MIB, line_of, report, wait_for

CONTEXT = 64 * MIB


def take(mib, device=0):
    return torch.empty(mib * MIB, dtype=torch.uint8, device=f"cuda:{device}")


def latest(tracker):
    """A sample taken after this call."""
    now = time.time()
    return wait_for(lambda: tracker.get_events("sample", since=now)[1:])[-1]


def read(bundle, name):
    return json.loads(Path(bundle, name).read_text())


def check_creating_a_tracker_leaves_cuda_alone():
    tracker = MemoryTracker(enable_oom_flight_recorder=True)
    assert (tracker.backend, tracker.device) == ("cuda", torch.device("cuda:0"))
    assert not torch.cuda.is_initialized()
    for device in (2, "cuda:7", "meta", "nonsense"):
        with pytest.raises(ValueError):
            MemoryTracker(device)
    with pytest.raises(RuntimeError, match="MPS"):
        MemoryTracker("mps")


def check_used_and_free_are_the_drivers():
    held = take(200)
    with MemoryTracker(sampling_interval=0.02) as tracker:
        now = latest(tracker)
    assert now.memory_allocated == now.memory_reserved == now.active_memory == held.numel()
    assert now.device_used == held.numel() + CONTEXT
    assert (now.device_free, now.device_total) == (GIB - now.device_used - 100 * MIB, GIB)
    assert tracker.get_events("allocation") == tracker.get_alerts() == []
    assert build_device_memory_collector().sample().used_bytes == now.device_used


def check_a_peak_between_ticks_is_exact_and_pytorchs_own_is_kept():
    torch.cuda.empty_cache()
    take(600, 1)
    with MemoryTracker(1, sampling_interval=3600) as tracker, tracker.phase("spike"):
        take(300, 1)
        take(500, 0)
    assert tracker.get_statistics()["peak_memory"] == 300 * MIB
    assert [e.event_type for e in tracker.events][1:4] == ["phase_enter", "peak", "phase_exit"]
    assert torch.cuda.max_memory_allocated(1) == 600 * MIB


def check_sampling_needs_no_gil():
    with MemoryTracker(sampling_interval=0.002) as tracker:
        begun = time.time()
        ctypes.PyDLL(None).usleep(500_000)
        assert sum(e.timestamp < begun + 0.5 for e in tracker.get_events("sample", since=begun)) > 5


def check_polling_where_the_hook_hears_nothing():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    other = mock.patch("torch.cuda.get_allocator_backend", lambda: "cudaMallocAsync")
    with other, MemoryTracker(sampling_interval=0.02) as tracker:
        assert tracker._run.polled
        take(120)
        held = take(20)
        assert latest(tracker).memory_allocated == held.numel()
    assert tracker.get_statistics()["peak_memory"] == 120 * MIB


def check_cache_is_not_fragmentation_but_split_blocks_are():
    torch.cuda.empty_cache()
    with MemoryTracker(sampling_interval=0.02) as tracker:
        tracker.set_threshold("memory_leak_threshold", GIB)
        take(400)
        wait_for(lambda: latest(tracker).inactive_memory == 0)
        assert tracker.get_alerts() == []
        pin = take(20)
        (alert,) = wait_for(tracker.get_alerts)
    assert alert.metadata["fragmentation"] == 1 - pin.numel() / (400 * MIB)


def check_the_watchdog_frees_the_cache_and_nothing_else():
    torch.cuda.empty_cache()
    held = take(100)
    with MemoryTracker(sampling_interval=0.02) as tracker:
        take(600)
        watchdog = MemoryWatchdog(tracker, cleanup_threshold=0.5)
        wait_for(lambda: watchdog.cleanup_count)
    (cleanup,) = tracker.get_events("cleanup")
    assert cleanup.memory_reserved == torch.cuda.memory_reserved() == held.numel()


def check_a_bundle_names_lines_and_tensors():
    torch.cuda.empty_cache()
    with tempfile.TemporaryDirectory() as folder:
        tracker = MemoryTracker(
            enable_oom_flight_recorder=True, oom_dump_dir=folder, enable_native_cuda_history=True
        )
        with tracker, pytest.raises(torch.cuda.OutOfMemoryError), tracker.capture_oom():
            model = torch.nn.Sequential(torch.nn.Module())
            model[0].register_buffer("table", take(40))
            batch = {"tokens": torch.empty(300 * MIB, dtype=torch.uint8, device="cuda")}  # holds
            batch["logits"] = torch.empty(GIB, dtype=torch.uint8, device="cuda")  # asks
        bundle = tracker.last_oom_dump_path
        assert not torch._C._cuda_isHistoryEnabled()
        manifest = read(bundle, "manifest.json")
        assert manifest["reason"] == "torch.cuda.OutOfMemoryError"
        assert sorted(manifest["files"]) == sorted(os.listdir(bundle))
        assert read(bundle, "environment.json")["system"]["cuda_device_count"] == 2
        held = read(bundle, "lines_at_oom.json")
        request, largest = held["request"], held["lines"][0]
        assert (request["line"], request["bytes"]) == (line_of(__file__, "asks"), GIB)
        assert (largest["line"], largest["bytes"]) == (line_of(__file__, "holds"), 300 * MIB)
        reported = report(bundle)
        assert reported["findings"][0]["line"] == request["line"]
        assert reported["spaces"][0]["at_oom"][0]["line"] == largest["line"]
        found = read(bundle, "cuda_allocation_attribution.json")["attributed_allocations"]
        assert [(a["names"], a["size_bytes"]) for a in found] == [
            (["tokens"], 300 * MIB),
            (["0.table"], 40 * MIB),
        ]
        debug = read(bundle, "cuda_native_debug_metadata.json")
        assert debug["warnings"] == []
        assert debug["trace_html_written"] and debug["annotated_trace_html_written"]
        plain, named = (f"cuda_allocator_state_history{end}.html" for end in ("", "_annotated"))
        assert {plain, named} <= set(manifest["native_history_files"])
        assert f'tracked_torch.py:{largest["line"]}"' in Path(bundle, plain).read_text()
        assert '"name":"0.table at 0x' in Path(bundle, named).read_text()
        snapshot = pickle.loads(Path(bundle, "cuda_allocator_snapshot.pickle").read_bytes())
        assert snapshot["device_traces"][0][-1]["action"] in ("oom", "snapshot")

        # Another error must not borrow that refusal's lines.
        bundle = tracker.handle_exception(RuntimeError("CUDA out of memory."))
        assert "lines_at_oom.json" not in os.listdir(bundle)


def check_the_users_own_history_stays_on():
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=10)
    tracker = MemoryTracker(enable_oom_flight_recorder=True, enable_native_cuda_history=True)
    with tracker.capture_oom():
        pass
    assert torch._C._cuda_isHistoryEnabled()
    torch.cuda.memory._record_memory_history(None)


def check_rocm_mps_and_the_cpu_fallback():
    with mock.patch("torch.version.hip", "6.2"), MemoryTracker() as tracker:
        assert (tracker.backend, tracker.events[0].device_total) == ("rocm", GIB)
    with mock.patch("torch.cuda.is_available", lambda: False):
        with MemoryTracker(sampling_interval=0.01) as tracker:
            assert (tracker.backend, latest(tracker).device_id) == ("cpu", -1)
        counters = mock.patch.multiple(
            "torch.mps",
            current_allocated_memory=lambda: 3 * MIB,
            driver_allocated_memory=lambda: 9 * MIB,
            recommended_max_memory=lambda: 10 * MIB,
        )
        available = mock.patch("torch.backends.mps.is_available", lambda: True)
        with counters, available, MemoryTracker(sampling_interval=0.01) as tracker:
            now = latest(tracker)
    assert (now.backend, now.memory_allocated, now.device_used) == ("mps", 3 * MIB, 9 * MIB)
    assert tracker.get_alerts()[0].metadata["usage_percent"] == 90


def check_the_example():
    torch.cuda.empty_cache()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        example("track_pytorch_oom.py")
    assert "768.00 MB" in printed.getvalue()
    assert "track_pytorch_oom.py:16" in printed.getvalue()


main(globals())
