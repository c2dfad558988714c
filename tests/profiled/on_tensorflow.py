"""TFMemoryProfiler, on the CPU and on a GPU whose counters alone are made up."""

import re
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from checks import example, field_names, main, positional, real_stormlog

import floodmark.tensorflow as ours
from floodmark.tensorflow import context_profiler as helpers
from floodmark.tensorflow import profiler as classes
from floodmark.tensorflow import tracker, utils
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


def check_the_cpu_stands_in_for_an_absent_gpu():
    for device in "/GPU:0", "gpu", "/device:CPU:0":
        assert ours.TFMemoryProfiler(device).capture_snapshot().memory_source == "process_rss"


def layered(helpers):
    helpers.clear_global_profiler()
    layers = [tf.keras.layers.Dense(1, name="dense"), tf.keras.layers.Dropout(0.999, name="drop")]
    model = tf.keras.Sequential([tf.keras.Input((2,)), *layers])
    model.compile("sgd", "mse")
    x = np.ones((4, 2), "float32")
    helpers.profile_keras_training(model, x, x[:, :1], 2, 3, validation_data=(x, x[:, :1]))
    assert model.optimizer.iterations == 4
    assert helpers.profile_model(model) is model
    model(x)
    assert helpers.ProfiledLayer(tf.keras.layers.ReLU(name="r"))(-x).numpy().max() == 0
    helpers.profile_function(tf.abs)(x)
    rows = [(row["name"], row["calls"], set(row)) for row in helpers.get_profile_summaries()]
    last = helpers.get_global_profiler().snapshots[-1].name
    return model, (rows, len(helpers.get_profile_summaries(2)), last)


def check_layers_are_profiled_and_still_told_of_training():
    model, _ = layered(helpers)
    many = np.ones((50, 2), "float32")
    assert np.count_nonzero(model(many)) == 50 > np.count_nonzero(model(many, training=True))
    again = ours.TFMemoryProfiler()
    helpers.profile_model(helpers.profile_model(model, again), again)(many)
    assert again.function_profiles["layer_dense_0"]["calls"] == 1
    text = utils.generate_summary_report(helpers.get_global_profiler().get_results())
    assert re.search(r"B at peak +4 x .* train_step$", text, re.M)


def check_stormlog_has_the_same_shapes():
    theirs = real_stormlog("stormlog.tensorflow")
    assert train(ours) == train(theirs)
    assert layered(helpers)[1] == layered(real_stormlog("stormlog.tensorflow.context_profiler"))[1]
    usage = real_stormlog("stormlog.tensorflow.utils").get_tensorflow_memory_usage()
    assert utils.get_tensorflow_memory_usage() == pytest.approx(usage, rel=0.05)
    result = real_stormlog("stormlog.tensorflow.tracker").TrackingResult
    assert positional(tracker.TrackingResult) == positional(result)[:9]
    mine, other = ours.get_system_info(), theirs.get_system_info()
    assert (set(mine), mine["gpu"], mine["backend"]) == (set(other), other["gpu"], other["backend"])
    for name in "MemorySnapshot", "ProfileResult":
        original = getattr(real_stormlog("stormlog.tensorflow.profiler"), name)
        assert field_names(getattr(classes, name))[:-1] == field_names(original)


if __name__ == "__main__":
    main(globals())
