"""A TensorFlow loop that keeps every output. Its CPU pool grows in doubling steps."""

import tensorflow as tf

from twins import FAULTY, steps

weights, outputs = tf.random.normal((16, 1024)), []
for _ in steps(120, 5):
    batch = tf.matmul(tf.ones((512, 16)), weights)
    outputs.append(batch if FAULTY else float(tf.reduce_mean(batch)))
