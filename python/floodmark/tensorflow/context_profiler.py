"""Helpers over TFMemoryProfiler, by default over a global one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, overload

from floodmark._profiling import F, decorator
from floodmark._series_profiler import GlobalProfiler
from floodmark.tensorflow.profiler import ProfileResult, TFMemoryProfiler

__all__ = [
    "ProfiledLayer",
    "TensorFlowProfiler",
    "clear_global_profiler",
    "clear_profiles",
    "get_global_profiler",
    "get_profile_summaries",
    "profile_context",
    "profile_function",
    "profile_keras_training",
    "profile_model",
    "set_global_profiler",
]

_global = GlobalProfiler(TFMemoryProfiler)
get_global_profiler = _global.get
set_global_profiler = _global.set
clear_profiles = _global.reset
clear_global_profiler = _global.drop
get_profile_summaries = _global.summaries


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
    return decorator(func, name, lambda label: (profiler or get_global_profiler())._call(label))


@contextmanager
def profile_context(
    name: str = "context", profiler: TFMemoryProfiler | None = None
) -> Iterator[None]:
    with (profiler or get_global_profiler()).profile_context(name):
        yield


class ProfiledLayer:
    """Stands for a Keras layer, whose every call is recorded as `layer_NAME`."""

    def __init__(
        self, layer: Any, profiler: TFMemoryProfiler | None = None, name: str | None = None
    ) -> None:
        self.layer = layer
        self.profiler = profiler or get_global_profiler()
        self.name = name or getattr(layer, "name", type(layer).__name__)
        # On the layer itself, because its model goes on calling that. Keras reads the signature.
        bare = getattr(layer.call, "_unprofiled", layer.call)
        layer.call = decorator(bare, f"layer_{self.name}", self.profiler._profile)
        layer.call._unprofiled = bare

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.layer(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "layer":  # while it is being copied
            raise AttributeError(name)
        return getattr(self.layer, name)


def profile_model(model: Any, profiler: TFMemoryProfiler | None = None) -> Any:
    """Profiles each layer from now on, as `layer_NAME_INDEX`. Returns the same model."""
    for index, layer in enumerate(model.layers):
        ProfiledLayer(layer, profiler, f"{layer.name}_{index}")
    return model


def profile_keras_training(
    model: Any,
    x_train: Any,
    y_train: Any,
    epochs: int = 1,
    batch_size: int = 32,
    validation_data: Any = None,
    profiler: TFMemoryProfiler | None = None,
) -> None:
    """Trains a compiled model on arrays, in order, and profiles each epoch and step."""
    if batch_size < 1:
        raise ValueError("batch_size must be at least 1")
    block = (profiler or get_global_profiler()).profile_context
    with block("keras_training"):
        for epoch in range(epochs):
            with block(f"epoch_{epoch}"):
                with block("training_batches"):
                    for start in range(0, len(x_train), batch_size):
                        batch = slice(start, start + batch_size)
                        with block("train_step"):
                            model.train_on_batch(x_train[batch], y_train[batch])
                if validation_data is not None:
                    with block("validation"):
                        model.evaluate(*validation_data, batch_size=batch_size, verbose=0)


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
