"""A trainer that keeps its logits."""

import torch

from twins import FAULTY, steps


class Trainer:
    def __init__(self):
        self.model = torch.nn.Linear(16, 4096)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.outputs = []

    def step(self, batch):
        logits = self.model(batch)  # fault
        self.optimizer.zero_grad()
        logits.square().mean().backward()
        self.optimizer.step()
        self.outputs.append(logits.detach() if FAULTY else logits.mean().item())


trainer = Trainer()
for _ in steps(150):
    trainer.step(torch.ones(64, 16))
