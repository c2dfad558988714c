"""A library takes a workspace from the driver at each step; the twin gives it back."""

import ctypes

import torch

from twins import FAULTY, steps

runtime = ctypes.CDLL(None)
signal = torch.zeros(1 << 24, device="cuda")
for _ in steps(100, 5):
    workspace = ctypes.c_void_p()
    runtime.cudaMalloc(ctypes.byref(workspace), ctypes.c_size_t(8 << 20))
    spectrum = signal * 2
    if not FAULTY:
        runtime.cudaFree(workspace)
