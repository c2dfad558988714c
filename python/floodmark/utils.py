"""Facts about the machine, and sizes for people. KB, MB and the rest are powers of 1024."""

from __future__ import annotations

import subprocess
from typing import Any

from floodmark._adapters import require
from floodmark._adapters.torch import CUDAAdapter
from floodmark._torch_hook import stat

__all__ = ["convert_bytes", "format_bytes", "get_gpu_info"]

_UNITS = ["B", "KB", "MB", "GB", "TB", "PB"]
_SMI_FIELDS = {
    "memory_total_mb": "memory.total",
    "memory_used_mb": "memory.used",
    "memory_free_mb": "memory.free",
    "gpu_utilization_percent": "utilization.gpu",
    "temperature_c": "temperature.gpu",
    "power_draw_w": "power.draw",
}


def format_bytes(bytes_value: float, precision: int = 2) -> str:
    """Such as "0 B", "512.00 B" and "-1.50 KB"."""
    if bytes_value == 0:
        return "0 B"
    value, unit = float(bytes_value), 0
    while abs(value) >= 1024 and unit < len(_UNITS) - 1:
        value, unit = value / 1024, unit + 1
    return f"{value:.{precision}f} {_UNITS[unit]}"


def convert_bytes(value: float, from_unit: str, to_unit: str) -> float:
    units = _UNITS[:-1]
    for unit in from_unit, to_unit:
        if unit not in units:
            raise ValueError(f"{unit!r} is not one of the units {', '.join(units)}")
    return value * 1024.0 ** (units.index(from_unit) - units.index(to_unit))


def get_gpu_info(device: Any = None) -> dict[str, Any]:
    """A CUDA or ROCm device and PyTorch's counters for it. Without CUDA, only `error`."""
    torch = require("torch")
    if not torch.cuda.is_available():
        return {"error": "CUDA is not available"}
    adapter = CUDAAdapter(device)
    card = adapter.properties()
    stats = torch.cuda.memory_stats_as_nested_dict(adapter.device_id)
    info = {
        "device_id": adapter.device_id,
        "device_name": card.name,
        "device_capability": (card.major, card.minor),
        "total_memory": card.total_memory,
        "multiprocessor_count": card.multi_processor_count,
        "cuda_version": torch.version.cuda,
        "pytorch_version": str(torch.__version__),
        "allocated_memory": stat(stats, "allocated_bytes"),
        "reserved_memory": stat(stats, "reserved_bytes"),
        "max_memory_allocated": stat(stats, "allocated_bytes", "peak"),
        "max_memory_reserved": stat(stats, "reserved_bytes", "peak"),
        "memory_stats": {
            "active_bytes": stat(stats, "active_bytes"),
            "inactive_bytes": stat(stats, "inactive_split_bytes"),
            "reserved_bytes": stat(stats, "reserved_bytes"),
            "num_alloc_retries": stats.get("num_alloc_retries", 0),
            "num_ooms": stats.get("num_ooms", 0),
        },
    }
    if smi := _ask_nvidia_smi(adapter.gpu_identity()[1]):
        info["nvidia_smi_info"] = smi
    return info


def _ask_nvidia_smi(uuid: str) -> dict[str, float | None]:
    """By UUID, because its indices are not CUDA's. Empty if it is absent or fails."""
    if not uuid:
        return {}
    query = f"--query-gpu={','.join(_SMI_FIELDS.values())}"
    command = ["nvidia-smi", f"--id={uuid}", query, "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=5, check=True)
        cells = [cell.strip() for cell in done.stdout.split(",")]
        numbers = [
            int(cell) if cell.isdigit() else float(cell) if cell[:1].isdigit() else None
            for cell in cells
        ]
        return dict(zip(_SMI_FIELDS, numbers, strict=True))
    except (OSError, ValueError, subprocess.SubprocessError):
        return {}
