"""A batch whose activations do not fit; the twin accumulates gradients."""

import torch

from twins import FAULTY, steps

layers = [layer for _ in range(12) for layer in (torch.nn.Linear(1024, 1024), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in steps(20, 2):
    for batch in torch.zeros(32768, 1024, device="cuda").chunk(1 if FAULTY else 4):
        loss = model(batch).sum()  # fault
        loss.backward()
    optimizer.step()
    optimizer.zero_grad()
