"""Facts about the machine, as JAX sees it. Asking starts JAX's back end."""

from __future__ import annotations

from typing import Any

from floodmark import _machine
from floodmark._adapters import require
from floodmark._adapters.jax import JAXAdapter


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


def get_system_info() -> dict[str, Any]:
    jax = require("jax")
    backend, devices = jax.default_backend(), jax.local_devices()
    return _machine.describe() | {
        "jax_version": jax.__version__,
        "jax_available": True,
        "backend": {
            "runtime_backend": backend,
            "raw_runtime_backend": backend,
            "jax_available": True,
            "is_gpu_build": backend == "gpu",
            "is_apple_silicon": False,
            "jax_metal_active": False,
            "device_count": len(devices),
            "devices": [
                {"id": device.id, "kind": device.device_kind, "platform": device.platform}
                for device in devices
            ],
        },
        "device_info": get_device_info(),
    }
