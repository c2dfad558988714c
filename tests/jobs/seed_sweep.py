"""A sweep that runs a leaking program once for each seed."""

import subprocess
import sys

import numpy as np

from twins import FAULTY, steps

if "train" not in sys.argv:
    for _ in range(3):
        subprocess.run([sys.executable, *sys.argv, "train"], check=True)
else:
    data, scores = np.ones((4096, 1024)), []
    for step in steps(100, 2.5):
        score = data[:256] * step  # fault
        scores.append(score if FAULTY else score.mean())
