"""Summaries pin the segments of their pages, with no OOM, and the job then allocates nothing."""

import torch

from twins import FAULTY, steps

SHAPE = 1024, 1024
store = [None] * 70 if FAULTY else torch.empty(70, *SHAPE, device="cuda")
pages, summaries = [], []
for place in store:
    pages += [torch.ones(SHAPE, device="cuda") for _ in range(4)]
    summaries.append(torch.add(pages[-1], pages[-2], out=place))  # fault
del pages
torch.cuda.empty_cache()
workspace = torch.zeros(100, *SHAPE, device="cuda")
for step in steps(70, 2):
    workspace.copy_(summaries[step])
