"""Facts about the machine, as TensorFlow sees it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from floodmark import _machine, _native
from floodmark._adapters import Reading, require
from floodmark._adapters.tensorflow import TensorFlowAdapter
from floodmark._profiling import MB
from floodmark.utils import _format_memory as format_memory

if TYPE_CHECKING:
    from floodmark.tensorflow.profiler import ProfileResult

__all__ = [
    "format_memory",
    "generate_summary_report",
    "get_backend_info",
    "get_gpu_info",
    "get_system_info",
    "get_tensorflow_memory_usage",
]


def get_gpu_info() -> dict[str, Any]:
    """It lists the GPUs without starting them."""
    tf = require("tensorflow")
    gpus = tf.config.list_physical_devices("GPU")
    devices = [
        {
            "id": number,
            "name": tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name),
        }
        for number, gpu in enumerate(gpus)
    ]
    return {
        "available": bool(gpus),
        "count": len(gpus),
        "devices": devices,
        "driver_version": "Unknown",
        "cuda_version": tf.sysconfig.get_build_info().get("cuda_version", "Unknown"),
        "total_memory": None if gpus else 0,
    } | ({} if gpus else {"error": "No GPU devices found"})


def get_backend_info() -> dict[str, Any]:
    tf = require("tensorflow")
    build, gpus = tf.sysconfig.get_build_info(), tf.config.list_physical_devices("GPU")
    rocm = bool(build.get("is_rocm_build"))
    return {
        "is_apple_silicon": False,
        "hardware_gpu_detected": bool(gpus),
        "runtime_gpu_count": len(gpus),
        "runtime_backend": "cpu" if not gpus else "rocm" if rocm else "cuda",
        "is_cuda_build": bool(build.get("is_cuda_build")),
        "is_rocm_build": rocm,
        "is_tensorrt_build": bool(build.get("is_tensorrt_build")),
        "tensorflow_metal_installed": False,
    }


def get_system_info() -> dict[str, Any]:
    tf = require("tensorflow")
    build, backend = tf.sysconfig.get_build_info(), get_backend_info()
    return _machine.describe() | {
        "tensorflow_version": tf.__version__,
        "tf_build_cuda": backend["is_cuda_build"],
        "tf_cuda_version": build.get("cuda_version", "N/A"),
        "tf_cudnn_version": build.get("cudnn_version", "N/A"),
        "gpu": get_gpu_info(),
        "backend": backend,
    }


def get_tensorflow_memory_usage() -> dict[str, float]:
    """The first GPU's allocator, which is 0 without a GPU, and the resident set."""
    adapter = TensorFlowAdapter()
    now = Reading(0) if adapter.on_host else adapter.read()
    return {
        "gpu_current_mb": (now.allocated or 0) / MB,
        "gpu_peak_mb": (now.peak_allocated or now.allocated or 0) / MB,
        "cpu_mb": _native.host_sizes()[0] / MB,
    }


def generate_summary_report(profile_result: ProfileResult) -> str:
    """A profiler's results as text, with the names in order of their peaks."""
    result = profile_result
    lines = [
        f"TensorFlow memory over {result.duration:.2f} s, from {result.memory_source}",
        f"  peak {format_memory(result.peak_memory_mb * MB)},"
        f" mean {format_memory(result.average_memory_mb * MB)},"
        f" least {format_memory(result.min_memory_mb * MB)},"
        f" growth {result.memory_growth_rate:.2f} MB/s",
    ]
    for name, totals in sorted(
        result.function_profiles.items(), key=lambda p: -p[1]["peak_memory"]
    ):
        peak, seconds = format_memory(totals["peak_memory"] * MB), totals["total_duration"]
        lines.append(f"  {peak:>10} at peak {totals['calls']:6} x {seconds:9.3f} s in all  {name}")
    return "\n".join(lines)
