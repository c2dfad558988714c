"""Allocates and frees CUDA tensors under 30 Python frames. Usage: gpu_tensors.py STEPS [history]

Prints the nanoseconds of CPU time that one allocation and its free take.
"""

import json
import sys
import time

import torch

LAYERS, TENSORS_PER_LAYER, FRAMES = 8, 4, 30
DEVICE = torch.device("cuda")


def layer(saved: list[torch.Tensor]) -> None:
    scores = torch.empty(1 << 20, device=DEVICE)
    scale = torch.empty(128, device=DEVICE)
    saved.append(torch.empty(1 << 18, device=DEVICE))
    del scores, scale
    saved.append(torch.empty(1 << 12, device=DEVICE))


def block(saved: list[torch.Tensor]) -> None:
    for _ in range(LAYERS // 2):
        layer(saved)
        layer(saved)


def descend(frames: int) -> None:
    if frames > 1:
        descend(frames - 1)
    else:
        block([])


def main() -> None:
    if "history" in sys.argv:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
    steps = int(sys.argv[1])
    frames = FRAMES - 4  # the module, main, block and layer are the rest
    descend(frames)
    start = time.process_time_ns()
    for _ in range(steps):
        descend(frames)
    print(json.dumps((time.process_time_ns() - start) / (steps * LAYERS * TENSORS_PER_LAYER)))


if __name__ == "__main__":
    main()
