"""PyTorch's CUDA, ROCm and MPS allocators."""

from __future__ import annotations

from typing import Any

from floodmark import _torch_hook
from floodmark._adapters import Adapter, Reading, require
from floodmark._adapters.cpu import CPUAdapter


def _has_mps(torch: Any) -> bool:
    return hasattr(torch.backends, "mps") and bool(torch.backends.mps.is_available())


def detect_backend() -> str:
    """cuda, rocm, mps or cpu."""
    torch = require("torch")
    if torch.cuda.is_available():
        return "rocm" if getattr(torch.version, "hip", None) else "cuda"
    return "mps" if _has_mps(torch) else "cpu"


def _parse(device: Any) -> Any:
    torch = require("torch")
    if isinstance(device, int) and not isinstance(device, bool):
        if device < 0 or not torch.cuda.is_available():
            raise ValueError(f"there is no CUDA or ROCm device {device}")
        device = f"cuda:{device}"
    try:
        return torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"{device!r} is not a device: {error}") from None


class CUDAAdapter(Adapter):
    """A CUDA or ROCm device. It creates no context on it."""

    sampling_source = "torch.cuda.memory_allocated/reserved"

    def __init__(self, device: Any = None) -> None:
        torch = self.torch = require("torch")
        parsed = _parse("cuda" if device is None else device)
        if parsed.type != "cuda":
            raise ValueError(f"{parsed} is not a CUDA or ROCm device")
        if not torch.cuda.is_available():
            raise RuntimeError("CUDA is not available")
        index = parsed.index
        if index is None:
            # Asking would initialise CUDA, after which forked workers cannot use it.
            index = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
        count = torch.cuda.device_count()
        if not 0 <= index < count:
            raise ValueError(f"there is no device cuda:{index}: PyTorch sees {count}")
        self.backend = detect_backend()
        self.collector = f"stormlog.{self.backend}_tracker"
        self.device = torch.device("cuda", index)
        self.device_id = index
        self._properties: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"torch": None, "_properties": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, torch=require("torch"))

    def properties(self) -> Any:
        """Initialises CUDA."""
        if self._properties is None:
            self._properties = self.torch.cuda.get_device_properties(self.device_id)
        return self._properties

    def read(self) -> Reading:
        if not self.torch.cuda.is_initialized():
            return Reading(0, 0, 0, 0, peak_allocated=0, peak_reserved=0)
        # Flattening, as memory_stats() does, is most of that call's cost.
        stats = _torch_hook.read_stats(self.torch, self.device_id)

        def counter(name: str, which: str = "current") -> int | None:
            value: int | None = stats.get(name, {}).get("all", {}).get(which)
            return value

        return Reading(
            allocated=counter("allocated_bytes"),
            reserved=counter("reserved_bytes"),
            active=counter("active_bytes"),
            inactive=counter("inactive_split_bytes"),
            total=self.properties().total_memory or None,
            peak_allocated=counter("allocated_bytes", "peak"),
            peak_reserved=counter("reserved_bytes", "peak"),
        )

    def listen(self) -> bool:
        return _torch_hook.attach(self.torch, self.device_id)

    def gpu_identity(self) -> tuple[int, str, str]:
        uuid = getattr(self.properties(), "uuid", None) if self.backend == "cuda" else None
        return self.device_id, "" if uuid is None else f"GPU-{uuid}", ""

    def synchronize(self) -> None:
        # A device that holds nothing has no work, and waiting would create a context on it.
        if self.read().reserved:
            self.torch.cuda.synchronize(self.device_id)

    def empty_cache(self) -> None:
        self.torch.cuda.empty_cache()


class MPSAdapter(Adapter):
    backend = "mps"
    collector = "stormlog.mps_tracker"
    sampling_source = "torch.mps.current_allocated_memory/driver_allocated_memory"
    device_id = 0

    def __init__(self) -> None:
        torch = self.torch = require("torch")
        if not _has_mps(torch):
            raise RuntimeError("MPS is not available")
        self.device = torch.device("mps")

    def read(self) -> Reading:
        mps = self.torch.mps
        allocated, driver = mps.current_allocated_memory(), mps.driver_allocated_memory()
        total = mps.recommended_max_memory() if hasattr(mps, "recommended_max_memory") else None
        return Reading(allocated, driver, used=driver, total=total or None)

    def synchronize(self) -> None:
        self.torch.mps.synchronize()

    def empty_cache(self) -> None:
        self.torch.mps.empty_cache()


def adapter_for(device: Any = None) -> Adapter:
    """The adapter for a device. None is the current GPU, or the CPU where there is none."""
    if device is None:
        try:
            kind = detect_backend()
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            kind = "cpu"
    else:
        kind = "cpu" if device == "cpu" else _parse(device).type
    if kind in ("cuda", "rocm"):
        return CUDAAdapter(device)
    if kind == "mps":
        return MPSAdapter()
    if kind == "cpu":
        return CPUAdapter()
    raise ValueError(f"{device} is not a CUDA, ROCm, MPS or CPU device")
