"""Small results pin the segments of large temporaries; the twin makes them first."""

import torch

from twins import FAULTY, steps


def megabytes(count):
    return torch.empty(count << 20, dtype=torch.uint8, device="cuda")


results = [] if FAULTY else [megabytes(24) for _ in range(5)]
for step in steps(5, 1):
    megabytes(200 + 40 * step)
    if FAULTY:
        filler = [megabytes(200 + 40 * earlier - 24) for earlier in range(step)]
        results.append(torch.empty(24 << 20, dtype=torch.uint8, device="cuda"))  # fault
        del filler
megabytes(1000)
