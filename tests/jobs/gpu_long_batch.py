"""One batch in many is far longer than the rest, and nearly fills the card."""

import torch

from twins import FAULTY, steps

for step in steps(100):
    length = 7600 if FAULTY and step == 60 else 1024 + step % 7 * 128
    tokens = torch.zeros(8, length, 64, device="cuda")
    scores = tokens @ tokens.transpose(1, 2)  # fault
    del scores
