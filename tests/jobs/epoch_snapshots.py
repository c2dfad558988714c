"""A copy of the weights at each epoch; the twin keeps only the best."""

import numpy as np

from twins import FAULTY, steps

weights = np.ones(3_000_000)
snapshots = {}
for epoch in range(7):
    for _ in steps(10, 0.5):
        weights += np.full_like(weights, 0.1)
    snapshots[epoch if FAULTY else "best"] = weights.copy()  # fault
