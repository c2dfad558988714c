"""A forward hook that collects features for ever."""

import torch

from twins import FAULTY, steps

features = []


def collect(module, inputs, output):
    features.append(output.detach().clone())  # fault


model = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU())
model[0].register_forward_hook(collect)
for _ in steps(120):
    with torch.no_grad():
        model(torch.ones(4, 3, 64, 64))
    if not FAULTY:
        features.clear()
