"""Keeping the steps of a formula within the range of their dtype.

A gradient is `grad` times a slope, and the slope alone may overflow or underflow where the product
would not: that of `1 / x` at 1e25 is -1e-50, which float32 lacks. Formulas have three remedies.

- Apply the slope's factors to `grad` one by one. If all of them enlarge, or all of them shrink,
  each step lies between `grad` and the gradient.
- Where no order is safe, work in double precision, which holds any product of a few narrower
  numbers. The engine rounds the gradient.
- Where a slope depends on ratios alone, divide by the largest operand first.

Sums and counts leave the range of float16 too, so the steps that take one are here as well.
"""

from functools import cache
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import summed, wide, wide_if_half, widened
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.base.observers import current_observer
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.operators._declare import core
from tdispatch.operators._rules import Shape, nonzero_or_one

_FEW = 16  # so few elements are compared sooner in Python than by two reductions


def _rounded(value: Tensor, like: Tensor) -> Any:
    """Back in the dtype of `like`, so that the steps which follow are quick, unless in float16."""
    return value if like.dtype.char == "e" else core.astype(value, like.dtype, copy=False)


def total(x: Tensor, axis: Shape | None) -> Any:
    """`summed`, to be broadcast against x."""
    return _rounded(summed(x, axis, True), x)


def shared(grad: Tensor, chosen: Tensor, axis: Shape | None) -> Any:
    """`grad` in equal parts for the chosen along some axes, and 0 for the others."""
    if chosen.device.type == "cpu":
        count = core.count_nonzero(chosen, axis, keepdims=True)
    else:  # which may have no int64
        count = summed(core.astype(chosen, np.float32), axis, True)
    return core.where(chosen, _rounded(grad / count, grad), 0)


@cache
def _bounds(dtype: np.dtype[Any], power: int) -> tuple[float, float]:
    limits = np.finfo(dtype)
    return float(limits.tiny / limits.eps) ** (1 / power), float(limits.max)


def is_in_range(sizes: Tensor, power: int = 1) -> bool:
    """Whether all are known to be finite, with this power well clear of underflow.

    Only the CPU is asked. Elsewhere the answer would cost a wait, or compute a lazy array.
    """
    if not sizes.size or sizes.device.type != "cpu":
        return False
    low, high = _bounds(sizes.dtype, power)
    if current_observer() is not None:  # so that `jit` guards the answer, and not every size
        sizes = sizes.detach()
        return bool(core.all((sizes >= np.float64(low)) & (sizes <= np.float64(high))))
    if sizes.size <= _FEW:
        for size in unwrap(sizes).ravel().tolist():  # noqa: SIM110 (a generator is slower)
            if not low <= size <= high:
                return False
        return True
    return bool(low <= unwrap(core.min(sizes)).item() and unwrap(core.max(sizes)).item() <= high)


def relative(x: Tensor, peak: Tensor) -> Any:
    """`x / peak` for a constant magnitude, or x where that is 0.

    An infinite peak is taken as a limit, in which infinities are equally large and the rest is 0.
    """
    if is_in_range(peak):
        return x / peak
    is_infinite = core.isinf(peak)
    infinities = core.isinf(x)
    x = core.where(is_infinite, core.sign(core.where(infinities, x.detach(), 1)) * infinities, x)
    # Complex division takes the reciprocal, which a subnormal number does not have.
    divisor = core.maximum(peak, float(np.finfo(peak.dtype).tiny))
    return x / core.where(is_infinite | (peak == 0), 1, divisor)


def _squares(x: Tensor, axis: Shape | None) -> Any:
    return total(core.real(x * conjugate(x)), axis)


def direction(x: Tensor, axis: Shape | None, length: Tensor | None = None) -> Any:
    """x over its Euclidean length along some axes, and 0 at 0. x is not empty.

    A `length` that is at hand is used unless its sum of squares may have drifted or left the range.
    """
    if length is None or widened(length, x.size // length.size) is not length:
        x = wide_if_half(x)
        with np.errstate(all="ignore"):
            length = core.sqrt(_squares(x, axis))
    if is_in_range(length, 2):
        return x / length
    x = wide(x)
    x = relative(x, core.max(abs(x.detach()), axis, keepdims=True))
    squares = _squares(x, axis)
    return core.where(squares == 0, 0, x / core.sqrt(nonzero_or_one(squares)))
