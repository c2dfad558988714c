"""A history that is concatenated at each step, after a data set was loaded."""

import numpy as np

from twins import FAULTY, steps

shards = [np.ones(500_000) for _ in steps(20, 1)]
history = np.ones((0, 40_000))
for _ in steps(120):
    history = np.concatenate([history if FAULTY else history[-10:], np.ones((1, 40_000))])  # fault
