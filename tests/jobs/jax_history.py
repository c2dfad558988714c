"""A JAX loop that keeps every state."""

import jax
import jax.numpy as jnp

from twins import FAULTY, steps

update = jax.jit(lambda state: state * 0.5 + 1)
state, history = jnp.ones((512, 512)), []
for _ in steps(200, 5):
    state = update(state)  # fault
    history.append(state if FAULTY else float(state[0, 0]))
