"""Sorting by keys, medians and quantiles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._rules import inexact
from tdispatch.operators.numpy_functions._table import Axes, Out, Weak, implements, tensor
from tdispatch.operators.numpy_functions._tools import (
    as_lines,
    cast,
    flat,
    read,
    refuse,
    size_along,
)

_KINDS = (None, "quicksort", "heapsort", "mergesort", "stable")


def _declare_sort(name: str, op: Any) -> None:
    @implements(name)
    def sort(
        a: Tensor,
        axis: int | None = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
    ) -> Any:
        if order is not None or kind not in _KINDS or None not in (kind, stable):
            return NotImplemented
        return op(a, axis, stable=bool(stable) or kind in ("mergesort", "stable"))

    @implements(name.replace("sort", "partition"))
    def partition(
        a: Tensor, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
    ) -> Any:
        """A sorted line is partitioned at every place."""
        size = size_along(a, axis)
        places = np.asarray(read(kth))
        if order is not None or kind != "introselect" or places.dtype.kind not in "iu":
            return NotImplemented
        if size and np.any((places < -size) | (places >= size)):
            raise ValueError(f"kth={places.tolist()} is out of bounds for size {size}")
        return op(a, axis, stable=False)


_declare_sort("sort", core.sort)
_declare_sort("argsort", core.argsort)


@implements()
def sort_complex(a: Tensor) -> Any:
    is_short = a.dtype.char in "bhBHF"
    order = lexsort([a.imag, a.real])  # many libraries can't sort complex numbers
    return cast(core.take_along_axis(a, order), np.complex64 if is_short else np.complex128)


@implements()
def lexsort(keys: list[Tensor], axis: int = -1) -> Any:
    if len({key.shape for key in keys}) != 1 or not keys[0].ndim:
        return NotImplemented
    order = core.argsort(keys[0], axis)
    for key in keys[1:]:
        refined = core.argsort(core.take_along_axis(key, order, axis), axis)
        order = core.take_along_axis(order, refined, axis)
    return order


def _ordered(lines: Tensor, skips_nan: bool) -> tuple[Any, Any]:
    """Each line sorted, and how many of its elements count. That is 0 where the result is NaN."""
    if not lines.shape[-1]:
        lines = core.full(
            (*lines.shape[:-1], 1), math.nan, inexact(lines).dtype, device=lines.device
        )
    ordered, size = core.sort(lines, stable=False), lines.shape[-1]
    if skips_nan:
        return ordered, core.count_nonzero(ordered == ordered, -1, keepdims=True)
    return ordered, core.where(core.isnan(ordered[..., -1:]), 0, size)


def _at(ordered: Tensor, counts: Tensor, places: Tensor) -> Any:
    """The nearest element that counts. Where none does it is the last, which is NaN."""
    indices = core.clip(cast(places, np.int64), 0, counts - 1)
    return core.take_along_axis(ordered, indices, -1)


def _declare_median(name: str, skips_nan: bool) -> Any:
    @implements(name)
    def median(
        a: Tensor,
        axis: Axes = None,
        out: Out = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Any:
        lines, kept = as_lines(a, axis)
        ordered, counts = _ordered(inexact(lines), skips_nan)
        lower, upper = _at(ordered, counts, (counts - 1) // 2), _at(ordered, counts, counts // 2)
        is_even = counts % 2 == 0
        pair = core.concat([lower, core.where(is_even, upper, 0)], -1)  # one twice could overflow
        result = core.where(is_even, core.mean(pair, -1, keepdims=True), lower)
        return core.reshape(result, kept if keepdims else lines.shape[:-1])

    return median


median = _declare_median("median", False)
_declare_median("nanmedian", True)


def _plotted(alpha: float, beta: float) -> Callable[[Any, Any], Any]:
    """Hyndman and Fan's continuous methods differ in two constants."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _between(place: Tensor) -> Any:
    return (core.floor(place) + core.ceil(place)) / 2


# Where the quantile q lies among n sorted elements, counted from 0.
_ON_AN_ELEMENT: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: core.floor((n - 1) * q),
    "higher": lambda n, q: core.ceil((n - 1) * q),
    "nearest": lambda n, q: core.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: core.ceil(n * q - 1),
    "closest_observation": lambda n, q: core.rint(n * q) - 1,
}
_BETWEEN_TWO: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: _between((n - 1) * q),
    "averaged_inverted_cdf": lambda n, q: (core.floor(n * q) + core.ceil(n * q) - 1) / 2,
    "interpolated_inverted_cdf": _plotted(0, 1),
    "hazen": _plotted(1 / 2, 1 / 2),
    "weibull": _plotted(0, 0),
    "median_unbiased": _plotted(1 / 3, 1 / 3),
    "normal_unbiased": _plotted(3 / 8, 3 / 8),
}


def _interpolated(ordered: Tensor, counts: Tensor, places: Tensor, dtype: Any) -> Any:
    below = core.floor(places.detach())
    lower, upper = _at(ordered, counts, below), _at(ordered, counts, below + 1)
    share, gap = cast(places - below, dtype), core.where(counts > 0, upper - lower, 0)
    return core.where(share < 0.5, lower + gap * share, upper - gap * (1 - share))


def _quantiles(lines: Tensor, q: Any, method: str, skips_nan: bool) -> Any:
    """Each line's, along the last axis."""
    shares = flat(tensor(q, lines))
    ordered, counts = _ordered(lines, skips_nan)
    n = cast(counts, shares.dtype) if shares.dtype.kind == "f" else counts  # q's dtype rounds
    if method in _ON_AN_ELEMENT or (method == "linear" and shares.dtype.kind != "f"):
        return _at(ordered, counts, _ON_AN_ELEMENT.get(method, _BETWEEN_TWO["linear"])(n, shares))
    dtype = np.result_type(ordered.dtype, q.dtype if type(q) is Tensor else 1.0, 1.0)
    return _interpolated(ordered, counts, _BETWEEN_TWO[method](n, shares), dtype)


def _declare_quantile(name: str, whole: int, skips_nan: bool) -> None:
    @implements(name)
    def quantile(
        a: Tensor,
        q: Weak,
        axis: Axes = None,
        out: Out = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: None = None,
    ) -> Any:
        is_known = method in _ON_AN_ELEMENT or method in _BETWEEN_TWO
        if weights is not None or not is_known or a.dtype.kind in "bc" or np.ndim(q) > 2:
            return NotImplemented
        is_valid = tensor((q >= 0) & (q <= whole))
        refuse(~is_valid, ValueError(f"{name} needs a q from 0 to {whole}"))
        lines, kept = as_lines(a, axis)
        found = _quantiles(lines, q if whole == 1 else q / whole, method, skips_nan)
        shape = (*is_valid.shape, *(kept if keepdims else lines.shape[:-1]))
        return core.reshape(core.moveaxis(found, -1, 0), shape)


_declare_quantile("quantile", 1, False)
_declare_quantile("percentile", 100, False)
_declare_quantile("nanquantile", 1, True)
_declare_quantile("nanpercentile", 100, True)
