"""A cache sized to leave almost nothing of the card."""

import torch

from twins import FAULTY, steps

free, _ = torch.cuda.mem_get_info()
size = int(free * (0.96 if FAULTY else 0.6))
cache = torch.empty(size, dtype=torch.uint8, device="cuda")  # fault
for _ in steps(40, 2):
    logits = torch.zeros(64, 32768, device="cuda")
