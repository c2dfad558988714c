"""The peak of each part of a training step. It needs PyTorch and a CUDA or ROCm device."""

import torch

from floodmark import GPUMemoryProfiler, format_bytes

model = torch.nn.Sequential(torch.nn.Linear(2048, 8192), torch.nn.GELU(), torch.nn.Linear(8192, 10))
model.cuda()
optimizer = torch.optim.Adam(model.parameters())
profiler = GPUMemoryProfiler()

for _ in range(3):
    with profiler.profile_context("step"):
        with profiler.profile_context("forward"):
            loss = model(torch.ones(4096, 2048, device="cuda")).mean()
        with profiler.profile_context("backward"):
            loss.backward()
        with profiler.profile_context("update"):
            optimizer.step()
            optimizer.zero_grad()

for name, summary in profiler.get_summary()["function_summaries"].items():
    print(f"{name:<10}peak {format_bytes(summary['peak_memory'])}")
