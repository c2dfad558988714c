"""All distances at once; the twin works row by row."""

import numpy as np

from twins import FAULTY, steps

points = np.ones((700, 48))
for step in steps(60):
    if step == 30 and FAULTY:
        nearest = (points[:, None] - points[None]).sum(-1).min(1)  # fault
    elif step == 30:
        nearest = [(point - points).sum(-1).min() for point in points]
