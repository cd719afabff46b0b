"""The table of functions, and how NumPy's arguments become theirs.

A parameter's annotation says what it gets:

- `Tensor`, `Tensor | None` and `list[Tensor]`: tensors, whatever arrays, lists or numbers came.
- `Weak`: the same, but a Python number stays one, and so promotes weakly.
- `Target`: a tensor that is written. The call is not ours if an ndarray came.
- `Out`: always None. The result is written to the tensor that came.
- `Dtype`: a dtype that a tensor can have, or None.

Until it has written anything, a function may return NotImplemented or raise `NotOurs`. Then NumPy
gets the call.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from tdispatch._core.base.dtypes import NAMES
from tdispatch._core.base.keys import as_device
from tdispatch._core.base.observers import StandIn
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.refusals import is_refusal
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import as_borrowed
from tdispatch.backends.discovery import find_backend
from tdispatch.operators._declare import core
from tdispatch.operators._numpy_counterparts import operand

Function = TypeVar("Function", bound=Callable[..., Any])
Weak = Annotated[Any, "weak"]
Target = Annotated[Tensor, "target"]
Out = Annotated[None, "out"]
Dtype = Annotated[Any, "dtype"]
Axes = int | tuple[int, ...] | None

FUNCTIONS: dict[str, "Written"] = {}  # by their names under `numpy`

_PLAIN = (list, tuple, range, int, float, complex, np.generic, StandIn)
DTYPES = frozenset(map(np.dtype, NAMES))
_CPU = as_device("cpu")


class NotOurs(TypeError):
    """No tensor can stand for this argument, as for strings, dates or a masked array."""


def tensor(value: Any, like: Tensor | None = None) -> Tensor:
    """Lists and numbers go to the device of `like`. Backward is safe from writes to an array."""
    if type(value) is Tensor:
        return value
    is_plain = isinstance(value, _PLAIN)
    backend = None if is_plain else find_backend(value)
    if not (is_plain or type(value) is np.ndarray or (backend and not backend.explicit)):
        raise NotOurs(f"a {type(value).__name__} can't be a tensor")
    try:
        made: Tensor = core.asarray(operand(value, like))
    except (TypeError, ValueError) as error:
        if not is_refusal(error):
            raise
        raise NotOurs(str(error)) from None
    if not is_plain:
        return as_borrowed(made)
    return made if like is None or made.ndim else made.to_device(like.device)


def weak(value: Any, like: Tensor | None = None) -> Any:
    is_weak = isinstance(value, int | float | complex) and not isinstance(value, np.generic)
    return value if is_weak or value is None else tensor(value, like)


def _optional(value: Any, like: Tensor | None) -> Tensor | None:
    return None if value is None else tensor(value, like)


def _each(values: Any, like: Tensor | None) -> list[Tensor]:
    items = values if isinstance(values, list | tuple) else tensor(values, like)
    return [tensor(item, like) for item in items]


def _target(value: Any, _like: Tensor | None) -> Tensor:
    if type(value) is not Tensor:
        raise NotOurs
    return value


def _out(value: Any, like: Tensor | None) -> Tensor | None:
    return None if value is None else _target(value, like)


def _dtype(value: Any, _like: Tensor | None) -> Any:
    if value is not None and np.dtype(value) not in DTYPES:
        raise NotOurs
    return None if value is None else np.dtype(value)


_CONVERTERS: dict[Any, Callable[[Any, Tensor | None], Any]] = {
    Tensor: tensor,
    Tensor | None: _optional,
    list[Tensor]: _each,
    Weak: weak,
    Target: _target,
    Out: _out,
    Dtype: _dtype,
}


class Written:
    """One of the functions, as it is called with NumPy's arguments."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        code, hints = fn.__code__, fn.__annotations__
        count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
        self.fn = fn
        self._by_name = {key: _CONVERTERS.get(hints[key]) for key in code.co_varnames[:named]}
        self._by_position = list(self._by_name.values())[:count]
        has_rest = code.co_flags & inspect.CO_VARARGS
        self._rest = [_CONVERTERS.get(hints[code.co_varnames[named]])] if has_rest else []
        self._takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NotImplemented if only NumPy can take these arguments."""
        converters = self._by_position
        if len(args) > len(converters):
            converters = converters + self._rest * (len(args) - len(converters))
        is_known = not kwargs or self._takes_any or kwargs.keys() <= self._by_name.keys()
        if len(args) > len(converters) or not is_known:
            return NotImplemented
        values, like, out = [*args, *kwargs.values()], None, None
        for x in tensors_in(values):
            if x.device is not _CPU:
                like = x
        if kwargs:
            converters = [*converters[: len(args)], *map(self._by_name.get, kwargs)]
        try:
            for i, convert in zip(range(len(values)), converters, strict=False):
                if convert is _out:
                    out, values[i] = _out(values[i], like), None
                elif convert is not None:
                    values[i] = convert(values[i], like)
            if kwargs:
                kwargs = dict(zip(kwargs, values[len(args) :], strict=True))
            result = self.fn(*values[: len(args)], **kwargs)
        except NotOurs:
            return NotImplemented
        return result if out is None or result is NotImplemented else returned(result, out)


def returned(result: Tensor, out: Tensor | None) -> Any:
    """For an `out` of another dtype NumPy may compute otherwise, so that call is its own."""
    if out is None:
        return result
    if (out.shape, out.dtype) != (result.shape, result.dtype):
        return NotImplemented
    out[...] = result
    return out


def implements(*names: str) -> Callable[[Function], Function]:
    """Put a function in the table, under its own name if none is given."""

    def register(fn: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names or (fn.__name__,), Written(fn)))
        return fn

    return register
