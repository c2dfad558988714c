"""Keeps its logits on the card until it is full."""

import torch

from twins import FAULTY, steps

model = torch.nn.Linear(256, 8192).cuda()
optimizer = torch.optim.Adam(model.parameters())
outputs = []
for _ in steps(200, 5):
    logits = model(torch.zeros(512, 256, device="cuda"))  # fault
    optimizer.zero_grad()
    logits.sum().backward()
    optimizer.step()
    outputs.append(logits.detach() if FAULTY else logits.shape)
