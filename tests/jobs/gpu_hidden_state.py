"""A recurrent state that is never detached."""

import torch

from twins import FAULTY, steps

cell = torch.nn.Linear(1024, 1024).cuda()
state = torch.zeros(512, 1024, device="cuda")
for _ in steps(200):
    state = torch.tanh(cell(state))  # fault
    if not FAULTY:
        state = state.detach()
