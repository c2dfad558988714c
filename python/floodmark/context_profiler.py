"""Decorators and context managers over GPUMemoryProfiler, by default over a global one."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, overload

from floodmark._adapters.torch import CUDAAdapter
from floodmark._profiling import F, decorator
from floodmark.profiler import GPUMemoryProfiler, ProfileResult

if TYPE_CHECKING:
    from floodmark._profiled_module import ProfiledModule

__all__ = [
    "MemoryProfiler",
    "ProfiledModule",
    "clear_results",
    "get_global_profiler",
    "get_profile_results",
    "get_summary",
    "profile_context",
    "profile_function",
    "profile_model_training",
    "set_global_profiler",
    "start_monitoring",
    "stop_monitoring",
]

_lock = threading.RLock()
# The global profiler, then one for each other device that has been asked for.
_profilers: list[GPUMemoryProfiler] = []


def __getattr__(name: str) -> Any:
    """Defining an nn.Module needs PyTorch, which importing this module must not."""
    if name != "ProfiledModule":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from floodmark._profiled_module import ProfiledModule

    return ProfiledModule


def get_global_profiler(device: Any = None) -> GPUMemoryProfiler:
    """The global profiler, made on first use. Another device than its own gets another."""
    wanted = None if device is None else CUDAAdapter(device).device
    with _lock:
        for profiler in _profilers:
            if wanted is None or profiler.device == wanted:
                return profiler
        _profilers.append(GPUMemoryProfiler(wanted))
        return _profilers[-1]


def set_global_profiler(profiler: GPUMemoryProfiler | None) -> None:
    with _lock:
        _profilers[:] = [] if profiler is None else [profiler]


@overload
def profile_function(
    func: F,
    *,
    name: str | None = None,
    device: Any = None,
    profiler: GPUMemoryProfiler | None = None,
) -> F: ...
@overload
def profile_function(
    *, name: str | None = None, device: Any = None, profiler: GPUMemoryProfiler | None = None
) -> Callable[[F], F]: ...
def profile_function(
    func: Any = None,
    *,
    name: str | None = None,
    device: Any = None,
    profiler: GPUMemoryProfiler | None = None,
) -> Any:
    """Profiles every call of the function, which still returns its own value."""

    def enter(label: str) -> AbstractContextManager[object]:
        return (profiler or get_global_profiler(device))._profile(label, whole=True)

    return decorator(func, name, enter)


@contextmanager
def profile_context(
    name: str = "context", device: Any = None, profiler: GPUMemoryProfiler | None = None
) -> Iterator[GPUMemoryProfiler]:
    profiler = profiler or get_global_profiler(device)
    with profiler.profile_context(name):
        yield profiler


def start_monitoring(interval: float = 0.1, device: Any = None) -> None:
    get_global_profiler(device).start_monitoring(interval)


def stop_monitoring() -> None:
    for profiler in list(_profilers):
        profiler.stop_monitoring()


def get_summary() -> dict[str, Any]:
    return _profilers[0].get_summary() if _profilers else {"message": "No global profiler instance"}


def clear_results() -> None:
    for profiler in list(_profilers):
        profiler.clear_results()


def get_profile_results(limit: int | None = None) -> list[ProfileResult]:
    """Oldest first, from every device. `limit` keeps the last ones."""
    results = [result for profiler in list(_profilers) for result in profiler.results]
    if len(_profilers) > 1:
        results.sort(key=lambda result: result.memory_peak.timestamp)
    return results[-limit:] if limit else results


class MemoryProfiler:
    """A GPUMemoryProfiler of its own, under shorter names."""

    def __init__(self, device: Any = None) -> None:
        self.profiler = GPUMemoryProfiler(device)

    def start_monitoring(self, interval: float = 0.1) -> None:
        self.profiler.start_monitoring(interval)

    def stop_monitoring(self) -> None:
        self.profiler.stop_monitoring()

    def profile(self, /, *args: Any, **kwargs: Any) -> ProfileResult:
        """As GPUMemoryProfiler.profile_function."""
        return self.profiler.profile_function(*args, **kwargs)

    def context(self, name: str = "context") -> AbstractContextManager[None]:
        return self.profiler.profile_context(name)

    def wrap_module(self, module: Any, name: str | None = None) -> ProfiledModule:
        from floodmark._profiled_module import ProfiledModule

        return ProfiledModule(module, name, profiler=self.profiler)

    def get_summary(self) -> dict[str, Any]:
        return self.profiler.get_summary()

    def clear(self) -> None:
        self.profiler.clear_results()

    def save_results(self, filename: str | os.PathLike[str]) -> None:
        content = {
            "summary": self.get_summary(),
            "results": [result.to_dict() for result in list(self.profiler.results)],
            "snapshots": [snapshot.to_dict() for snapshot in list(self.profiler.snapshots)],
        }
        text = json.dumps(content, indent=2, default=str)
        with open(filename, "w", encoding="utf-8") as file:
            file.write(text)

    def load_results(self, filename: str | os.PathLike[str]) -> Any:
        """What `save_results` wrote, as dicts and lists."""
        with open(filename, encoding="utf-8") as file:
            return json.load(file)

    def __enter__(self) -> MemoryProfiler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_monitoring()


def _forward(model: Any, batch: Any, device: Any) -> Any:
    def place(value: Any) -> Any:
        return value.to(device) if hasattr(value, "to") else value

    if isinstance(batch, Mapping):
        return model(**{key: place(value) for key, value in batch.items()})
    return model(place(batch[0] if isinstance(batch, (tuple, list)) else batch))


def profile_model_training(
    model: Any, train_loader: Iterable[Any], epochs: int = 1, device: Any = None
) -> dict[str, Any]:
    """Profiles the model's forward pass, with its autograd graph, on every batch.

    There is no loss or optimiser to run, so gradients and optimiser state are not measured. A batch
    is the input, a sequence that starts with it, or keyword arguments. The model's buffers, such as
    batch statistics, are put back afterwards.
    """
    profiler = get_global_profiler(device)
    home = next((parameter.device for parameter in model.parameters()), profiler.device)
    with profiler.profile_context("training_setup"):
        saved = {name: data.detach().to("cpu", copy=True) for name, data in model.named_buffers()}
    batches: list[ProfileResult] = []
    summaries = []
    try:
        for epoch in range(epochs):
            results = []
            with profiler.profile_context(f"epoch_{epoch}"):
                for number, batch in enumerate(train_loader):
                    with profiler._profile(f"batch_{epoch}_{number}") as recorded:
                        _forward(model, batch, home)
                    results += recorded
            batches += results
            seconds = sum(result.execution_time for result in results)
            summaries.append(
                {
                    "epoch": epoch,
                    "batches_profiled": len(results),
                    "total_memory_allocated": sum(result.memory_allocated for result in results),
                    "average_batch_time": seconds / len(results) if results else 0.0,
                }
            )
    finally:
        for name, buffer in model.named_buffers():
            if name in saved and saved[name].shape == buffer.shape:
                buffer.data.copy_(saved[name])
    return {
        "total_epochs": epochs,
        "batch_results": [result.to_dict() for result in batches],
        "epoch_summaries": summaries,
        "overall_summary": profiler.get_summary(),
    }
