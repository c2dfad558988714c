"""GPUMemoryProfiler and its helpers, on two simulated cards."""

import asyncio
import copy
import ctypes
import json
import os
import pickle
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch
from checks import example, main, real_stormlog

import floodmark
from floodmark import GPUMemoryProfiler, _native, utils
from floodmark import context_profiler as helpers
from floodmark import cuda_native_debug as native_debug
from floodmark import device_collectors as collectors
from support import GIB, MIB, line_of, wait_for


def take(mib, device=0):
    return torch.empty(mib * MIB, dtype=torch.uint8, device=f"cuda:{device}")  # take


def rise(result):
    return result.peak_memory_usage() - result.memory_before.allocated_memory


def check_making_a_profiler_starts_no_cuda():
    with GPUMemoryProfiler().profile_context():
        pass
    assert not torch.cuda.is_initialized()


def check_nested_peaks_are_exact_and_leave_pytorchs_alone():
    take(1024)
    kept = take(20)
    profiler = GPUMemoryProfiler()
    with profiler.profile_context("outer") as nothing:
        take(300)
        with profiler.profile_context("inner"):
            take(100)
            grown = take(40)
        del grown, kept
    inner, outer = profiler.results
    assert nothing is None
    assert (rise(inner), rise(outer)) == (100 * MIB, 300 * MIB)
    assert (inner.memory_allocated, inner.memory_freed) == (40 * MIB, 0)
    assert (outer.memory_diff(), outer.memory_freed) == (-20 * MIB, 20 * MIB)
    assert outer.memory_peak.operation == "peak_outer"
    assert torch.cuda.max_memory_allocated() == GIB


def check_the_jobs_own_reset_and_an_emptied_cache():
    profiler = GPUMemoryProfiler()
    take(2048)
    torch.cuda.empty_cache()
    with profiler.profile_context():
        take(200)
        torch.cuda.reset_peak_memory_stats()
        take(50)
    assert rise(profiler.results[0]) == 200 * MIB
    assert profiler.results[0].memory_peak.max_memory_reserved == 200 * MIB


