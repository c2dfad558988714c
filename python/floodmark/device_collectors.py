"""Reading a device once, and plugging a source of your own into MemoryTracker."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from floodmark._adapters import Adapter, Reading
from floodmark._adapters.torch import CUDAAdapter, MPSAdapter, adapter_for, detect_backend
from floodmark._run import DEVICE, Run
from floodmark.session import create_session_summary

__all__ = [
    "CudaDeviceCollector",
    "DeviceMemoryCapabilities",
    "DeviceMemoryCollector",
    "DeviceMemorySample",
    "DeviceMemorySampleResult",
    "MPSDeviceCollector",
    "ROCmDeviceCollector",
    "build_device_memory_collector",
    "detect_torch_runtime_backend",
    "validate_device_memory_sample",
]


@dataclass(frozen=True)
class DeviceMemorySample:
    """None is unknown."""

    allocated_bytes: int | None
    reserved_bytes: int | None
    used_bytes: int | None
    free_bytes: int | None
    total_bytes: int | None
    active_bytes: int | None
    inactive_bytes: int | None
    device_id: int


@dataclass(frozen=True)
class DeviceMemorySampleResult:
    sample: DeviceMemorySample | None
    partial_fields: tuple[str, ...] = ()
    errors: dict[str, str] = field(default_factory=dict)
    core_error: str | None = None

    @property
    def is_partial(self) -> bool:
        return self.sample is not None and bool(self.partial_fields)

    @property
    def is_core_failure(self) -> bool:
        return self.sample is None


@dataclass(frozen=True)
class DeviceMemoryCapabilities(Mapping[str, Any]):
    """Read it by attribute or by key: Stormlog's releases differ."""

    backend: str
    telemetry_collector: str
    sampling_source: str
    supports_allocator_allocated: bool = False
    supports_allocator_reserved: bool = False
    supports_allocator_active: bool = False
    supports_allocator_inactive: bool = False
    supports_device_used: bool = False
    supports_device_free: bool = False
    supports_device_total: bool = False
    supports_native_allocator_history: bool = False
    supports_fragmentation_analysis: bool = False
    supports_allocator_attribution: bool = False
    supports_bounded_profiling: bool = False

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def to_metadata(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_mapping(cls, value: Mapping[str, Any]) -> DeviceMemoryCapabilities:
        return cls(**{f.name: value[f.name] for f in fields(cls) if f.name in value})


class DeviceMemoryCollector(ABC):
    """A source of samples. A tracker calls it from its own thread and from yours."""

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def is_available(self) -> bool: ...

    @abstractmethod
    def sample(self) -> DeviceMemorySample: ...

    @abstractmethod
    def capabilities(self) -> Mapping[str, Any]: ...

    def sample_with_diagnostics(self) -> DeviceMemorySampleResult:
        """Override it to say that some counters could not be read."""
        try:
            return DeviceMemorySampleResult(self.sample())
        except Exception as error:
            return DeviceMemorySampleResult(None, core_error=str(error) or type(error).__name__)


class _BuiltInCollector(DeviceMemoryCollector):
    def __init__(self, adapter: Adapter) -> None:
        self.device = adapter.device
        self._adapter = adapter
        self._gauge: Run | None = None

    def name(self) -> str:
        return self._adapter.backend

    def is_available(self) -> bool:
        return True

    def sample(self) -> DeviceMemorySample:
        adapter = self._adapter
        if self._gauge is None or self._gauge.summary.pid != os.getpid():
            summary = create_session_summary(source=adapter.collector)
            self._gauge = Run(adapter, summary, interval=60, history=1, dialect=DEVICE, metadata={})
        now = self._gauge.read()
        if now.allocated is None:
            raise RuntimeError(self._gauge.core.state()["health"]["collector_last_error"])
        return DeviceMemorySample(
            now.allocated,
            now.reserved,
            now.used,
            now.free,
            now.total,
            now.active,
            now.inactive,
            adapter.device_id,
        )

    def capabilities(self) -> DeviceMemoryCapabilities:
        adapter = self._adapter
        caching = adapter.backend in ("cuda", "rocm")
        return DeviceMemoryCapabilities(
            adapter.backend,
            adapter.collector,
            adapter.sampling_source,
            supports_allocator_allocated=True,
            supports_allocator_reserved=True,
            supports_allocator_active=caching,
            supports_allocator_inactive=caching,
            supports_device_used=True,
            supports_device_free=adapter.backend != "mps",
            supports_device_total=True,
            supports_native_allocator_history=adapter.backend == "cuda",
            supports_fragmentation_analysis=caching,
            supports_allocator_attribution=adapter.backend == "cuda",
            supports_bounded_profiling=caching,
        )


class CudaDeviceCollector(_BuiltInCollector):
    _backend = "cuda"

    def __init__(self, device: Any = None) -> None:
        super().__init__(CUDAAdapter(device))

    def name(self) -> str:
        return self._backend

    def is_available(self) -> bool:
        return self._adapter.backend == self._backend


class ROCmDeviceCollector(CudaDeviceCollector):
    _backend = "rocm"


class MPSDeviceCollector(_BuiltInCollector):
    def __init__(self, device: Any = None) -> None:
        if str(device).partition(":")[0] not in ("None", "mps"):
            raise ValueError(f"{device} is not an MPS device")
        super().__init__(MPSAdapter())


class _CollectorAdapter(Adapter):
    """A collector of the user's own, as a tracker's source."""

    def __init__(self, collector: DeviceMemoryCollector) -> None:
        if not collector.is_available():
            raise RuntimeError(f"the collector {collector.name()} is not available")
        self._collector = collector
        stated = collector.capabilities()
        self.backend = stated.get("backend") or collector.name()
        self.collector = stated.get("telemetry_collector") or f"stormlog.{self.backend}_tracker"
        self.sampling_source = stated.get("sampling_source") or self.backend
        self.device = getattr(collector, "device", None)
        self.device_id = 0
        with suppress(Exception):  # only a sample tells the device
            self.read()

    def read(self) -> Reading:
        result = self._collector.sample_with_diagnostics()
        sample = result.sample
        if sample is None:
            raise RuntimeError(result.core_error or "the collector gave no sample")
        self.device_id = sample.device_id
        error = "; ".join(f"{name}: {text}" for name, text in result.errors.items())
        return Reading(
            sample.allocated_bytes,
            sample.reserved_bytes,
            sample.active_bytes,
            sample.inactive_bytes,
            sample.used_bytes,
            sample.free_bytes,
            sample.total_bytes,
            error=(error or "some counters are unavailable") if result.partial_fields else None,
            missing=result.partial_fields,
        )


def build_device_memory_collector(device: Any = None) -> DeviceMemoryCollector:
    """For a PyTorch device. None is the current GPU, or the CPU where there is none."""
    adapter = adapter_for(device)
    kinds = {"cuda": CudaDeviceCollector, "rocm": ROCmDeviceCollector, "mps": MPSDeviceCollector}
    kind = kinds.get(adapter.backend)
    return kind(adapter.device) if kind else _BuiltInCollector(adapter)


def validate_device_memory_sample(
    sample: DeviceMemorySample,
    capabilities: Mapping[str, Any],
    *,
    partial_fields: Iterable[str] = (),
) -> None:
    """Raises `ValueError` unless the sample has just the counters that its collector claims."""
    excused, total = set(partial_fields), sample.total_bytes
    for level in ("allocated", "reserved", "active", "inactive", "used", "free", "total"):
        name = f"device_{level}" if level in ("used", "free", "total") else f"allocator_{level}"
        size, claimed = getattr(sample, f"{level}_bytes"), capabilities.get(f"supports_{name}")
        if size is None:
            fault = claimed and f"{name}_bytes" not in excused and "is missing"
        elif not claimed:
            fault = "is given, but not supported"
        elif level in ("used", "free") and total is not None and size > total:
            fault = "exceeds the total"
        else:
            fault = size < 0 and "is negative"
        if fault:
            raise ValueError(f"{name}_bytes {fault}")


def detect_torch_runtime_backend() -> str:
    """`cuda`, `rocm`, `mps` or `cpu`."""
    return detect_backend()
