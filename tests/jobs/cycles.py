"""Batches that refer to themselves while the collector is off."""

import gc

from twins import FAULTY, steps


class Batch:
    def __init__(self):
        self.data = b"x" * 600_000  # fault
        self.callback = self.close if FAULTY else None

    def close(self):
        pass


gc.disable()
for _ in steps(250):
    batch = Batch()
