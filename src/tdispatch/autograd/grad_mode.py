"""`no_grad` and `enable_grad`, as blocks and as decorators."""

import inspect
import types
from collections.abc import AsyncGenerator, Callable, Generator
from functools import wraps
from typing import Any

from tdispatch._core.context import GradMode, Resumable


class _GradMode(GradMode):
    def __new__(cls, fn: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if fn is None else cls()(fn)  # `@no_grad` without its ()

    def __call__(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """The mode holds while `fn` runs, and not while a generator or coroutine is suspended."""
        if not callable(fn) or isinstance(fn, type):
            raise TypeError(f"{type(self).__name__} decorates a function, got {fn!r}")

        def function(*args: Any, **kwargs: Any) -> Any:
            with self:
                return fn(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from _driven(Resumable(self), fn(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await _driven(Resumable(self), fn(*args, **kwargs))

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            scope, inner = Resumable(self), fn(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await _driven(scope, step)
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except BaseException as error:
                    step = inner.athrow(error)

        if inspect.isgeneratorfunction(fn):
            return wraps(fn)(generator)
        if inspect.isasyncgenfunction(fn):
            return wraps(fn)(async_generator)
        return wraps(fn)(coroutine if inspect.iscoroutinefunction(fn) else function)


@types.coroutine
def _driven(scope: Resumable, inner: Any) -> Generator[Any, Any, Any]:
    """`yield from inner`, with each of its steps inside `scope`."""
    resume, value = inner.send, None
    while True:
        try:
            with scope:
                yielded = resume(value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = inner.send, (yield yielded)
        except BaseException as error:
            resume, value = inner.throw, error


class no_grad(_GradMode):
    """Within this block, or the function that it decorates, calls are not recorded."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_GradMode):
    """Within this block, or the function that it decorates, calls are recorded again."""

    def __init__(self) -> None:
        super().__init__(True)
