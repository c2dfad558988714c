"""Facts about the machine, and sizes for people. KB, MB and the rest are powers of 1024."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from floodmark import _native
from floodmark._adapters import require
from floodmark._adapters.torch import CUDAAdapter
from floodmark._environment import system_info
from floodmark._ratios import pool_ratios, ratio
from floodmark._torch_hook import stat

if TYPE_CHECKING:
    from floodmark._sampling import Watch

__all__ = [
    "MemoryContext",
    "check_memory_fragmentation",
    "convert_bytes",
    "format_bytes",
    "get_gpu_info",
    "get_system_info",
    "memory_summary",
    "suggest_memory_optimization",
]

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


def _format_memory(bytes_value: float | None) -> str:
    return "N/A" if bytes_value is None else format_bytes(bytes_value)


def _with_text(sizes: Mapping[str, int | None]) -> dict[str, Any]:
    return {**sizes, **{f"{key}_formatted": _format_memory(size) for key, size in sizes.items()}}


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


def get_system_info() -> dict[str, Any]:
    """The machine, and PyTorch's back ends if it is installed."""
    with suppress(ModuleNotFoundError):
        require("torch")
    return system_info()


def check_memory_fragmentation(device: Any = None) -> dict[str, Any]:
    """The allocator's pool as sizes and ratios. Without CUDA, only `error`.

    `free_memory` is the driver's figure, or None. `fragmentation_ratio` counts only split blocks.
    """
    if not require("torch").cuda.is_available():
        return {"error": "CUDA is not available"}
    from floodmark.device_collectors import _BuiltInCollector

    adapter = CUDAAdapter(device)
    total = adapter.properties().total_memory
    now = _BuiltInCollector(adapter).sample()
    allocated, reserved = now.allocated_bytes or 0, now.reserved_bytes or 0
    sizes = {
        "total_memory": total,
        "allocated_memory": allocated,
        "reserved_memory": reserved,
        "active_memory": now.active_bytes,
        "inactive_memory": now.inactive_bytes,
        "free_memory": now.free_bytes,
    }
    free, utilization, fragmentation = pool_ratios(allocated, reserved, now.inactive_bytes, total)
    return {
        "device_id": adapter.device_id,
        **_with_text(sizes),
        "fragmentation_ratio": fragmentation,
        "utilization_ratio": utilization,
        "reservation_ratio": ratio(reserved, total),
        "waste_ratio": ratio(free, total),
    }


def suggest_memory_optimization(fragmentation_info: Mapping[str, Any]) -> list[str]:
    """Advice for what `check_memory_fragmentation` found. A healthy pool gets none."""
    found = {key: value for key, value in fragmentation_info.items() if value is not None}
    full, split = _native.risk_limits()
    advice = []
    if found.get("fragmentation_ratio", 0) >= split and found.get("inactive_memory", 1 << 26) >> 26:
        advice.append(
            "Much of the pool is stranded in split blocks. Keep tensor shapes alike, or set "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        )
    if found.get("utilization_ratio", 0) >= full:
        advice.append("Tensors fill the card. Use a smaller batch, or checkpoint activations.")
    if found.get("waste_ratio", 0) > 0.5:
        advice.append(
            "Over half the card is idle cache. torch.cuda.empty_cache() frees it for others."
        )
    return advice


def memory_summary(device: Any = None) -> str:
    """`check_memory_fragmentation` and its advice, as text."""
    found = check_memory_fragmentation(device)
    if "error" in found:
        return f"Error: {found['error']}"
    levels = ("allocated", "reserved", "inactive", "free", "total")
    rows = [f"  {level:10}{found[f'{level}_memory_formatted']:>12}" for level in levels]
    return "\n".join([f"cuda:{found['device_id']}", *rows, *suggest_memory_optimization(found)])


class MemoryContext:
    """A block's allocated bytes on a CUDA or ROCm device: at its start, its end and its peak."""

    def __init__(self, name: str = "memory_context", device: Any = None) -> None:
        self.name, self.device = name, device
        self.start_memory: int | None = None
        self.end_memory: int | None = None
        self.peak_memory: int | None = None
        self._watch: Watch | None = None

    def __enter__(self) -> MemoryContext:
        from floodmark._sampling import Sampler, Watch

        self._watch = Watch(Sampler(CUDAAdapter(self.device)))
        self.start_memory = self._watch.before.allocated
        return self

    def __exit__(self, *exception: object) -> None:
        watch, self._watch = self._watch, None
        if watch:
            with closing(watch):
                after, self.peak_memory, _ = watch.read()
            self.end_memory = after.allocated

    def get_summary(self) -> dict[str, Any]:
        """`peak_memory_usage` is the peak above the start."""
        start, end, peak = self.start_memory, self.end_memory, self.peak_memory
        if start is None or end is None or peak is None:
            return {"error": "The block has not ended"}
        sizes = {"start_memory": start, "end_memory": end, "peak_memory": peak}
        changes = {"memory_diff": end - start, "peak_memory_usage": peak - start}
        return {"name": self.name, **_with_text(sizes | changes)}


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
