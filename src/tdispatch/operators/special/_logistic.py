"""The logistic function, `softmax` and `logsumexp`. They need no SciPy."""

import math
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from tdispatch._core.autograd.accurate_sums import summed, wide, wide_if_half
from tdispatch._core.autograd.common_formulas import conjugate, unreduce
from tdispatch._core.cpu import special
from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.registry import BROADCASTING
from tdispatch.operators._batching import Batch, along_axes, batch_axes
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._operands import written_to
from tdispatch.operators._overflow import total
from tdispatch.operators._rules import Shape, axis_indices, broadcast_shape, inexact

Axes = Shape | None


def _expit(xp: Any, x: Any) -> Any:
    small = xp.exp(-xp.abs(x))
    return xp.where(x < 0, small, xp.ones_like(small)) / (1 + small)


expit = compiled(
    "special_expit(Tensor x) -> Tensor",
    "The logistic function 1 / (1 + exp(-x)). A float32 stays one; all else gives float64.",
    cpu=Elementwise("core::special_expit", special.expit),
    portable=_expit,
    promotes=("x",),
    # Not `1 - result`, which rounds to 0 long before the derivative does.
    derivative={"x": lambda grad, x, result: grad * result * expit(-x)},
    batching=BROADCASTING,
)


@composite("special_expit.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
def _expit_out(x: Tensor, *, out: Tensor) -> Any:
    return written_to(out, expit(x), "core::special_expit")


def softplus(x: Any, *, out: Any = None) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    result: Tensor = core.logaddexp(0, x) if out is None else core.logaddexp(0, x, out=out)
    return result


def _peak(name: str, x: Tensor, axis: Axes) -> Any:
    for index in axis_indices(name, axis, x.ndim):
        if not x.shape[index]:
            raise ValueError(f"core::{name} has no value over the empty axis {index} of {x.shape}")
    return core.max(x, axis, keepdims=True)


def _softmax_derivative(grad: Tensor, result: Tensor, axis: Axes) -> Any:
    weights = conjugate(wide_if_half(result))
    return weights * (grad - total(grad * weights, axis))


@composite(
    "special_softmax(Tensor x, int[1]? axis=None) -> Tensor",
    derivative={"x": _softmax_derivative},
    batching=along_axes,
)
def softmax(x: Tensor, axis: Axes) -> Any:
    """exp(x) over its sum along some axes, or all, without overflow."""
    x = inexact(x)
    terms = core.exp(wide_if_half(x) - _peak("special_softmax", x, axis))
    terms /= total(terms, axis)
    return core.astype(terms, x.dtype, copy=False)


def _log_softmax_derivative(grad: Tensor, result: Tensor, axis: Axes) -> Any:
    return grad - conjugate(core.exp(wide_if_half(result))) * total(grad, axis)


@composite(
    "special_log_softmax(Tensor x, int[1]? axis=None) -> Tensor",
    derivative={"x": _log_softmax_derivative},
    batching=along_axes,
)
def log_softmax(x: Tensor, axis: Axes) -> Any:
    """The logarithm of `softmax`, which stays accurate where that underflows."""
    x = inexact(x)
    peak = _peak("special_log_softmax", x, axis)
    shifted = wide_if_half(x) - core.where(core.isfinite(peak), peak, 0)
    shifted -= core.log(total(core.exp(shifted), axis))
    return core.astype(shifted, x.dtype, copy=False)


def _aligned(a: Tensor, b: Tensor | None) -> Any:
    """The exponents, in the shape and the dtype of the terms `b * exp(a)`."""
    if b is None:
        return inexact(a)
    shape = broadcast_shape("special_logsumexp", a.shape, b.shape)
    a = core.astype(a, np.result_type(a.dtype, b.dtype, 1.0), copy=False)
    return core.broadcast_to(a, shape)


def _shifted(a: Tensor, b: Tensor | None, axis: Axes) -> tuple[Any, Any]:
    """`a - peak`, and the peak: the largest exponent that has a weight, as a constant.

    An infinite peak is taken as a limit: exponents that equal it give 0, and the rest -inf.
    """
    a = wide_if_half(a) if b is None else wide(a)  # a weight can make up for a tiny exponential
    levels = core.real(a.detach())
    levels = levels if b is None else core.where(b == 0, -math.inf, levels)
    peak = _peak("special_logsumexp", levels, axis)
    is_infinite = core.isinf(peak)
    shifted = core.where(is_infinite, -math.inf, a - core.where(is_infinite, 0, peak))
    return core.where(is_infinite & (levels == peak), 0, shifted), peak


def _terms(shifted: Tensor, b: Tensor | None) -> Any:
    """`b * exp(shifted)`. A weight of 0 gives 0, even where `exp` would not be finite."""
    if b is None:
        return core.exp(shifted)
    is_safe = core.real(shifted) < math.log(np.finfo(shifted.dtype).max) - 1
    return b * core.exp(core.where(is_safe | (b != 0), shifted, -math.inf))


def _logsumexp_by_a(grad: Tensor, a: Tensor, b: Tensor | None, axis: Axes) -> Any:
    a = _aligned(a, b)
    if not a.size:
        return core.zeros_like(a)
    shifted, peak = _shifted(a, b, axis)
    terms = _terms(shifted, b)
    whole = total(terms, axis)
    if b is not None:  # if all weights are 0, no exponent matters
        whole = core.where((whole == 0) & (peak == -math.inf), 1, whole)
    return unreduce(grad, a.shape, axis) * conjugate(terms / whole)


def _logsumexp_by_b(grad: Tensor, a: Tensor, b: Tensor, axis: Axes) -> Any:
    a = _aligned(a, b)
    if not a.size:
        return core.zeros_like(a)
    shifted, _ = _shifted(a, b, axis)
    whole = total(_terms(shifted, b), axis)
    return unreduce(grad, a.shape, axis) * conjugate(core.exp(shifted) / whole)


def _batched_logsumexp(batch: Batch, *_: Any) -> Any:
    a, axis, b, keepdims = batch.with_tensors()
    ndim = a.ndim if b is None else len(broadcast_shape("special_logsumexp", a.shape, b.shape))
    return _logsumexp(batch.of(a, ndim), batch_axes(batch, axis, ndim), batch.of(b, ndim), keepdims)


_LOGSUMEXP = "(Tensor a, int[1]? axis=None, Tensor? b=None, bool keepdims=False)"


@composite(
    f"special_logsumexp{_LOGSUMEXP} -> Tensor",
    derivative={"a": _logsumexp_by_a, "b": _logsumexp_by_b},
    batching=_batched_logsumexp,
)
def _logsumexp(a: Tensor, axis: Axes, b: Tensor | None, keepdims: bool) -> Any:
    """log(sum(b * exp(a))) over some axes, or all, without overflow."""
    a = _aligned(a, b)
    if not a.size:
        return (
            core.sum(a, axis_indices("special_logsumexp", axis, a.ndim), keepdims=keepdims)
            - math.inf
        )
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shifted, peak = _shifted(a, b, axis)
        terms, is_peak = _terms(shifted, b), shifted == 0
        # Summed apart, since next to the peak's term of 1 the small ones would be rounded away.
        lead = summed(core.where(is_peak, terms, 0), axis, keepdims)
        rest = summed(core.where(is_peak, 0, terms), axis, keepdims)
        excess, peak = (lead - 1) + rest, peak.reshape(lead.shape)
        logarithm = core.where(abs(excess) < 0.5, core.log1p(excess), core.log(lead + rest))
        result = core.where(peak == -math.inf, -math.inf, logarithm + peak)
        return core.astype(result, a.dtype, copy=False)


@composite(f"special_signed_logsumexp{_LOGSUMEXP} -> (Tensor, Tensor)")
def _signed_logsumexp(a: Tensor, axis: Axes, b: Tensor | None, keepdims: bool) -> Any:
    """The logarithm of the magnitude of sum(b * exp(a)), and the sign of that sum."""
    a = _aligned(a, b)
    if a.dtype.kind == "c":
        logarithm = _logsumexp(a, axis, b, keepdims)
        magnitude, sign = core.real(logarithm), core.exp(1j * core.imag(logarithm))
    elif b is None or not a.size:
        magnitude = _logsumexp(a, axis, b, keepdims)
        sign = core.ones_like(magnitude)
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            terms = _terms(_shifted(a.detach(), b.detach(), axis)[0], b.detach())
            sign = core.astype(core.sign(summed(terms, axis, True)), a.dtype, copy=False)
        magnitude = _logsumexp(a, axis, b * core.where(sign == 0, 1, sign), keepdims)
        sign = sign.reshape(magnitude.shape)
    sign = core.where(core.isnan(magnitude), math.nan, sign)
    return magnitude, core.where(magnitude == -math.inf, 0, sign)


@overload
def logsumexp(
    a: Any,
    axis: int | Sequence[int] | None = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
) -> Tensor: ...
@overload
def logsumexp(
    a: Any,
    axis: int | Sequence[int] | None = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any: ...
def logsumexp(
    a: Any,
    axis: int | Sequence[int] | None = None,
    b: Any = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b * exp(a))) over some axes, or all, without overflow.

    A negative sum gives NaN. With `return_sign` the result is a pair instead: the logarithm of the
    sum's magnitude, and its sign. Exponents that tie at an infinity share the gradient.
    """
    return (_signed_logsumexp if return_sign else _logsumexp)(a, axis, b, keepdims)
