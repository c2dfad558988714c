"""One adapter for each framework. They supply readings; trackers and profilers do the rest.

Importing an adapter's module loads no framework: making the adapter does.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple

_FRAMEWORKS = {
    "torch": ("PyTorch", "torch"),
    "tensorflow": ("TensorFlow", "tf"),
    "jax": ("JAX", "jax"),
    "matplotlib": ("Matplotlib", "viz"),
    "plotly": ("Plotly", "viz"),
}


def require(module: str) -> Any:
    """Imports an optional module, or raises an ImportError that names the extra to install."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        title, extra = _FRAMEWORKS[package]
        message = f"This needs {title}. Install it with: pip install 'floodmark[{extra}]'"
        raise ModuleNotFoundError(message, name=package) from error


class Reading(NamedTuple):
    """An allocator's counters in bytes; None where it has no such counter."""

    allocated: int | None
    reserved: int | None = None
    active: int | None = None
    inactive: int | None = None  # stranded in split blocks
    used: int | None = None  # what the driver charges this process
    free: int | None = None
    total: int | None = None
    peak_allocated: int | None = None  # since the allocator's own last reset
    peak_reserved: int | None = None
    error: str | None = None  # why the counters that `missing` names could not be read
    missing: tuple[str, ...] = ()


class Adapter:
    """A device of one framework."""

    backend: str  # cuda, rocm, mps, cpu, tensorflow or jax
    collector: str  # in telemetry events
    sampling_source: str
    device: Any  # as the framework names it
    device_id: int  # -1 for the CPU
    # The framework has no counters for this device, so readings are the process's resident set.
    on_host: bool = False
    unavailable_reason: str | None = None  # why, if so
    pid: int | None = None  # of the process that it reads, unless that is this one

    def read(self) -> Reading:
        """Raises if the allocator cannot be read. Never synchronises or resets a peak."""
        raise NotImplementedError

    def listen(self) -> bool:
        """Has the extension hear of each allocation. False if the device must be polled."""
        return False

    def gpu_identity(self) -> tuple[int, str, str] | None:
        """The GPU's ordinal in this process, UUID and PCI address ("" if unknown), if it is one."""
        return None

    def synchronize(self) -> None:
        """Waits for the device's queued work."""

    def empty_cache(self) -> None:
        """Gives back cached memory, and nothing that the program could still use."""
