"""The `system` object of Stormlog's bundles."""

from __future__ import annotations

import os
import platform
import sys
from pathlib import Path
from typing import Any

from floodmark import _native
from floodmark._adapters.torch import detect_backend


def _cores() -> int | None:
    lists = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
    return len({path.read_text() for path in lists}) or None


def _torch_info(torch: Any) -> dict[str, Any]:
    backend = detect_backend()
    info = {
        "torch_available": True,
        "cuda_available": backend in ("cuda", "rocm"),
        "rocm_available": backend == "rocm",
        "rocm_version": torch.version.hip,
        "mps_available": backend == "mps",
        "mps_built": torch.backends.mps.is_built(),
        "detected_backend": backend,
    }
    if info["cuda_available"]:
        started = torch.cuda.is_initialized()
        try:
            cudnn = torch.backends.cudnn.version()
        except RuntimeError:  # it is not the version that PyTorch was built for
            cudnn = None
        info.update(
            cuda_device_count=torch.cuda.device_count(),
            cuda_version=torch.version.cuda,
            cudnn_version=cudnn,
            current_device=torch.cuda.current_device() if started else None,
        )
    return info


def system_info() -> dict[str, Any]:
    """It tells of PyTorch only if the program has imported it: memory may be short."""
    torch = sys.modules.get("torch")
    total, used = _native.machine_memory()
    absent = ("torch_available", "cuda_available", "rocm_available", "mps_available", "mps_built")
    without = {**dict.fromkeys(absent, False), "rocm_version": None, "detected_backend": "cpu"}
    return {
        "platform": platform.system(),
        "architecture": platform.machine(),
        "python_version": sys.version,
        **(_torch_info(torch) if torch else without),
        "cpu_count": _cores(),
        "cpu_count_logical": os.cpu_count(),
        "memory_total": total,
        "memory_available": total - used if total and used else None,
        "memory_percent": round(100 * used / total, 1) if total and used else None,
    }
