"""The matrix exponential."""

from math import factorial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import adjoint
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import on_last_axes
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import nonzero_or_one
from tdispatch.operators._scipy import from_scipy
from tdispatch.operators.linalg._matrices import Dtype, from_quarters, inexact_dtype, largest

Array = Any

_DEGREE = 20  # of Taylor's series, which is then exact to double precision up to a 1-norm of 1
_STRIDE = 4  # terms of it that one matrix product adds
_BLIND_SQUARINGS = 27  # where the norm can't be looked at. They reach a norm of 1.3e8


def _dtype(dtype: Dtype) -> Dtype:
    return np.promote_types(inexact_dtype(dtype), np.float32)


def _spec(a: Array, by_norm: bool = False) -> TensorSpec:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(
            f"core::linalg_expm takes a square matrix or a stack of them, got shape {a.shape}"
        )
    return TensorSpec(a.shape, _dtype(a.dtype))


def _on_cpu(a: Array, by_norm: bool) -> Array:
    expm = from_scipy("linalg", "tdispatch.linalg.expm").expm
    a = np.asarray(a, _spec(a).dtype, order="C")
    if not a.size:
        return a.copy()
    if not by_norm:
        return expm(a)
    with np.errstate(all="ignore"):
        counts = _squarings(np, a)
        return _squared(np, a, counts, int(counts.max(where=np.isfinite(counts), initial=0)))


def _series(xp: Any, a: Array) -> Array:
    """`exp(a)` less the identity.

    A Padé approximant would exchange rows in its solve, and leave roundings in place of the zeros
    of a triangular matrix. Squaring multiplies those by the largest elements.
    """
    powers = [a]
    while len(powers) < _STRIDE:
        powers.append(xp.matmul(powers[-1], a))

    def terms(after: int) -> Array:
        return sum(power * (1 / factorial(k)) for k, power in enumerate(powers, after + 1))

    total = terms(_DEGREE - _STRIDE)
    for after in reversed(range(0, _DEGREE - _STRIDE, _STRIDE)):
        total = terms(after) + xp.matmul(powers[-1], total)
    return total


def _squarings(xp: Any, a: Array) -> Array:
    norms = xp.max(xp.sum(xp.abs(a), axis=-2, keepdims=True), axis=-1, keepdims=True)
    return xp.ceil(xp.log2(xp.maximum(norms, xp.ones_like(norms))))


def _squared(xp: Any, a: Array, counts: Array, rounds: int) -> Array:
    """`exp(a / 2**count)`, squared so many times. Where that is too many, the result is NaN.

    A norm far above the eigenvalues leaves a diagonal so near 1 that it would lose its digits. So
    each 1 is kept apart from the rest of its element, until the two are about to cancel.
    """
    fits, eye = counts <= rounds, xp.eye(a.shape[-1], dtype=a.dtype)
    rest = _series(xp, xp.where(fits, a * 0.5**counts, xp.zeros_like(a)))
    ones = xp.ones_like(rest[..., :1, :])
    for done in range(rounds):
        is_far = xp.abs(xp.sum(rest * eye, axis=-2, keepdims=True)) > 0.5
        joined = xp.where(is_far, ones, xp.zeros_like(ones))
        ones, rest = ones - joined, rest + joined * eye
        square = xp.matmul(rest, rest) + rest * (ones + xp.matrix_transpose(ones))
        rest = xp.where(counts > done, square, rest)
    return xp.where(fits, rest + ones * eye, xp.full_like(rest, np.nan))


def _portable(xp: Any, a: Array, by_norm: bool) -> Array:
    a = xp.cast(a, xp.own_dtype(_dtype(xp.numpy_dtype(a.dtype))))
    if 0 in a.shape:
        return xp.duplicate(a)
    counts = _squarings(xp, a)
    rounds = _BLIND_SQUARINGS
    if xp.can_peek(counts):
        rounds = int(xp.peek(xp.max(xp.where(xp.isfinite(counts), counts, xp.zeros_like(counts)))))
    return _squared(xp, a, counts, rounds)


def _gradient(grad: Tensor, a: Tensor) -> Any:
    """The derivative at `a.H` along `grad` is a corner of the exponential of twice the size.

    It is linear in `grad`, which is scaled so that its size has no say in the number of squarings.
    """
    if not a.size:
        return core.zeros_like(a)
    size, grad, a = a.shape[-1], wide(grad), adjoint(wide(a))
    scale = nonzero_or_one(largest(grad))
    doubled = from_quarters(a, grad / scale / size, core.zeros_like(a), a)
    # SciPy squares too seldom for that corner if a is far from normal, and its shortcut for a
    # triangular matrix cancels where two eigenvalues are close.
    return exponential(doubled, True)[..., :size, size:] * size * scale


exponential = primitive(
    "linalg_expm(Tensor a, bool by_norm=False) -> Tensor",
    """The exponential of each matrix. See `expm`.

    With `by_norm` the CPU squares as often as the 1-norm asks, as every other backend does.
    """,
    rule=_spec,
    cpu=_on_cpu,
    portable=_portable,
    derivative={"a": _gradient},
    batching=on_last_axes,
)
