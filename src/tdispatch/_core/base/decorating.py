"""Scopes that decorate functions too, as `no_grad` does."""

import inspect
import types
from collections.abc import AsyncGenerator, Callable, Generator
from functools import wraps
from typing import Any, Self, TypeVar, cast, overload

from tdispatch._core.base.context import Resumable, Scope

Fn = TypeVar("Fn", bound=Callable[..., Any])


class _Decorating(Scope):
    def __call__(self, fn: Fn) -> Fn:
        """The scope holds while `fn` runs, and not while a generator or coroutine is suspended."""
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

        wrapper: Callable[..., Any] = coroutine if inspect.iscoroutinefunction(fn) else function
        if inspect.isgeneratorfunction(fn):
            wrapper = generator
        elif inspect.isasyncgenfunction(fn):
            wrapper = async_generator
        return cast(Fn, wraps(fn)(wrapper))


class DecoratingScope(_Decorating):
    """It decorates without its () too. A type checker goes by `__new__` only in a later class."""

    @overload
    def __new__(cls) -> Self: ...
    @overload
    def __new__(cls, fn: Fn) -> Fn: ...  # type: ignore[misc]
    def __new__(cls, fn: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if fn is None else cls()(fn)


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
