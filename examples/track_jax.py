"""Tracks JAX into a sink that outlives a crash. `floodmark report telemetry` reads it."""

import jax.numpy as jnp

from floodmark.jax import MemoryTracker
from floodmark.telemetry_sink import TelemetrySinkConfig

sink = TelemetrySinkConfig("telemetry")
with MemoryTracker(sampling_interval=0.05, telemetry_sink_config=sink) as tracker:
    for step in range(3):
        with tracker.phase("step", metadata={"step": step}):
            jnp.ones((2048, 2048)).sum().block_until_ready()

result = tracker.get_tracking_results()
print(f"peak {result.peak_memory_mb:.0f} MB, from {result.memory_source}")
