"""`info`: the machine, as a framework sees it."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from floodmark._adapters import Adapter
from floodmark._adapters.cpu import host_sizes
from floodmark._commands.common import USAGE, failing_as, say
from floodmark._commands.frameworks import Framework, backend_of, may_have_gpu

_Rows = Iterator[tuple[str, object]]
_SMI_ROWS = (
    ("GPU Utilization", "gpu_utilization_percent", "%"),
    ("Temperature", "temperature_c", "°C"),
    ("Power Draw", "power_draw_w", " W"),
)


def _gigabytes(size: float | None, per_gigabyte: int = 1 << 30) -> str:
    return "unknown" if size is None else f"{size / per_gigabyte:.2f} GB"


def _process() -> _Rows:
    for label, size in zip(("Process RSS", "Process VMS"), host_sizes(), strict=True):
        yield label, f"{size / (1 << 20):.2f} MB"


def _card(environment: dict[str, Any], detailed: bool) -> _Rows:
    system, gpu, shares = (environment[key] for key in ("system", "gpu", "fragmentation"))
    yield "CUDA Version", system["cuda_version"] or system["rocm_version"]
    yield "GPU Device Count", system["cuda_device_count"]
    yield "Current Device", system["current_device"] or 0
    yield f"\nGPU {gpu['device_id']} Information", ""
    yield "  Name", gpu["device_name"]
    yield "  Total Memory", _gigabytes(gpu["total_memory"])
    yield "  Allocated", _gigabytes(gpu["allocated_memory"])
    yield "  Reserved", _gigabytes(gpu["reserved_memory"])
    yield "  Multiprocessors", gpu["multiprocessor_count"]
    if not detailed:
        return
    for name in "utilization", "reservation", "fragmentation", "waste":
        yield f"  {name.title()} Ratio", f"{shares[f'{name}_ratio']:.1%}"
    for label, key, unit in _SMI_ROWS:
        if (value := gpu.get("nvidia_smi_info", {}).get(key)) is not None:
            yield f"  {label}", f"{value}{unit}"
    yield "  Advice", "these are this process's figures; `floodmark info` shows everyone's"


def _pytorch(environment: dict[str, Any], detailed: bool) -> _Rows:
    system = environment["system"]
    yield "CUDA Available", system["cuda_available"]
    yield "Detected Backend", system["detected_backend"]
    if "error" not in environment["gpu"]:
        yield from _card(environment, detailed)
        return
    yield "MPS Built", system["mps_built"]
    yield "MPS Available", system["mps_available"]
    yield "GPU Hardware Detected", "Yes" if may_have_gpu() else "No"
    yield from _process()
    yield "CPU Count", f"{system['cpu_count']} physical / {system['cpu_count_logical']} logical"


def _other(framework: Framework, adapter: Adapter, system: dict[str, Any]) -> _Rows:
    yield f"{framework.title} Version", system[f"{framework.title.lower()}_version"]
    yield "CPU Count", system["cpu_count"]
    yield "Total System Memory", _gigabytes(system["total_memory_gb"], 1)
    yield "Available Memory", _gigabytes(system["available_memory_gb"], 1)
    yield "Runtime Backend", system["backend"]["runtime_backend"]
    if backend_of(adapter) == "cpu":
        yield from _process()
        return
    for index, device in enumerate(system.get("gpu", system["backend"])["devices"]):
        reading = framework.adapter(str(index)).read()
        yield f"\nDevice {index}", device.get("name") or device["kind"]
        yield "  Allocated", _gigabytes(reading.allocated)
        yield "  Peak", _gigabytes(reading.peak_allocated)
        yield "  Limit", _gigabytes(reading.total)


def info(framework: Framework, options: Namespace) -> int:
    with failing_as(USAGE, ValueError):
        adapter = framework.adapter(options.device)
    environment = framework.environment(adapter)
    system = environment["system"]
    say(f"Floodmark - System Information ({framework.title})\n{'=' * 50}")
    say(f"Platform: {system['platform']}\nPython Version: {system['python_version']}")
    for label, value in (
        _other(framework, adapter, system)
        if framework.series
        else _pytorch(environment, options.detailed)
    ):
        say(f"{label}: {value}".rstrip())
    return 0
