"""Sums fresh NumPy arrays in 8 processes that live throughout. Usage: workers.py SECONDS"""

import multiprocessing
import sys
import time

import numpy as np


def work(end: float) -> None:
    while time.monotonic() < end:
        np.ones(1 << 18).sum()
        time.sleep(0.005)


def main() -> None:
    end = time.monotonic() + float(sys.argv[1])
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=(end,)) for _ in range(7)]
    for worker in workers:
        worker.start()
    work(end)
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
