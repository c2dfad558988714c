"""JAX's allocator."""

from __future__ import annotations

from typing import Any

from floodmark._adapters import Adapter, Reading, require
from floodmark._adapters.cpu import CPUAdapter
from floodmark._run import warn

_ACCELERATORS = "gpu", "cuda", "rocm", "tpu", "metal"


def _find(jax: Any, device: Any, or_cpu: bool) -> Any:
    if hasattr(device, "memory_stats"):
        return device
    if isinstance(device, str) and not device.isdecimal():
        try:
            return jax.local_devices(backend=device.lower())[0]
        except RuntimeError as error:
            if or_cpu and device.lower() in _ACCELERATORS:
                warn("JAX has no %s device: measuring the process's resident set", device)
                return jax.local_devices(backend="cpu")[0]
            raise ValueError(f"JAX has no {device} device: {error}") from None
    devices = jax.local_devices()
    if not 0 <= int(device) < len(devices):
        raise ValueError(f"there is no device {device}: JAX sees {len(devices)}")
    return devices[int(device)]


class JAXAdapter(Adapter):
    backend = "jax"
    collector = "stormlog.jax.memory_tracker"
    sampling_source = "jax_device_stats"

    def __init__(self, device: Any = 0, or_cpu: bool = False) -> None:
        """`device` is an index, a platform such as "gpu", or a JAX device.

        With `or_cpu`, the CPU stands in for a platform that this machine lacks.
        """
        self.jax = require("jax")
        self.device = _find(self.jax, device, or_cpu)
        self.device_id = self.device.id
        if "bytes_in_use" not in self.stats():
            self.on_host, self.device_id = True, -1
            self.sampling_source = CPUAdapter.sampling_source
            self.unavailable_reason = (
                f"JAX keeps no memory counters for the {self.device.platform} platform"
            )

    def stats(self) -> dict[str, int]:
        """memory_stats(), without the counters that it marks as unknown."""
        return {k: v for k, v in (self.device.memory_stats() or {}).items() if v >= 0}

    def read(self) -> Reading:
        if self.on_host:
            return CPUAdapter().read()
        stats = self.stats()
        # bytes_reserved is a side pool, usually empty. The cache is pool_bytes.
        return Reading(
            allocated=stats["bytes_in_use"],
            reserved=stats.get("pool_bytes", stats.get("bytes_reserved") or None),
            total=stats.get("bytes_limit") or None,
            peak_allocated=stats.get("peak_bytes_in_use"),
            peak_reserved=stats.get("peak_pool_bytes"),
        )

    def gpu_identity(self) -> tuple[int, str, str] | None:
        ordinal = getattr(self.device, "local_hardware_id", None)
        is_gpu = self.device.platform in ("gpu", "cuda", "rocm") and ordinal is not None
        return (int(ordinal or 0), "", "") if is_gpu else None

    def synchronize(self) -> None:
        self.jax.effects_barrier()

    def empty_cache(self) -> None:
        self.jax.clear_caches()
