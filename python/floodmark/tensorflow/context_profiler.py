"""Helpers over TFMemoryProfiler, by default over a global one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, overload

from floodmark._profiling import F, GlobalProfiler, decorator
from floodmark.tensorflow.profiler import ProfileResult, TFMemoryProfiler

_global = GlobalProfiler(TFMemoryProfiler)


def get_global_profiler() -> TFMemoryProfiler:
    return _global.get()


def set_global_profiler(profiler: TFMemoryProfiler | None) -> None:
    _global.set(profiler)


@overload
def profile_function(
    func: F, *, profiler: TFMemoryProfiler | None = None, name: str | None = None
) -> F: ...
@overload
def profile_function(
    *, profiler: TFMemoryProfiler | None = None, name: str | None = None
) -> Callable[[F], F]: ...
def profile_function(
    func: Any = None, *, profiler: TFMemoryProfiler | None = None, name: str | None = None
) -> Any:
    return decorator(func, name, lambda label: profile_context(label, profiler))


@contextmanager
def profile_context(
    name: str = "context", profiler: TFMemoryProfiler | None = None
) -> Iterator[None]:
    with (profiler or get_global_profiler()).profile_context(name):
        yield


class TensorFlowProfiler:
    """Runs a model over data, and profiles each step."""

    def __init__(self, device: str | None = None) -> None:
        self.profiler = TFMemoryProfiler(device)

    def profile_training(
        self,
        model: Any,
        dataset: Iterable[Any],
        epochs: int = 1,
        steps_per_epoch: int | None = None,
    ) -> None:
        """Trains a compiled Keras model, or calls a function with each batch."""

        def train(batch: Any) -> Any:
            return model.train_on_batch(*(batch if isinstance(batch, (tuple, list)) else [batch]))

        step = train if hasattr(model, "train_on_batch") else model
        self.profiler._train(step, dataset, epochs, steps_per_epoch)

    def profile_inference(self, model: Any, data: Any, batch_size: int = 32) -> None:
        """`data` is an array or a dataset of examples, which are batched, or a list of batches."""
        keras = hasattr(model, "predict_on_batch")

        def predict(batch: Any) -> Any:
            if not keras:
                return model(batch)
            return model(batch[0] if isinstance(batch, tuple) else batch, training=False)

        if hasattr(data, "batch") and batch_size >= 1:
            data = data.batch(batch_size)
        self.profiler._infer(predict, data, batch_size)

    def get_results(self) -> ProfileResult:
        return self.profiler.get_results()

    def reset(self) -> None:
        self.profiler.reset()
