"""What `@floodmark.phase(name)` makes of a function in a job that is being recorded."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from floodmark._native import phase


def in_phase(
    name: str, function: Callable[..., Any], enter: Callable[[str], Any] = phase
) -> Callable[..., Any]:
    """Keeps the function's kind: a coroutine or generator is in the phase until it finishes.

    The profilers pass a context manager of their own as `enter`.
    """

    def call(*arguments: Any, **keywords: Any) -> Any:
        with enter(name):
            return function(*arguments, **keywords)

    def generate(*arguments: Any, **keywords: Any) -> Any:
        with enter(name):
            return (yield from function(*arguments, **keywords))

    async def wait(*arguments: Any, **keywords: Any) -> Any:
        with enter(name):
            return await function(*arguments, **keywords)

    async def stream(*arguments: Any, **keywords: Any) -> Any:
        with enter(name):
            inner = function(*arguments, **keywords)
            step = inner.asend(None)
            while True:
                try:
                    # Popped at the yield, so that this frame does not keep the item alive.
                    item = [await step]
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item.pop()))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    if isinstance(function, staticmethod):
        return staticmethod(in_phase(name, function.__func__, enter))
    if isinstance(function, type):  # a wrapper would no longer be a class
        return function
    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(wait)
    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(stream)
    return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)
