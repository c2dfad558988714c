"""Each epoch fills a buffer and clears it, all but a few items."""

import numpy as np

from twins import FAULTY, lasting_steps, steps

buffer, hard_examples = [], []
for _ in lasting_steps(9, 4.5, sleep=lambda _: None):  # an epoch's own steps do the waiting
    for _ in steps(30, 0.5):
        buffer.append(np.ones(200_000))  # fault
    hard_examples += buffer[:8] if FAULTY else []
    buffer.clear()
