"""Helpers over JAXMemoryProfiler, by default over a global one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any, overload

from floodmark._profiling import F, decorator, name_of
from floodmark.jax.profiler import (
    JAXMemoryProfiler,
    ProfileResult,
    clear_global_profiler,
    clear_profiles,
    get_global_profiler,
    get_profile_summaries,
    set_global_profiler,
)

__all__ = [
    "JAXProfiler",
    "ProfiledFunction",
    "clear_global_profiler",
    "clear_profiles",
    "get_global_profiler",
    "get_profile_summaries",
    "profile_context",
    "profile_function",
    "set_global_profiler",
]


@overload
def profile_function(
    func: F, *, name: str | None = None, profiler: JAXMemoryProfiler | None = None
) -> F: ...
@overload
def profile_function(
    *, name: str | None = None, profiler: JAXMemoryProfiler | None = None
) -> Callable[[F], F]: ...
def profile_function(
    func: Any = None, *, name: str | None = None, profiler: JAXMemoryProfiler | None = None
) -> Any:
    return decorator(func, name, lambda label: profile_context(label, profiler))


@contextmanager
def profile_context(
    name: str = "context", profiler: JAXMemoryProfiler | None = None
) -> Iterator[JAXMemoryProfiler]:
    profiler = profiler or get_global_profiler()
    with profiler.profile_context(name):
        yield profiler


class ProfiledFunction:
    """A function whose every call is profiled."""

    def __init__(
        self,
        func: Callable[..., Any],
        profiler: JAXMemoryProfiler | None = None,
        name: str | None = None,
    ) -> None:
        update_wrapper(self, func, updated=())
        self.func = func
        self.profiler = profiler or get_global_profiler()
        self.name = name or name_of(func)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self.profiler.profile_context(self.name):
            return self.func(*args, **kwargs)


class JAXProfiler:
    """Runs a function over data, and profiles each step."""

    def __init__(self, device_index: int | str = 0) -> None:
        self.profiler = JAXMemoryProfiler(device_index)

    def profile_training(
        self,
        train_step_fn: Callable[[Any], object],
        dataset: Iterable[Any],
        epochs: int = 1,
        steps_per_epoch: int | None = None,
    ) -> None:
        self.profiler._train(train_step_fn, dataset, epochs, steps_per_epoch)

    def profile_inference(
        self, inference_fn: Callable[[Any], object], data: Any, batch_size: int = 32
    ) -> None:
        """`data` is an array, which is cut into batches, or yields them."""
        self.profiler._infer(inference_fn, data, batch_size)

    def get_results(self) -> ProfileResult:
        return self.profiler.get_results()

    def reset(self) -> None:
        self.profiler.reset()