def check_blocks_overlap_on_threads_and_devices():
    profiler, other = GPUMemoryProfiler(0), GPUMemoryProfiler("cuda:1")
    opened, done = threading.Event(), threading.Event()

    def later():
        with profiler.profile_context("later"):
            opened.set()
            done.wait()
            take(60)

    thread = threading.Thread(target=later)
    with profiler.profile_context("earlier"), other.profile_context():
        take(500)
        take(30, 1)
        thread.start()
        opened.wait()
    done.set()
    thread.join()
    assert [rise(r) // MIB for r in profiler.results + other.results] == [500, 60, 30]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: profiler.profile_function(take, 12), range(200)))
    assert len(profiler.function_stats["take"]) == 200
    assert all(12 * MIB <= r.peak_memory_usage() <= 48 * MIB for r in results)


def check_exceptions_are_recorded_and_pass_through():
    profiler, held = GPUMemoryProfiler(), []

    def fail():
        held.append(take(64))
        raise KeyError("mine")

    with pytest.raises(KeyError):
        profiler.profile_function(fail)
    with pytest.raises(KeyError), profiler.profile_context():
        fail()
    call, block = profiler.results
    assert (call.memory_diff(), call.memory_allocated, rise(call)) == (0, 0, 64 * MIB)
    assert block.memory_allocated == 64 * MIB
    held.clear()


def check_tensors_and_stack_traces():
    profiler = GPUMemoryProfiler(track_tensors=True, collect_stack_traces=True)
    result = profiler.profile_function(lambda func: [take(2), take(2), torch.ones(1)], func=1)
    assert (result.tensors_created, result.tensors_deleted) == (2, 0)
    assert "in check_tensors_and_stack_traces" in result.memory_before.stack_trace.splitlines()[-2]
    assert result.memory_after.cpu_memory > 0
    quiet = GPUMemoryProfiler(track_cpu_memory=False).profile_function(int)
    assert quiet.memory_after.cpu_memory == 0


def check_monitoring():
    kept = take(24)
    with GPUMemoryProfiler(max_snapshots=50) as profiler:
        assert list(profiler.get_summary()) == ["message"]
        with mock.patch("torch.cuda.synchronize") as synchronize:
            profiler.start_monitoring(0.002)
            profiler.start_monitoring(0.002)
            take(700)
            wait_for(lambda: any(s.active_memory == 24 * MIB for s in profiler.snapshots))
            wait_for(lambda: len(profiler.snapshots) == 50)
        assert not synchronize.called
        summary = profiler.get_summary()
        assert summary["monitoring_active"]
        assert summary["peak_memory_usage"] == 724 * MIB
        start = time.time()
        ctypes.PyDLL(None).usleep(300_000)  # holds the GIL
        end = time.time()
    blind = [s for s in profiler.snapshots if start + 0.01 < s.timestamp < end - 0.01]
    assert blind
    assert {(s.allocated_memory, s.operation) for s in blind} == {(kept.numel(), "monitor")}
    assert not profiler.get_summary()["monitoring_active"]
    profiler.clear_results()
    assert not profiler.snapshots


def check_bad_arguments():
    for arguments in {"device": "cpu"}, {"device": 2}, {"device": "x"}, {"max_snapshots": 0}:
        with pytest.raises(ValueError):
            GPUMemoryProfiler(**arguments)
    for interval in 0, -1, float("nan"):
        with pytest.raises(ValueError):
            GPUMemoryProfiler().start_monitoring(interval)
    with mock.patch("torch.cuda.is_available", return_value=False):
        with pytest.raises(RuntimeError):
            GPUMemoryProfiler()
        assert list(floodmark.get_gpu_info()) == ["error"]


def check_global_helpers():
    @floodmark.profile_function
    def bare():
        return take(16).numel()

    @floodmark.profile_function(name="named", device=1)
    async def waits():
        await asyncio.sleep(0)
        take(32, 1)

    assert bare() == 16 * MIB
    asyncio.run(waits())
    with floodmark.profile_context("block") as profiler:
        assert profiler is helpers.get_global_profiler()
    found = [(r.function_name, rise(r) // MIB) for r in helpers.get_profile_results()]
    assert found == [("bare", 16), ("named", 32), ("block", 0)]
    assert [r.function_name for r in helpers.get_profile_results(1)] == ["block"]
    helpers.clear_results()
    assert helpers.get_profile_results() == []


def check_modules_and_saved_results():
    with helpers.MemoryProfiler() as profiler, tempfile.TemporaryDirectory() as directory:
        wrapped = profiler.wrap_module(torch.nn.Embedding(8, 1024).cuda())
        assert isinstance(wrapped, torch.nn.Module) and wrapped.embedding_dim == 1024
        copy.deepcopy(wrapped)(torch.zeros(4096, dtype=torch.long, device="cuda"))
        profiler.save_results(Path(directory, "saved.json"))
        saved = profiler.load_results(Path(directory, "saved.json"))
    assert saved["results"][0]["function_name"] == "Embedding_forward"
    assert saved["summary"]["total_memory_allocated"] == 16 * MIB


def check_a_profiled_model_can_be_saved_whole():
    model = helpers.ProfiledModule(torch.nn.ReLU(), profiler=GPUMemoryProfiler())
    model(torch.empty(MIB, device="cuda"))
    loaded = pickle.loads(pickle.dumps(model))
    loaded(torch.empty(MIB, device="cuda"))
    calls = loaded.profiler.function_stats
    assert [call.memory_allocated for call in calls["ReLU_forward"]] == [4 * MIB] * 2
    assert calls["never called"] == []


def check_model_training_runs_the_model_and_leaves_it_as_it_was():
    done = helpers.profile_model_training(torch.nn.ReLU(), [(torch.ones(4 * MIB), 0)] * 2, epochs=2)
    peaks = [
        b["peak_memory_usage"] - b["memory_before"]["allocated_memory"]
        for b in done["batch_results"]
    ]
    assert peaks == [32 * MIB] * 4
    assert [epoch["batches_profiled"] for epoch in done["epoch_summaries"]] == [2, 2]
    norm = torch.nn.BatchNorm1d(2)
    helpers.profile_model_training(norm, [torch.ones(3, 2)])
    assert not norm.running_mean.any() and norm.num_batches_tracked == 0


def check_a_refusal_names_the_lines_that_held_memory():
    held = torch.empty(3 * GIB, dtype=torch.uint8, device="cuda:1")  # holds
    with pytest.raises(torch.OutOfMemoryError):
        take(15 * 1024, 1)
    del held
    refusal = _native.last_refusal(1)
    assert (refusal["request"]["line"], refusal["request"]["bytes"]) == (
        line_of(__file__, "take"),
        15 * GIB,
    )
    assert [(line["file"], line["line"], line["bytes"]) for line in refusal["lines"]] == [
        (__file__, line_of(__file__, "holds"), 3 * GIB)
    ]
    assert _native.last_refusal(0) is None


def check_a_memory_context_and_the_pools_summary():
    kept = take(100)
    with utils.MemoryContext("block") as block:
        grown = take(10)
        take(300)
    summary = block.get_summary()
    assert (summary["memory_diff"], summary["peak_memory_usage"]) == (10 * MIB, 310 * MIB)
    assert summary["peak_memory_usage_formatted"] == "310.00 MB"
    found = utils.check_memory_fragmentation()
    assert found["allocated_memory"] == torch.cuda.memory_allocated()
    assert found["free_memory"] == torch.cuda.mem_get_info()[0]
    assert found["allocated_memory_formatted"] in utils.memory_summary()
    assert utils.suggest_memory_optimization({"utilization_ratio": 0.5}) == []
    assert "batch" in utils.suggest_memory_optimization({"utilization_ratio": 0.95})[0]
    theirs = real_stormlog("stormlog.utils")
    other = theirs.check_memory_fragmentation()
    free = ("free_memory", "free_memory_formatted")  # its figure ignores the context
    assert found == other | {key: found[key] for key in free}
    assert set(utils.get_system_info()) == set(theirs.get_system_info()), (kept, grown)


def check_collectors_by_name():
    collector = collectors.build_device_memory_collector(1)
    assert type(collector) is collectors.CudaDeviceCollector
    assert not collectors.ROCmDeviceCollector().is_available()
    sample, claims = collector.sample(), collector.capabilities()
    collectors.validate_device_memory_sample(sample, claims)
    for size in None, -1, sample.total_bytes + 1:
        with pytest.raises(ValueError, match="device_used_bytes"):
            collectors.validate_device_memory_sample(replace(sample, used_bytes=size), claims)
    collectors.validate_device_memory_sample(
        replace(sample, used_bytes=None), claims, partial_fields=["device_used_bytes"]
    )


def check_native_history_by_hand():
    with tempfile.TemporaryDirectory() as folder, native_debug.cuda_memory_history(1):
        held = {"by_hand": take(24, 1)}
        names = native_debug.capture_cuda_snapshot_artifacts(
            folder, device=1, history_recorded=True
        )
        assert sorted(names) == sorted(os.listdir(folder))
        found = json.loads(Path(folder, native_debug.ALLOCATION_ATTRIBUTION_FILENAME).read_text())
    sizes = {tuple(row["names"]): row["size_bytes"] for row in found["attributed_allocations"]}
    assert sizes[tuple(held)] == 24 * MIB


def check_pytorchs_profiler_still_hears_the_allocator():
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        take(48)
    assert 48 * MIB in [event.nbytes() for event in profile.profiler.kineto_results.events()]


def check_gpu_info():
    kept = take(12, 1)
    with tempfile.TemporaryDirectory() as directory:
        smi = Path(directory, "nvidia-smi")
        smi.write_text(
            '#!/bin/sh\ncase "$1" in --id=GPU-a100*) echo "9, 2, 7, [N/A], 40, 6.5"; esac'
        )
        smi.chmod(0o755)
        with mock.patch.dict(os.environ, PATH=directory):
            info = floodmark.get_gpu_info(1)
            assert "nvidia_smi_info" not in floodmark.get_gpu_info(0)
    assert (info["total_memory"], info["allocated_memory"]) == (16 * GIB, kept.numel())
    assert list(info["nvidia_smi_info"].values()) == [9, 2, 7, None, 40, 6.5]
    json.dumps(info)


def check_examples():
    summaries = example("profile_pytorch.py")["profiler"].get_summary()["function_summaries"]
    peaks = {name: summary["peak_memory"] for name, summary in summaries.items()}
    assert peaks.pop("step") == max(peaks.values()) > min(peaks.values())
    with mock.patch("builtins.print") as printed:
        example("vram_lines.py")
    assert "torch.cuda.empty_cache()" in printed.call_args_list[0].args[0]


def check_stormlog_gives_the_same_figures():
    def figures(package):
        def work():
            take(80)
            return take(20)

        torch.cuda.empty_cache()
        profiler = package.GPUMemoryProfiler(track_cpu_memory=False)
        result = profiler.profile_function(work).to_dict()
        for moment in "memory_before", "memory_after", "memory_peak":
            del result[moment]["timestamp"]
        # Its later releases count every allocation and free there, rather than the net change.
        for key in "execution_time", "memory_allocated", "memory_freed":
            del result[key]
        summary = profiler.get_summary()
        info = package.get_gpu_info()
        del info["max_memory_allocated"], info["max_memory_reserved"]  # it resets them
        return result, list(summary), list(summary["function_summaries"]["work"]), info

    ours, theirs = figures(floodmark), figures(real_stormlog("stormlog"))
    assert ours == theirs, (ours, theirs)


if __name__ == "__main__":
    assert "stormlog" not in sys.modules
    main(globals())
