"""The peak of a block, on TensorFlow's first GPU or else the CPU."""

import tensorflow as tf

from floodmark.tensorflow import TFMemoryProfiler

profiler = TFMemoryProfiler()
with profiler.profile_context("sum"):
    total = tf.reduce_sum(tf.ones((4096, 4096)))

results = profiler.get_results()
print(f"peak {results.peak_memory_mb:.0f} MB, from {results.memory_source}")
