"""TFMemoryProfiler, on the CPU and on a GPU whose counters alone are made up."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from checks import example, field_names, main, real_stormlog

import floodmark.tensorflow as ours
from floodmark.tensorflow import context_profiler as helpers
from floodmark.tensorflow import profiler as classes
from support import MIB, wait_for


def check_a_temporary_shows_on_the_cpu():
    profiler = ours.TFMemoryProfiler()

    @profiler.profile_function
    def total():
        return tf.reduce_sum(tf.ones(64 * MIB))

    kept = total()
    results = profiler.get_results()
    assert (profiler.device, results.memory_source) == ("/CPU:0", "process_rss")
    assert results.peak_memory_mb - results.snapshots[0].gpu_memory_mb > 240
    assert results.function_profiles["total"]["peak_memory"] == results.peak_memory_mb
    assert results.snapshots[0].gpu_memory_reserved_mb is None
    more = [kept, tf.ones(MIB)]
    before, after = (
        results.tensor_lifecycle["active"],
        profiler.get_results().tensor_lifecycle["active"],
    )
    assert after["total_size_mb"] - before["total_size_mb"] == pytest.approx(4, abs=0.01), more


def check_gpu_counters_are_read_and_never_reset():
    counters = {"current": 10 * MIB, "peak": 10 * MIB}
    with (
        mock.patch.object(tf.config.experimental, "get_memory_info", lambda _: dict(counters)),
        mock.patch.object(tf.config.experimental, "reset_memory_stats") as reset,
        ours.TFMemoryProfiler("/GPU:0", enable_tensor_tracking=False) as profiler,
    ):
        with profiler.profile_context("outer"):
            counters.update(current=30 * MIB, peak=400 * MIB)
            with profiler.profile_context("inner"):
                pass
        tf.function(profiler.profile_function(tf.square), autograph=False)(2.0)
        profiler.start_continuous_profiling(0.01)
        counters.update(peak=600 * MIB)
        wait_for(lambda: profiler.get_results().peak_memory_mb == 600)
    profiles = profiler.function_profiles
    assert (profiles["outer"]["peak_memory"], profiles["outer"]["total_memory_used"]) == (400, 20)
    assert profiles["inner"]["peak_memory"] == 30
    assert not reset.called


def check_helpers():
    assert helpers.profile_function(name="named")(tf.add)(1, 2) == 3
    with helpers.profile_context("block"):
        pass
    assert list(helpers.get_global_profiler().function_profiles) == ["named", "block"]
    with pytest.raises(ValueError):
        ours.TFMemoryProfiler("the fast one")
    assert "sum" in example("profile_tensorflow.py")["results"].function_profiles


def train(package):
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    inputs = np.ones((4, 2), "float32")
    runner = package.TensorFlowProfiler()
    runner.profile_training(model, [(inputs, inputs[:, :1] * 100)] * 3, steps_per_epoch=2)
    runner.profile_inference(model, inputs, batch_size=3)
    assert model.optimizer.iterations == 2
    results = runner.get_results()
    totals = {name: set(totals) for name, totals in results.function_profiles.items()}
    return totals, [snapshot.name for snapshot in results.snapshots]


def check_keras_models_are_run():
    names = ["step_0", "step_1", "epoch_0", "training"]
    assert list(train(ours)[0]) == [*names, "inference_batch_0", "inference_batch_1", "inference"]


def check_stormlog_has_the_same_shapes():
    theirs = real_stormlog("stormlog.tensorflow")
    assert train(ours) == train(theirs)
    mine, other = ours.get_system_info(), theirs.get_system_info()
    assert (set(mine), mine["gpu"], mine["backend"]) == (set(other), other["gpu"], other["backend"])
    for name in "MemorySnapshot", "ProfileResult":
        original = getattr(real_stormlog("stormlog.tensorflow.profiler"), name)
        assert field_names(getattr(classes, name))[:-1] == field_names(original)


if __name__ == "__main__":
    main(globals())
