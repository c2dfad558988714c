"""Tracks TensorFlow, with an alert above a threshold."""

import tensorflow as tf

from floodmark.tensorflow import MemoryTracker

tracker = MemoryTracker(sampling_interval=0.05, alert_threshold_mb=4000)
tracker.add_alert_callback(lambda alert: print(alert["message"]))
tracker.start_tracking()
with tracker.phase("step"):
    tf.reduce_sum(tf.ones((2048, 2048))).numpy()
print(f"peak {tracker.stop_tracking().peak_memory:.0f} MB on {tracker.device}")
