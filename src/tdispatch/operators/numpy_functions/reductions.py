"""Reductions that leave elements out: those that `where` excludes, and NaNs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide_if_half
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core
from tdispatch.operators._rules import inexact
from tdispatch.operators.numpy_functions._table import Axes, Dtype, Out, Weak, implements
from tdispatch.operators.numpy_functions._tools import (
    cast,
    check_where,
    flat,
    reduced_axis,
    refuse,
    with_ndim,
)


def _mask(a: Tensor, where: Any, skips_nan: bool) -> Any:
    """Which elements count, or None for all."""
    check_where(where)
    mask = None
    if where is not True:
        mask = core.broadcast_to(core.asarray(where, np.bool, a.device), a.shape)
    if skips_nan and a.dtype.kind in "fc":
        mask = a == a if mask is None else mask & (a == a)
    return mask


def _filled(a: Tensor, mask: Any, value: Any) -> Any:
    return a if mask is None else core.where(mask, a, _number(value, a))


def _number(value: Any, like: Tensor) -> Any:
    if np.ndim(value):
        raise ValueError(f"initial must be one number, got shape {value.shape}")
    return core.asarray(value, like.dtype, like.device)


def _declare_total(name: str, reduce: Any, combine: Any, neutral: int, skips_nan: bool) -> None:
    @implements(name)
    def total(
        a: Tensor,
        axis: Axes = None,
        dtype: Dtype = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Weak = None,
        where: Weak = True,
    ) -> Any:
        terms = _filled(a, _mask(a, where, skips_nan), neutral)
        result = reduce(terms, reduced_axis(a, axis), dtype, keepdims=bool(keepdims))
        return result if initial is None else combine(result, _number(initial, result))


def _declare_extreme(name: str, reduce: Any, combine: Any, skips_nan: bool) -> None:
    @implements(name, *[f"a{name}"] * (not skips_nan))
    def extreme(
        a: Tensor,
        axis: Axes = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Weak = None,
        where: Weak = True,
    ) -> Any:
        over = {"axis": reduced_axis(a, axis), "keepdims": bool(keepdims)}
        if skips_nan and initial is None and where is True:
            result = reduce(a, **over)
            if peek_any(core.isnan(result)) is False:
                return result
        mask = _mask(a, where, skips_nan)
        if initial is not None:
            if not a.size:
                return cast(core.sum(a, **over), a.dtype) + _number(initial, a)
            return combine(reduce(_filled(a, mask, initial), **over), _number(initial, a))
        if where is not True:
            raise ValueError(f"{name} has no neutral value, so `where` needs `initial`")
        if mask is None:
            return reduce(a, **over)
        result = reduce(_filled(a, mask, -math.inf if reduce is core.max else math.inf), **over)
        return core.where(core.any(mask, **over), result, math.nan)


def _count(a: Tensor, mask: Any, axis: Axes, keepdims: bool) -> Any:
    ones = core.ones_like(a, np.bool) if mask is None else mask
    return core.count_nonzero(ones, axis, keepdims=keepdims)


def _quotient(total: Tensor, count: Tensor) -> Any:
    """NaN where the count is not positive, and there with no NaN in any gradient."""
    return core.where(count > 0, total / core.where(count > 0, count, 1), math.nan)


def _mean(a: Tensor, mask: Any, axis: Axes, dtype: Any, keepdims: bool) -> Any:
    if mask is None:
        return core.mean(a, axis, dtype, keepdims=keepdims)
    terms = inexact(a) if dtype is None else cast(a, dtype)
    total = core.sum(_filled(wide_if_half(terms), mask, 0), axis, keepdims=keepdims)
    return cast(_quotient(total, _count(a, mask, axis, keepdims)), terms.dtype)


def _declare_mean(name: str, skips_nan: bool) -> None:
    @implements(name)
    def mean(
        a: Tensor,
        axis: Axes = None,
        dtype: Dtype = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: Weak = True,
    ) -> Any:
        return _mean(a, _mask(a, where, skips_nan), reduced_axis(a, axis), dtype, bool(keepdims))


def _root(squares: Tensor) -> Any:
    """A square root whose gradient at 0 is 0, as that of `std` is."""
    is_zero = squares == 0
    return core.where(is_zero, 0, core.sqrt(core.where(is_zero, 1, squares)))


def _declare_spread(name: str, finish: Callable[[Tensor], Any], skips_nan: bool) -> None:
    @implements(name)
    def spread(
        a: Tensor,
        axis: Axes = None,
        dtype: Dtype = None,
        out: Out = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Weak = True,
        mean: Tensor | None = None,
        correction: float | None = None,
    ) -> Any:
        if ddof and correction is not None:
            raise ValueError(f"{name} takes either ddof or correction, not both")
        if dtype is not None and (dtype.kind != "f" or a.dtype.kind == "c"):
            return NotImplemented
        mask, values = _mask(a, where, skips_nan), cast(inexact(a), dtype)
        precise, axis = wide_if_half(values), reduced_axis(a, axis)
        center = _mean(precise, mask, axis, None, True) if mean is None else mean
        deviations = _filled(precise - center, mask, 0)
        squares = core.sum(core.real(deviations * deviations.conj()), axis, keepdims=bool(keepdims))
        freedom = _count(a, mask, axis, bool(keepdims)) - (correction or ddof)
        if skips_nan and a.dtype.kind in "fc":
            variance = _quotient(squares, freedom)
        else:
            variance = squares / core.maximum(freedom, 0)
        return cast(finish(variance), core.real(values if mean is None else deviations).dtype)


def _declare_truth(name: str, reduce: Any, neutral: bool) -> None:
    @implements(name)
    def truth(
        a: Tensor, axis: Axes = None, out: Out = None, keepdims: bool = False, *, where: Weak = True
    ) -> Any:
        terms = _filled(a, _mask(a, where, False), neutral)
        return reduce(terms, reduced_axis(a, axis), keepdims=bool(keepdims))


def _declare_position(name: str, find: Any, worst: float, skips_nan: bool) -> None:
    @implements(name)
    def position(
        a: Tensor, axis: int | None = None, out: Out = None, *, keepdims: bool = False
    ) -> Any:
        mask = _mask(a, True, skips_nan)
        if mask is not None and a.size:
            refuse(~core.any(mask, axis), ValueError(f"{name} met a slice that is all NaN"))
        return find(_filled(a, mask, worst), reduced_axis(a, axis), keepdims=bool(keepdims))


def _declare_scan(name: str, scan: Any, neutral: int, skips_nan: bool) -> None:
    @implements(name)
    def running(a: Tensor, axis: int | None = None, dtype: Dtype = None, out: Out = None) -> Any:
        terms = _filled(a, _mask(a, True, skips_nan), neutral)
        return scan(flat(terms) if axis is None else with_ndim(terms, 1), axis=axis, dtype=dtype)


for _nan, _skips in (("", False), ("nan", True)):
    _declare_total(f"{_nan}sum", core.sum, core.add, 0, _skips)
    _declare_total(f"{_nan}prod", core.prod, core.multiply, 1, _skips)
    _declare_extreme(f"{_nan}max", core.max, core.maximum, _skips)
    _declare_extreme(f"{_nan}min", core.min, core.minimum, _skips)
    _declare_mean(f"{_nan}mean", _skips)
    _declare_spread(f"{_nan}var", lambda variance: variance, _skips)
    _declare_spread(f"{_nan}std", _root, _skips)
    _declare_position(f"{_nan}argmax", core.argmax, -math.inf, _skips)
    _declare_position(f"{_nan}argmin", core.argmin, math.inf, _skips)
    _declare_scan(f"{_nan}cumsum", core.cumulative_sum, 0, _skips)
    _declare_scan(f"{_nan}cumprod", core.cumulative_prod, 1, _skips)
_declare_truth("all", core.all, True)
_declare_truth("any", core.any, False)
