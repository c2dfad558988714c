"""JAXMemoryProfiler, on the CPU and on a device whose counters alone are made up."""

import time
import types
from importlib import import_module

import jax
import jax.numpy as jnp
import pytest
from checks import example, field_names, main, positional, real_stormlog

import floodmark.jax as ours
from floodmark.jax import profiler as classes
from support import MIB, wait_for


def counted_device():
    """Counts the real arrays, and like XLA keeps a peak that nobody can reset."""
    counters = {"peak_bytes_in_use": 0, "pool_bytes": 1024 * MIB, "bytes_limit": -1}

    def memory_stats():
        used = sum(array.nbytes for array in jax.live_arrays())
        counters["peak_bytes_in_use"] = max(counters["peak_bytes_in_use"], used)
        device.seen = max(device.seen, used)
        return counters | {"bytes_in_use": used}

    device = types.SimpleNamespace(id=0, platform="cpu", memory_stats=memory_stats, seen=0)
    return device, counters


def check_a_temporary_shows_on_the_cpu():
    profiler = ours.JAXMemoryProfiler()
    with profiler.profile_context("sum") as before:
        total = jnp.ones(64 * MIB).sum()
    assert total.is_ready()
    results = profiler.get_results()
    assert results.peak_memory_bytes - before.device_memory_bytes > 240 * MIB
    assert results.function_profiles["sum"]["peak_memory_bytes"] == results.peak_memory_bytes
    assert [snapshot.name for snapshot in results.snapshots] == ["sum_before", "sum_after"]
    assert (results.memory_source, results.device_memory_available) == ("process_rss", False)
    assert "cpu" in results.device_memory_unavailable_reason


def check_device_peaks_above_and_below_the_allocators_mark():
    device, counters = counted_device()
    profiler = ours.JAXMemoryProfiler(device=device)
    with profiler.profile_context("above"):
        counters["peak_bytes_in_use"] = 500 * MIB
    with profiler.profile_context("below") as before:
        array = jnp.ones(8 * MIB)
        wait_for(lambda: device.seen >= 32 * MIB)
        del array
    with profiler.profile_context("idle"):
        pass
    results = profiler.get_results()
    peaks = [totals["peak_memory_bytes"] // MIB for totals in results.function_profiles.values()]
    assert peaks == [500, 32, 0]
    assert (before.device_memory_reserved_mb, results.device_memory_available) == (1024, True)


def check_continuous_profiling():
    for device in None, counted_device()[0]:
        with ours.JAXMemoryProfiler(device=device) as profiler:
            profiler.start_continuous_profiling(0.01)
            wait_for(lambda: len(profiler.snapshots) > 3)
        count = len(profiler.get_results().snapshots)
        time.sleep(0.05)
        assert len(profiler.snapshots) == count
        profiler.reset()
        assert profiler.get_results().snapshots == []


def check_helpers():
    @ours.profile_function(name="twice")
    def twice(x):
        return 2 * x

    assert jax.jit(twice)(2) == jax.grad(twice)(1.0) * 2 == 4
    assert ours.ProfiledFunction(jnp.negative)(1) == -1
    with ours.profile_context("block") as profiler:
        pass
    calls = {name: totals["calls"] for name, totals in profiler.function_profiles.items()}
    assert calls == {"twice": 2, "negative": 1, "block": 1}

    runner, seen = ours.JAXProfiler(), []
    runner.profile_training(seen.append, iter(range(9)), epochs=2, steps_per_epoch=2)
    runner.profile_inference(lambda batch: seen.append(len(batch)), jnp.ones(5), batch_size=3)
    assert seen == [0, 1, 0, 1, 3, 2]
    assert runner.get_results().function_profiles["step_1"]["calls"] == 2


def check_bad_arguments():
    for device in 7, "the fast one":
        with pytest.raises(ValueError):
            ours.JAXMemoryProfiler(device)
    with pytest.raises(ValueError):
        ours.JAXProfiler().profile_inference(print, [], batch_size=0)


def check_the_cpu_stands_in_for_an_absent_platform():
    results = ours.JAXMemoryProfiler(device="gpu").get_results()
    assert (results.device_memory_available, results.memory_source) == (False, "process_rss")


def check_example():
    assert example("profile_jax.py")["results"].function_profiles["distances"]["calls"] == 1


def check_stormlog_has_the_same_shapes():
    def shapes(package):
        runner = package.JAXProfiler()
        runner.profile_training(jnp.sum, [jnp.ones(2)])
        runner.profile_inference(jnp.sum, jnp.ones(3), 2)
        results, info = runner.get_results(), package.get_system_info()
        totals = {name: list(totals) for name, totals in results.function_profiles.items()}
        names = [(snapshot.name, snapshot.operation_name) for snapshot in results.snapshots]
        return totals, names, set(info), info["backend"], set(info["device_info"])

    assert shapes(ours) == shapes(real_stormlog("stormlog.jax"))

    def answers(helpers, utils):
        helpers.clear_global_profiler()
        found = [helpers.get_profile_summaries()]
        for name in "aba":
            with helpers.profile_context(name):
                pass
        found += [[(r["name"], r["calls"], set(r)) for r in helpers.get_profile_summaries()]]
        helpers.clear_profiles()
        found += [helpers.get_profile_summaries(), *map(utils.format_memory, (None, 1536))]
        return [*found, utils.jax_is_available(), utils.detect_jax_backend()]

    modules = "jax.context_profiler", "jax.utils"
    assert answers(*(import_module(f"floodmark.{name}") for name in modules)) == answers(
        *(real_stormlog(f"stormlog.{name}") for name in modules)
    )
    result = real_stormlog("stormlog.jax.tracker").TrackingResult
    assert (
        positional(import_module("floodmark.jax.tracker").TrackingResult) == positional(result)[:16]
    )
    theirs = real_stormlog("stormlog.jax.profiler")
    assert field_names(classes.MemorySnapshot) == field_names(theirs.MemorySnapshot)
    assert field_names(classes.ProfileResult)[:-1] == field_names(theirs.ProfileResult)


if __name__ == "__main__":
    main(globals())
