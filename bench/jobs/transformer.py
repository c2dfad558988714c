"""Trains a small language model on the CPU. Usage: transformer.py STEPS [torch.profiler]"""

import contextlib
import json
import resource
import sys
import time

import torch
from torch import nn

VOCABULARY, WIDTH, LENGTH, BATCH = 4096, 256, 128, 8


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.zeros(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, "gelu", batch_first=True)
        self.layers = nn.TransformerEncoder(layer, 4)
        self.head = nn.Linear(WIDTH, VOCABULARY)
        self.mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.layers(self.tokens(tokens) + self.positions, self.mask, is_causal=True)
        return self.head(hidden)


def train(model: Model, optimizer: torch.optim.Optimizer, steps: int) -> None:
    for _ in range(steps):
        tokens = torch.randint(VOCABULARY, (BATCH, LENGTH + 1))
        logits = model(tokens[:, :-1])
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # idle OpenMP threads spin, which would pad the bare job's CPU time
    model = Model()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    start = time.process_time()
    with contextlib.ExitStack() as stack:
        if "torch.profiler" in sys.argv:
            stack.enter_context(torch.profiler.profile(profile_memory=True, with_stack=True))
        train(model, optimizer, int(sys.argv[1]))
    print(json.dumps({"loop": time.process_time() - start, "resident": resident}))


if __name__ == "__main__":
    main()
