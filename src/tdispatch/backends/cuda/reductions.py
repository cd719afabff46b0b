"""Reductions by CuPy's methods, which cast each element as they read it, and so need no copy."""

from collections.abc import Callable
from typing import Any

import cupy

from tdispatch.backends.cuda.memory import set_at

Array = Any


def _with_dtype(name: str) -> Callable[..., Array]:
    """Integers add up in 64 bits, and the adapter rounds the result to the dtype asked for."""
    method = getattr(cupy.ndarray, name)

    def reduce(x: Array, axis: Any, dtype: Any, *, keepdims: bool) -> Array:
        if dtype is not None and dtype != x.dtype:
            x = set_at(cupy.empty(x.shape, dtype), ..., x)
        # CUB would add float16 up as that.
        return method(x, axis, "float32" if x.dtype.char == "e" else None, None, keepdims)

    reduce.__name__ = f"cupy.{name}"
    return reduce


def _plain(name: str) -> Callable[..., Array]:
    method = getattr(cupy.ndarray, name)

    def reduce(x: Array, axis: Any, *, keepdims: bool) -> Array:
        return method(x, axis, None, keepdims)

    reduce.__name__ = f"cupy.{name}"
    return reduce


_is_peak = cupy.ElementwiseKernel(
    "T x, T peak", "bool found", "found = x == peak || x != x", "td_is_peak"
)


def _first(name: str) -> Callable[..., Array]:
    """Of several NaNs, CuPy's `argmax` may find any."""

    def reduce(x: Array, axis: int | None, *, keepdims: bool) -> Array:
        if x.dtype.kind not in "fc":
            return getattr(x, f"arg{name}")(axis, keepdims=keepdims)
        return _is_peak(x, getattr(x, name)(axis, keepdims=True)).argmax(axis, keepdims=keepdims)

    reduce.__name__ = f"cupy.arg{name}"
    return reduce


FUNCTIONS = {
    **{f"core::arg{name}": _first(name) for name in ("max", "min")},
    **{f"core::{name}": _with_dtype(name) for name in ("sum", "prod", "mean")},
    **{f"core::{name}": _plain(name) for name in ("max", "min", "all", "any")},
}
