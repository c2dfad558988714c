"""What TensorFlow's and JAX's get_system_info() say of the machine."""

from __future__ import annotations

import os
import platform
from typing import Any

from floodmark import _native


def describe() -> dict[str, Any]:
    total, used = _native.machine_memory()
    free = None if total is None or used is None else total - used
    return {
        "platform": platform.platform(),
        "python_version": platform.python_version(),
        "cpu_count": os.cpu_count(),
        "total_memory_gb": None if total is None else total / (1 << 30),
        "available_memory_gb": None if free is None else free / (1 << 30),
        "memory_percent_used": round(100 * used / total, 1) if total and used else None,
    }
