"""Forked workers read a list of strings; the twin's are one array."""

import multiprocessing

import numpy as np

from twins import FAULTY, steps

paths = [f"/data/train/class_{n % 1000:04}/image_{n:08}.jpg" for n in range(800_000)]  # fault
if not FAULTY:
    paths = np.array(paths, dtype="S48")


def work(_):
    return sum(len(path) for part in steps(40) for path in paths[part * 20_000 :][:20_000])


with multiprocessing.get_context("fork").Pool(3) as pool:
    pool.map(work, range(3), chunksize=1)
