"""A producer thread that outruns its consumer; the twin's queue is bounded."""

import queue
import threading

from twins import FAULTY, steps

frames = queue.Queue(maxsize=0 if FAULTY else 16)


def produce():
    for _ in steps(10_000, 100):
        frames.put(b"f" * 500_000)  # fault


threading.Thread(target=produce, daemon=True).start()
for _ in steps(80, 4):
    frames.get()
