"""An evaluation loop that sums losses with their graphs."""

import torch

from twins import FAULTY, steps

model = torch.nn.Sequential(torch.nn.Linear(16, 4096), torch.nn.Tanh(), torch.nn.Linear(4096, 1))
total = 0
for _ in steps(150):
    loss = model(torch.ones(64, 16)).mean()  # fault
    total += loss if FAULTY else loss.item()
