"""Means and spreads."""

import math
from typing import Any

from tdispatch._core.autograd.accurate_sums import wide, wide_if_half, widened
from tdispatch._core.autograd.common_formulas import mean_for_x, unreduce
from tdispatch._core.cpu import statistics as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import along_axes
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._overflow import direction
from tdispatch.operators._rules import Shape, count_along

__all__ = ["mean", "std", "var"]

Array = Any

_SPREAD = (
    "(Tensor x, int[1]? axis=None, ScalarType? dtype=None,"
    " *, float correction=0.0, float ddof=0.0, bool keepdims=False) -> Tensor"
)


def _floating(xp: Any, x: Array) -> Array:
    """In a dtype that holds its sums."""
    dtype = xp.numpy_dtype(x.dtype)
    if dtype.kind in "biu":
        return xp.cast(x, xp.float64)
    return xp.cast(x, xp.float32) if dtype == "float16" else x


def _mean(xp: Any, x: Array, axis: Shape | None, dtype: Any, *, keepdims: bool) -> Array:
    x = _floating(xp, x if dtype is None else xp.cast(x, dtype))
    return xp.mean(x, axis=axis, keepdims=keepdims)


mean = compiled(
    "mean(Tensor x, int[1]? axis=None, ScalarType? dtype=None, *, bool keepdims=False) -> Tensor",
    "The average over some axes, or all. That of integers and bools is a float64.",
    cpu=kernels.mean,
    portable=_mean,
    derivative={"x": mean_for_x},
    batching=along_axes,
)


def _var(
    xp: Any,
    x: Array,
    axis: Shape | None,
    dtype: Any,
    *,
    correction: float,
    ddof: float,
    keepdims: bool,
) -> Array:
    """Not the library's `var`: those differ on complex numbers and on too few elements."""
    x = _floating(xp, x if dtype is None else xp.cast(x, dtype))
    deviations = x - xp.mean(x, axis=axis, keepdims=True)
    if xp.numpy_dtype(x.dtype).kind == "c":
        deviations = xp.abs(deviations)
    total = xp.sum(deviations * deviations, axis=axis, keepdims=keepdims)
    return total / max(count_along(x.shape, axis) - correction - ddof, 0.0)


def _deviations(x: Tensor, dtype: Any, axis: Shape | None) -> Any:
    x = widened(x, count_along(x.shape, axis))
    deviations = x - mean(x, axis, dtype, keepdims=True)
    # The first mean was rounded, which would leave equal elements all with one small deviation.
    return deviations - mean(deviations, axis, keepdims=True)


def _freedom(x: Tensor, axis: Shape | None, correction: float) -> float:
    freedom = count_along(x.shape, axis) - correction
    return freedom if freedom > 0 else math.nan


def _var_derivative(
    grad: Tensor, x: Tensor, axis: Shape | None, dtype: Any, correction: float, ddof: float
) -> Any:
    if not x.size:
        return core.zeros_like(x)
    slope = _deviations(x, dtype, axis) * (2 / _freedom(x, axis, correction + ddof))
    return unreduce(core.real(grad), x.shape, axis) * slope


def _std_derivative(
    grad: Tensor, x: Tensor, axis: Shape | None, dtype: Any, correction: float, ddof: float
) -> Any:
    """`std` is the length of the deviations, over the root of the degrees of freedom."""
    if not x.size:
        return core.zeros_like(x)
    scale = wide_if_half(core.real(grad)) / math.sqrt(_freedom(x, axis, correction + ddof))
    return unreduce(scale, x.shape, axis) * direction(_deviations(wide(x), dtype, axis), axis)


var = compiled(
    f"var{_SPREAD}",
    "The variance: squared deviations over the count less `correction`, which NumPy calls `ddof`.",
    cpu=kernels.Spread(root=False),
    portable=_var,
    derivative={"x": _var_derivative},
    batching=along_axes,
)
std = compiled(
    f"std{_SPREAD}",
    "The square root of `var`. Its gradient at 0 is 0.",
    cpu=kernels.Spread(root=True),
    portable=lambda xp, *args, **options: xp.sqrt(_var(xp, *args, **options)),
    derivative={"x": _std_derivative},
    batching=along_axes,
)
