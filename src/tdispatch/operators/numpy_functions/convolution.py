"""Convolution, whose gradients are convolutions too, and so need no table of all the products."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide_if_half
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import broadcast_shape
from tdispatch.operators.numpy_functions._table import implements
from tdispatch.operators.numpy_functions._tools import with_ndim

Array = Any


def _spec(a: Any, v: Any, full: bool) -> TensorSpec:
    if not (a.ndim and v.ndim and a.shape[-1] and v.shape[-1]):
        raise ValueError(f"core::numpy_convolve needs elements, got {a.shape} and {v.shape}")
    stack = broadcast_shape("numpy_convolve", a.shape[:-1], v.shape[:-1])
    size = a.shape[-1] + v.shape[-1] - 1 if full else abs(a.shape[-1] - v.shape[-1]) + 1
    return TensorSpec((*stack, size), np.result_type(a.dtype, v.dtype))


def _on_numpy(a: Array, v: Array, full: bool) -> Array:
    spec, mode = _spec(a, v, full), "full" if full else "valid"
    if len(spec.shape) == 1:
        return np.convolve(a, v, mode)  # type: ignore[call-overload]
    result, stack = np.empty(spec.shape, spec.dtype), spec.shape[:-1]
    a, v = (np.broadcast_to(x, stack + x.shape[-1:]) for x in (a, v))
    for index in np.ndindex(stack):
        result[index] = np.convolve(a[index], v[index], mode)  # type: ignore[call-overload]
    return result


def _portable(xp: Any, a: Array, v: Array, full: bool) -> Array:
    """A loop over the taps, or over the results if those are fewer."""
    a, v = xp.promote(a, v)
    if xp.numpy_dtype(a.dtype).kind == "b":
        return _portable(xp, xp.cast(a, xp.int32), xp.cast(v, xp.int32), full) != 0
    a, v = (a, v) if a.shape[-1] >= v.shape[-1] else (v, a)
    taps, v = v.shape[-1], xp.flip(v, axis=-1)
    if full:  # not by padding a, since 0 times an infinite tap is NaN
        border = xp.zeros_like(a[..., : taps - 1] * v[..., :1])
        terms = (a * v[..., i : i + 1] for i in range(taps))
        return sum(
            xp.concat([border[..., i:], term, border[..., :i]], axis=-1)
            for i, term in enumerate(terms)
        )
    size = a.shape[-1] - taps + 1
    if size < taps:
        return xp.stack([xp.sum(a[..., i : i + taps] * v, axis=-1) for i in range(size)], axis=-1)
    return sum(a[..., i : i + size] * v[..., i : i + 1] for i in range(taps))


def _gradient(grad: Tensor, other: Tensor, size: int, full: bool) -> Any:
    """For the operand that has this many elements."""
    is_shorter = full or size <= other.shape[-1]
    return _convolve(wide_if_half(grad), core.flip(conjugate(other), -1), not is_shorter)


def _batched(batch: Batch, *_: Any) -> Any:
    a, v, full = batch.with_tensors()
    return _convolve(*batch.of((a, v), max(a.ndim, v.ndim)), full)


_convolve = primitive(
    "numpy_convolve(Tensor a, Tensor v, bool full) -> Tensor",
    "The convolution along the last axis: all of it, or where the two overlap whole.",
    rule=_spec,
    cpu=_on_numpy,
    portable=_portable,
    derivative={
        "a": lambda grad, v, a_shape, full: _gradient(grad, v, a_shape[-1], full),
        "v": lambda grad, a, v_shape, full: _gradient(grad, a, v_shape[-1], full),
    },
    batching=_batched,
)


def _in_mode(a: Tensor, v: Tensor, mode: str, is_late: bool) -> Any:
    """With a shorter operand of even size, "same" has two middles to choose from."""
    if mode not in ("full", "same", "valid"):
        return NotImplemented
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError(f"a convolution takes two vectors, got shapes {a.shape} and {v.shape}")
    result = _convolve(a, v, mode != "valid")
    start = (min(a.size, v.size) - 1 + is_late) // 2
    return result[start : start + max(a.size, v.size)] if mode == "same" else result


@implements()
def convolve(a: Tensor, v: Tensor, mode: str = "full") -> Any:
    return _in_mode(with_ndim(a, 1), with_ndim(v, 1), mode, False)


@implements()
def correlate(a: Tensor, v: Tensor, mode: str = "valid") -> Any:
    return _in_mode(a, core.flip(v.conj()), mode, a.size < v.size)
