"""Each epoch fills a buffer and clears it, all but a few items."""

import numpy as np

from twins import FAULTY, steps

buffer, hard_examples = [], []
for _ in range(9):
    for _ in steps(30, 0.5):
        buffer.append(np.ones(200_000))  # fault
    hard_examples += buffer[:8] if FAULTY else []
    buffer.clear()
