"""Telling a library that lacks a dtype for one function from a call that fails for another reason.

Libraries say the first with a plain RuntimeError or TypeError, as they say much else, and no list
of theirs names such gaps. So an experiment on a few ones decides: the dtype is the cause if the
call fails on those too, and works as soon as they have another dtype.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch.errors import MissingLoopError
from tdispatch.library.trees import map_leaves

_SIDE = 3  # sizes are cut to this, which leaves equal ones equal and 1 as it is
_COMMON = np.dtype("float32"), np.dtype("int32")


def blame_dtype(
    backend: Any, error: Exception, fn: Callable[..., Any], arguments: tuple[Any, ...]
) -> None:
    """Raise MissingLoopError if an array's dtype is why `fn(*arguments)` raised `error`."""
    if type(error) not in (RuntimeError, TypeError):  # a subclass has a meaning of its own
        return
    dtypes: dict[np.dtype[Any], None] = {}

    def error_on_ones(changed: dict[np.dtype[Any], np.dtype[Any]]) -> type[Exception] | None:
        def ones(value: Any) -> Any:
            if not isinstance(value, backend.array_type):
                return value
            dtypes[dtype := backend.numpy_dtype(value.dtype)] = None
            shape = tuple(min(size, _SIDE) for size in value.shape)
            return backend.namespace.ones(shape, dtype=backend.own_dtype(changed.get(dtype, dtype)))

        try:
            with warnings.catch_warnings(action="ignore"):
                fn(*map_leaves(ones, arguments))
        except Exception as other:
            return type(other)
        return None

    if error_on_ones({}) is not type(error):
        return
    for dtype in list(dtypes):
        if any(error_on_ones({dtype: other}) is None for other in _COMMON if other != dtype):
            raise MissingLoopError(
                f"the library of the backend {backend.name} can't do this in {dtype}"
            ) from error
