"""Each job has a fault, and with the argument `healthy` is its own healthy twin."""

import sys
import time

FAULTY = "healthy" not in sys.argv


def steps(count, seconds=3.0):
    """Counts steps that last `seconds` in all, as if each waited for a GPU or a disk."""
    for step in range(count):
        yield step
        time.sleep(seconds / count)
