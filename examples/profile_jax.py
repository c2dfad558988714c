"""The peak of a jitted function, on JAX's first device."""

import jax
import jax.numpy as jnp

from floodmark.jax import JAXMemoryProfiler

profiler = JAXMemoryProfiler()


@profiler.profile_function
@jax.jit
def distances(points):
    return jnp.linalg.norm(points[:, None] - points[None], axis=-1)


distances(jnp.ones((4096, 3)))
results = profiler.get_results()
print(f"peak {results.peak_memory_mb:.0f} MB, from {results.memory_source}")
