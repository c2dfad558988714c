"""Facts about the machine, as TensorFlow sees it."""

from __future__ import annotations

from typing import Any

from floodmark import _machine
from floodmark._adapters import require


def get_system_info() -> dict[str, Any]:
    """It lists the GPUs without starting them."""
    tf = require("tensorflow")
    build = tf.sysconfig.get_build_info()
    gpus = tf.config.list_physical_devices("GPU")
    cuda, rocm = bool(build.get("is_cuda_build")), bool(build.get("is_rocm_build"))
    devices = [
        {
            "id": number,
            "name": tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name),
        }
        for number, gpu in enumerate(gpus)
    ]
    return _machine.describe() | {
        "tensorflow_version": tf.__version__,
        "tf_build_cuda": cuda,
        "tf_cuda_version": build.get("cuda_version", "N/A"),
        "tf_cudnn_version": build.get("cudnn_version", "N/A"),
        "gpu": {
            "available": bool(gpus),
            "count": len(gpus),
            "devices": devices,
            "driver_version": "Unknown",
            "cuda_version": build.get("cuda_version", "Unknown"),
            "total_memory": None if gpus else 0,
        }
        | ({} if gpus else {"error": "No GPU devices found"}),
        "backend": {
            "is_apple_silicon": False,
            "hardware_gpu_detected": bool(gpus),
            "runtime_gpu_count": len(gpus),
            "runtime_backend": "cpu" if not gpus else "rocm" if rocm else "cuda",
            "is_cuda_build": cuda,
            "is_rocm_build": rocm,
            "is_tensorrt_build": bool(build.get("is_tensorrt_build")),
            "tensorflow_metal_installed": False,
        },
    }
