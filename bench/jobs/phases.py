"""Prints the CPU time that entering and leaving a phase takes."""

import json
import time

from floodmark import phase

ENTRIES = 500_000

start = time.thread_time()
with phase("train"):
    for _ in range(ENTRIES):
        with phase("step"):
            pass
print(json.dumps({"seconds": (time.thread_time() - start) / ENTRIES}))
