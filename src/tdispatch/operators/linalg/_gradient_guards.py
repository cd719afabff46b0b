"""Refusing a gradient at the matrices where it doesn't exist, or can't be told from its inputs.

Many factors are one choice among equals: a basis for the eigenspace of a repeated eigenvalue, the
phase of a complex eigenvector. A loss has a gradient only if it is indifferent to that choice.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tdispatch._core.autograd.common_formulas import adjoint
from tdispatch._core.autograd.engine import notes
from tdispatch._core.autograd.leaves import set_guard
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.errors import AutogradError
from tdispatch.operators._declare import core
from tdispatch.operators.linalg._matrices import diagonal_of, epsilon, eye_mask, largest

_ASYMMETRY = 0.01  # of a matrix's largest element


def unless(wrong: Tensor, value: Tensor, name: str, reason: str) -> Any:
    """`value`, or an error if anything is `wrong`. Where that isn't known yet, it becomes NaN."""
    found = peek_any(wrong)
    if found:
        raise AutogradError(f"core::{name} has no gradient here: {reason}")
    if found is False:
        return value
    one = core.ones((), dtype=value.dtype, device=value.device)
    return core.where(core.any(wrong), np.nan, one) * value


def last_derivative(wrong: Tensor, gradient: Tensor, name: str, reason: str) -> Tensor:
    """`gradient`, which is right, but refuses to be differentiated if anything is `wrong`."""
    if gradient.requires_grad and peek_any(wrong) is not False:
        gradient = gradient.copy()
        set_guard(gradient, lambda grad: unless(wrong, grad, name, reason))
    return gradient


def if_hermitian(
    name: str, x: Tensor, value: Tensor, *, upper: bool = False, definite: bool = False
) -> Any:
    """`value`, or an error if the triangle of x that was not read does not mirror the other.

    A Hermitian gradient gives half of each slope to that triangle, where it would be lost. An
    inverse or a long recurrence leaves far more than one rounding between the two, so the tolerance
    is generous, unless that triangle was left empty. A matrix that need not be `definite` may be
    a residual, of which only the roundings of ordinary numbers are left.
    """
    x, eps = x.detach(), epsilon(x)
    mirrored = adjoint(x)
    if not x.size or peek_any(x != mirrored) is False:
        return value
    with np.errstate(invalid="ignore", over="ignore", under="ignore"):
        is_empty = largest(core.tril(x, k=-1) if upper else core.triu(x, k=1)) == 0
        size, roots = largest(x), core.sqrt(abs(diagonal_of(x)))
        strict = roots[..., None] * roots[..., None, :] * eps**0.5 + size * (16 * eps)
        tolerance = core.where(is_empty, strict, size * _ASYMMETRY)
        if not definite:
            noise = core.where(is_empty, core.full_like(size, 16 * eps), eps ** (2 / 3))
            tolerance = core.where(size > eps**2, core.maximum(tolerance, noise), tolerance)
        wrong = (abs(x - mirrored) > tolerance) | (core.isfinite(x) != core.isfinite(mirrored))
    reason = (
        f"the matrix is not symmetric (or Hermitian), and only its {'upper' if upper else 'lower'} "
        "triangle was read. Fill in both triangles, or pass (x + x.mT.conj()) / 2"
    )
    return unless(wrong, value, name, reason)


def matters(sensitivity: Tensor, *grads: Tensor) -> Any:
    """Where a product of these gradients with unit vectors is more than rounding error."""
    scale = sum(map(largest, grads))
    return abs(sensitivity.detach()) > scale * epsilon(sensitivity) ** 0.5


def resolution(values: Tensor) -> Any:
    """The rounding error in each row of eigenvalues or singular values."""
    top = core.max(abs(values.detach()), axis=-1, keepdims=True)
    return top * (4 * (values.shape[-1] + 4) ** 0.5 * epsilon(values))


def gaps(values: Tensor) -> Any:
    """`values[j] - values[i]` in row i and column j."""
    return values[..., None, :] - values[..., None]


def ties(values: Tensor) -> Any:
    """Which pairs of different positions hold the same value, as far as can be told."""
    close = abs(gaps(values.detach())) <= resolution(values)[..., None]
    return close & ~eye_mask(values.shape[-1], values)


def quotient(numerator: Any, denominator: Any, skipped: Tensor) -> Any:
    """0 where `skipped`, in every derivative too."""
    return core.where(skipped, 0, numerator / core.where(skipped, 1, denominator))


def shared_among_ties(grad: Tensor, values: Tensor) -> Any:
    """Equal values share their gradients, as in `max`, so no choice of basis shows in the sum."""
    values = values.detach()
    # Relative to each value: a graded matrix has small values that are exact, and all different.
    close = abs(gaps(values)) <= resolution(values[..., None])
    weights = core.astype(close | eye_mask(values.shape[-1], values), grad.dtype)
    return (weights @ grad[..., None])[..., 0] / weights.sum(-1)


def entangled(free: Tensor, grad_values: Any, *bases: tuple[Tensor, Tensor]) -> Any:
    """Which of the `free` vectors a loss may have combined with their values.

    The gradient of `V * f(w) @ V.H` has the limit of `(f(w[i]) - f(w[j])) / (w[i] - w[j])` in it,
    which the gradients of `w` and `V` no longer hold where `w[i] == w[j]`. So the loss must leave
    such a pair alone. Gradients of 0 show that it did, unless the vectors have zeros themselves:
    those of `log(A)[0, 1]` at the identity are all 0. `bases` are columns and their gradients.
    """
    suspect = grad_values != 0
    for basis, grad in bases:
        suspect = suspect | core.any((grad != 0) | (basis == 0), axis=-2)
    return free & suspect


def unless_recombined(name: str, part: str, free: Callable[[], Tensor], gradient: Tensor) -> Any:
    """`entangled`, for a loss that has its values from one call and its vectors from another.

    Neither call's gradient shows that, so each leaves word for the rest of the backward pass.
    `part` is "values" or "vectors", and `free()` says where that part is one choice among equals.
    """
    met = notes().setdefault((unless_recombined, gradient.device), {"values": [], "vectors": []})
    met[part].append(cache(lambda: core.any(free())))
    others = met["vectors" if part == "values" else "values"]
    if not others or peek_any(met[part][-1]()) is False:
        return gradient
    wrong = met[part][-1]() & core.any(core.stack([other() for other in others]))
    reason = (
        "a value is repeated, and the loss uses such values from one call and such vectors from "
        "another. Separate the values by a small perturbation"
    )
    return unless(wrong, gradient, name, reason)


def without_complement(name: str, basis: Tensor, grad: Tensor, count: int) -> Any:
    """The gradient for the first columns of a unitary matrix, whose others merely complete it."""
    if basis.shape[-1] == count:
        return grad
    rest, grad_rest = basis[..., count:], grad[..., count:]
    turn = adjoint(rest) @ grad_rest
    return unless(
        matters(turn - adjoint(turn), grad),
        grad[..., :count] - rest @ (adjoint(grad_rest) @ basis[..., :count]),
        name,
        f"the loss depends on which vectors complete the first {count} to a basis, and that choice "
        "is arbitrary. Use the reduced factorization, or only the space that the others span",
    )
