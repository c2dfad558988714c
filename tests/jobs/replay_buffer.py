"""A replay buffer without a capacity; the twin fills for half the run."""

import collections

import numpy as np

from twins import FAULTY, lasting_steps

replay = collections.deque(maxlen=None if FAULTY else 200)
for _ in lasting_steps(400, 5):
    observation = np.full((4, 160, 160), 0.5, np.float32)  # fault
    replay.append(observation)
    target = np.stack([replay[0], replay[-1]]).mean()
