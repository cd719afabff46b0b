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

from tdispatch._core.autograd.python_nodes import tensors_in
from tdispatch._core.base.dtypes import NAMES
from tdispatch._core.base.observers import StandIn
from tdispatch._core.calls.refusals import is_refusal
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import as_borrowed
from tdispatch.backends.discovery import find_backend
from tdispatch.operators._declare import core
from tdispatch.operators._rules import operand

Function = TypeVar("Function", bound=Callable[..., Any])
Weak = Annotated[Any, "weak"]
Target = Annotated[Tensor, "target"]
Out = Annotated[None, "out"]
Dtype = Annotated[Any, "dtype"]
Axes = int | tuple[int, ...] | None

FUNCTIONS: dict[str, "Written"] = {}  # by their names under `numpy`

_PLAIN = (list, tuple, range, int, float, complex, np.generic, StandIn)
_DTYPES = frozenset(map(np.dtype, NAMES))


class NotOurs(TypeError):
    """No tensor can stand for this argument, as for strings, dates or a masked array."""


def tensor(value: Any, like: Tensor | None = None) -> Tensor:
    """Lists and numbers go to the device of `like`. Backward is safe from writes to an array."""
    if type(value) is Tensor:
        return value
    is_plain = isinstance(value, _PLAIN)
    if not (is_plain or type(value) is np.ndarray or find_backend(value)):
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


def _dtype(value: Any, _like: Tensor | None) -> Any:
    if value is not None and np.dtype(value) not in _DTYPES:
        raise NotOurs
    return None if value is None else np.dtype(value)


_CONVERTERS: dict[Any, Callable[[Any, Tensor | None], Any]] = {
    Tensor: tensor,
    Tensor | None: _optional,
    list[Tensor]: _each,
    Weak: weak,
    Target: _target,
    Dtype: _dtype,
}


class Written:
    """One of the functions, as it is called with NumPy's arguments."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        code, hints = fn.__code__, fn.__annotations__
        self._positional = code.co_varnames[: code.co_argcount]
        self._names = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
        has_rest = code.co_flags & inspect.CO_VARARGS
        self._rest = code.co_varnames[len(self._names)] if has_rest else None
        self._takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        self._converters = {
            key: _CONVERTERS[hints[key]] for key in hints if hints[key] in _CONVERTERS
        }
        self._converters.pop("return", None)
        self._has_out = hints.get("out") == Out

    def attempt(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """NotImplemented if only NumPy can take these arguments."""
        names = self._positional + (self._rest,) * (len(args) - len(self._positional))
        if names[-1:] == (None,) or not (self._takes_any or self._names.issuperset(kwargs)):
            return NotImplemented
        tensors = tensors_in([args, *kwargs.values()])
        like = next((x for x in tensors if x.device != "cpu"), None)
        out = None

        def converted(name: Any, value: Any) -> Any:
            nonlocal out
            if name == "out" and self._has_out and value is not None:
                out = _target(value, like)
                return None
            convert = self._converters.get(name)
            return value if convert is None else convert(value, like)

        try:
            args = tuple(map(converted, names, args))
            kwargs = {name: converted(name, value) for name, value in kwargs.items()}
            result = self.fn(*args, **kwargs)
        except NotOurs:
            return NotImplemented
        return result if result is NotImplemented else returned(result, out)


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
