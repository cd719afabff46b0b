"""The matrix exponential."""

from math import comb, perm
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import on_last_axes
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import nonzero_or_one
from tdispatch.operators._scipy import from_scipy
from tdispatch.operators.linalg._matrices import Dtype, from_quarters, inexact_dtype, largest
from tdispatch.operators.linalg._patterns import block_diag
from tdispatch.operators.products import adjoint

Array = Any

# The Padé approximant of degree 13 is exact to double precision up to a 1-norm of 5.37 (Higham).
_WEIGHTS = [comb(13, power) / perm(26, power) for power in range(14)]
_RADIUS = 5.37
_BLIND_SQUARINGS = 24  # where the norm can't be looked at. They reach a norm of 9e7


def _dtype(dtype: Dtype) -> Dtype:
    return np.promote_types(inexact_dtype(dtype), np.float32)


def _spec(a: Array) -> TensorSpec:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(
            f"core::linalg_expm takes a square matrix or a stack of them, got shape {a.shape}"
        )
    return TensorSpec(a.shape, _dtype(a.dtype))


def _by_scipy(a: Array) -> Array:
    expm = from_scipy("linalg", "tdispatch.linalg.expm").expm
    a = np.asarray(a, _spec(a).dtype, order="C")
    return expm(a) if a.size else a.copy()


def _pade(xp: Any, a: Array) -> Array:
    square = xp.matmul(a, a)
    powers = [xp.eye(a.shape[-1], dtype=a.dtype), square, xp.matmul(square, square)]
    powers.append(xp.matmul(powers[2], square))

    def in_squares(weights: list[float]) -> Array:
        low = sum(weight * power for weight, power in zip(weights[:4], powers, strict=True))
        high = sum(weight * power for weight, power in zip(weights[4:], powers[1:], strict=True))
        return low + xp.matmul(powers[3], high)

    even, odd = in_squares(_WEIGHTS[::2]), xp.matmul(a, in_squares(_WEIGHTS[1::2]))
    return xp.linalg.solve(even - odd, even + odd)


def _by_squaring(xp: Any, a: Array) -> Array:
    """`exp(a / 2**count)`, squared so many times. Where that is too many, the result is NaN."""
    a = xp.cast(a, xp.own_dtype(_dtype(xp.numpy_dtype(a.dtype))))
    if 0 in a.shape:
        return xp.duplicate(a)
    norms = xp.max(xp.sum(xp.abs(a), axis=-2, keepdims=True), axis=-1, keepdims=True)
    counts = xp.ceil(xp.log2(xp.maximum(norms / _RADIUS, xp.ones_like(norms))))
    rounds = _BLIND_SQUARINGS
    if xp.can_peek(counts):
        rounds = int(xp.peek(xp.max(xp.where(xp.isfinite(counts), counts, xp.zeros_like(counts)))))
    result = _pade(xp, a * 0.5**counts)
    for done in range(rounds):
        result = xp.where(counts > done, xp.matmul(result, result), result)
    return xp.where(counts <= rounds, result, xp.full_like(result, np.nan))


def _gradient(grad: Tensor, a: Tensor) -> Any:
    """The derivative at `a.H` along `grad` is a corner of the exponential of twice the size.

    It is linear in `grad`, which is scaled so that its size has no say in the number of squarings.
    """
    if not a.size:
        return core.zeros_like(a)
    size, grad, a = a.shape[-1], wide(grad), adjoint(wide(a))
    scale = nonzero_or_one(largest(grad))
    doubled = from_quarters(a, grad / scale / size, core.zeros_like(a), a)
    # For a triangular matrix SciPy takes a shortcut, which cancels where two eigenvalues are close.
    # A block that stands apart keeps this one from being triangular, and changes nothing else.
    apart = 1 - core.eye(2, dtype=a.dtype, device=a.device)
    return exponential(block_diag(doubled, apart))[..., :size, size : 2 * size] * size * scale


exponential = primitive(
    "linalg_expm(Tensor a) -> Tensor",
    "The exponential of each matrix. See `expm`.",
    rule=_spec,
    cpu=_by_scipy,
    portable=_by_squaring,
    derivative={"a": _gradient},
    batching=on_last_axes,
)
