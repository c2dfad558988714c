"""Facts about the machine, as JAX sees it. Asking starts JAX's back end."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

from floodmark import _machine
from floodmark._adapters import require
from floodmark._adapters.jax import JAXAdapter
from floodmark.utils import _format_memory as format_memory

__all__ = [
    "detect_jax_backend",
    "format_memory",
    "get_backend_info",
    "get_device_info",
    "get_system_info",
    "jax_is_available",
]


def jax_is_available() -> bool:
    """Whether it is installed. This imports nothing."""
    return find_spec("jax") is not None


def get_device_info(device_index: int | str = 0) -> dict[str, Any]:
    adapter = JAXAdapter(device_index)
    device = adapter.device
    return {
        "kind": device.device_kind,
        "platform": device.platform,
        "device_id": device.id,
        "process_index": device.process_index,
        "memory_stats_available": not adapter.on_host,
        "memory_stats": adapter.stats(),
        "memory_stats_error": adapter.unavailable_reason,
        "client": str(device.client),
    }


def detect_jax_backend() -> str:
    """`cpu`, `gpu`, `tpu` or `metal`."""
    return str(require("jax").default_backend()).lower()


def get_backend_info() -> dict[str, Any]:
    jax = require("jax")
    backend, devices = detect_jax_backend(), jax.local_devices()
    return {
        "runtime_backend": backend,
        "raw_runtime_backend": jax.default_backend(),
        "jax_available": True,
        "is_gpu_build": backend == "gpu",
        "is_apple_silicon": False,
        "jax_metal_active": False,
        "device_count": len(devices),
        "devices": [
            {"id": device.id, "kind": device.device_kind, "platform": device.platform}
            for device in devices
        ],
    }


def get_system_info() -> dict[str, Any]:
    return _machine.describe() | {
        "jax_version": require("jax").__version__,
        "jax_available": True,
        "backend": get_backend_info(),
        "device_info": get_device_info(),
    }
