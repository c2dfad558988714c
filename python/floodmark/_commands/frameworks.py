"""All that differs between gpumemprof, tfmemprof and jaxmemprof."""

from __future__ import annotations

import glob
import os
from argparse import Namespace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from floodmark import _native
from floodmark._adapters import Adapter
from floodmark._adapters.cpu import CPUAdapter

if TYPE_CHECKING:
    from floodmark._tracking import Tracker


def may_have_gpu() -> bool:
    """If not, the seconds that importing PyTorch takes would only find the CPU."""
    if any(map(glob.glob, ("/dev/nvidia*", "/dev/nvhost*", "/dev/nvgpu", "/dev/kfd", "/dev/dxg"))):
        return True
    try:
        _native.sampler_close(_native.sampler_open_vram(0, os.getpid(), False, 0))
    except RuntimeError:
        return False
    except ValueError:
        pass
    return True


class Framework:
    command: str
    title: str
    series: bool  # its files hold a series of samples, and its thresholds are MB
    collector: str | None = None
    tracker_source = "stormlog.tracker"
    diagnose_source: str
    bundle_prefix: str
    device_help: str

    def adapter(self, device: str | None) -> Adapter:
        """For this process. It loads the framework if it must."""
        raise NotImplementedError

    def tracker(self, adapter: Adapter, options: Namespace, **shared: Any) -> Tracker:
        from floodmark._commands.trackers import SeriesOf

        return SeriesOf(self, adapter, options, **shared)

    def environment(self, adapter: Adapter) -> dict[str, Any]:
        """A diagnose bundle's environment.json."""
        raise NotImplementedError


class PyTorch(Framework):
    command, title, series = "gpumemprof", "PyTorch", False
    diagnose_source, bundle_prefix = "gpumemprof diagnose", "stormlog-diagnose"
    device_help = "a GPU's number, or cpu (the current GPU, else the CPU)"

    def adapter(self, device: str | None) -> Adapter:
        from floodmark._adapters.torch import adapter_for, detect_backend

        if device == "cpu" or not find_spec("torch") or not may_have_gpu():
            return CPUAdapter()
        if device is None or detect_backend() not in ("cuda", "rocm"):
            return adapter_for(None)
        return adapter_for(int(device) if device.lstrip("-").isdecimal() else device)

    def tracker(self, adapter: Adapter, options: Namespace, **shared: Any) -> Tracker:
        from floodmark._commands.trackers import EventsOf

        return EventsOf(adapter, options, **shared)

    def environment(self, adapter: Adapter) -> dict[str, Any]:
        from floodmark._environment import system_info
        from floodmark.utils import format_bytes, get_gpu_info

        system = system_info() | {"torch_available": find_spec("torch") is not None}
        if adapter.backend not in ("cuda", "rocm"):
            why = "The CPU was chosen" if system["cuda_available"] else "CUDA is not available"
            return {"system": system, "gpu": {"error": why}, "fragmentation": {"error": why}}
        gpu = get_gpu_info(adapter.device)
        total, held, pool = gpu["total_memory"], gpu["allocated_memory"], gpu["reserved_memory"]
        sizes = {
            "total_memory": total,
            "allocated_memory": held,
            "reserved_memory": pool,
            "active_memory": gpu["memory_stats"]["active_bytes"],
            "inactive_memory": gpu["memory_stats"]["inactive_bytes"],
            "free_memory": total - pool,
        }
        fragmentation = {
            "device_id": adapter.device_id,
            **sizes,
            "fragmentation_ratio": sizes["inactive_memory"] / pool if pool else 0.0,
            "utilization_ratio": held / total,
            "reservation_ratio": pool / total,
            "waste_ratio": (pool - held) / total,
            **{f"{name}_formatted": format_bytes(size) for name, size in sizes.items()},
        }
        return {"system": system, "gpu": gpu, "fragmentation": fragmentation}


class TensorFlow(Framework):
    command, title, series = "tfmemprof", "TensorFlow", True
    collector, tracker_source = "stormlog.tensorflow.memory_tracker", "stormlog.tensorflow.tracker"
    diagnose_source, bundle_prefix = "tfmemprof diagnose", "stormlog-tensorflow-diagnose"
    device_help = "such as /GPU:0 or /CPU:0 (the first GPU, else the CPU)"

    def adapter(self, device: str | None) -> Adapter:
        from floodmark._adapters.tensorflow import TensorFlowAdapter

        # Else merely looking would take nearly all of a card from the job that is using it.
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        if device and device.isdecimal():
            device = f"/GPU:{device}"
        elif device and device.isalpha():
            device = f"/{device.upper()}:0"
        # /GPU:0 is the documented default, with a GPU or without.
        return TensorFlowAdapter(None if device == "/GPU:0" else device)

    def environment(self, adapter: Adapter) -> dict[str, Any]:
        from floodmark.tensorflow.utils import get_system_info

        system = get_system_info()
        fragmentation = {"note": "TensorFlow keeps no count of fragmentation"}
        return {"system": system, "gpu": system["gpu"], "fragmentation": fragmentation}


class JAX(Framework):
    command, title, series = "jaxmemprof", "JAX", True
    collector, tracker_source = "stormlog.jax.memory_tracker", "stormlog.jax.tracker"
    diagnose_source, bundle_prefix = "stormlog.jax.diagnose", "stormlog-jax-diagnose"
    device_help = "an index, cpu, gpu or tpu (0)"

    def adapter(self, device: str | None) -> Adapter:
        from floodmark._adapters.jax import JAXAdapter

        # Else merely looking would take most of a card from the job that is using it.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return JAXAdapter(device or 0)

    def environment(self, adapter: Adapter) -> dict[str, Any]:
        from floodmark.jax.utils import get_device_info, get_system_info

        system = get_system_info()
        return {
            "system": system,
            "backend": system["backend"],
            "device": get_device_info(adapter.device),
            "fragmentation": {"note": "JAX keeps no count of fragmentation"},
        }


def backend_of(adapter: Adapter) -> str:
    """The kind of device, whatever the framework."""
    if adapter.backend == "jax":
        return str(adapter.device.platform)
    if adapter.backend == "tensorflow":
        return "cpu" if adapter.on_host else "gpu"
    return adapter.backend
