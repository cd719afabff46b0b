"""The singular value decomposition, and the rank and pseudo-inverse that follow from it."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product
from tdispatch._core.autograd.common_formulas import adjoint, conjugate
from tdispatch._core.autograd.formulas import inspects
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._batching import Batch, on_last_axes
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._rules import Shape, broadcast_shape, nonzero_or_one
from tdispatch.operators.data_types import finfo
from tdispatch.operators.linalg._gradient_guards import (
    entangled,
    gaps,
    last_derivative,
    matters,
    quotient,
    resolution,
    shared_among_ties,
    ties,
    unless,
    unless_recombined,
    without_complement,
)
from tdispatch.operators.linalg._matrices import (
    by_numpy,
    diagonal_matrix,
    eye_mask,
    inexact,
    inexact_dtype,
    is_complex,
)

Triple = tuple[Any, Any, Any]

_PHASE = "the loss depends on the phase of a pair of complex singular vectors, which is arbitrary"
_BASIS = (
    "a singular value is repeated or 0, and the loss depends on which vectors it was given, or "
    "uses both singular values and vectors. Separate the values by a small perturbation"
)
_SECOND = "second derivatives need singular values that are distinct and not 0"


def _sums(values: Tensor) -> Any:
    return values[..., None, :] + values[..., None]


def _degenerate(values: Tensor) -> Any:
    return core.any(ties(values), axis=-1) | (values <= resolution(values))


def values_gradient(name: str, grad: Tensor, result: Triple) -> Any:
    """For a loss of the singular values alone. Like `abs`, each has gradient 0 at 0."""
    u, values, vh = result
    u, vh = u[..., : values.shape[-1]], vh[..., : values.shape[-1], :]
    if not values.size:
        return u @ vh
    gradient = u * core.where(values == 0, 0, shared_among_ties(grad, values))[..., None, :] @ vh
    gradient = unless_recombined(name, "values", lambda: _degenerate(values), gradient)
    if grad.requires_grad:
        return last_derivative(_degenerate(values), gradient, name, _SECOND)
    return gradient


def _overlaps(left: Tensor, right: Tensor) -> Any:
    """`left.H @ right`, rounded to their dtype, since the guards' tolerances go by that."""
    return core.astype(long_product(adjoint(left), right), left.dtype, copy=False)


def _leaving_span(basis: Tensor, grad: Tensor, values: Tensor, null: Tensor) -> Any:
    """What comes of the longer vectors' moving out of the space that they span."""
    outside = grad - basis @ _overlaps(basis, grad)
    scaled = quotient(outside, values[..., None, :], null[..., None, :])
    return unless(null[..., None, :] & matters(outside, grad), scaled, "linalg_svd", _BASIS)


@inspects
def _svd_gradient(grads: Triple, result: Triple) -> Any:
    (grad_u, grad_values, grad_vh), (u, values, vh) = grads, result
    if (grad_u is None and grad_vh is None) or not values.size:
        return values_gradient("linalg_svd", grad_values, result)
    count, v = values.shape[-1], adjoint(vh)
    grad_u = core.zeros_like(u) if grad_u is None else grad_u
    grad_v = core.zeros_like(v) if grad_vh is None else adjoint(grad_vh)
    grad_u = without_complement("linalg_svd", u, grad_u, count)
    grad_v = without_complement("linalg_svd", v, grad_v, count)
    u, v = u[..., :count], v[..., :count]

    # The loss's response to turning two pairs of vectors: on both sides alike, and in opposition.
    left, right = _overlaps(u, grad_u), _overlaps(v, grad_v)
    left, right = left - adjoint(left), right - adjoint(right)
    alike, opposed = (left + right) / 2, (left - right) / 2
    tied, same, null = ties(values), eye_mask(count, values), values <= resolution(values)
    both_null = null[..., None] & null[..., None, :]
    sensitive = matters(alike, grad_u, grad_v)
    inner = quotient(alike, gaps(values), tied | same) + quotient(opposed, _sums(values), both_null)
    if is_complex(u):
        inner = unless(sensitive & same, inner, "linalg_svd", _PHASE)
    wrong = (sensitive & tied) | (matters(opposed, grad_u, grad_v) & both_null)
    inner = unless(wrong, inner, "linalg_svd", _BASIS)
    # One value of 0 leaves the vectors of a real square matrix no freedom but their signs.
    rigid = u.shape == v.shape and not is_complex(u)
    free = core.any(tied, axis=-1) if rigid else _degenerate(values)
    bases = (u, grad_u), (v, grad_v)
    if grad_values is None:
        inner = unless_recombined(
            "linalg_svd", "vectors", lambda: entangled(free, 0, *bases), inner
        )
    else:
        wrong = entangled(free, grad_values, *bases)
        inner = unless(wrong, inner + diagonal_matrix(grad_values), "linalg_svd", _BASIS)

    if v.shape[-2] > count:
        return u @ (inner @ adjoint(v) + adjoint(_leaving_span(v, grad_v, values, null)))
    if u.shape[-2] > count:
        return (u @ inner + _leaving_span(u, grad_u, values, null)) @ adjoint(v)
    return u @ inner @ adjoint(v)


svd = compiled(
    "linalg_svd(Tensor x, bool full_matrices=True) -> (Tensor U, Tensor S, Tensor Vh)",
    "x as U * S @ Vh, with S descending. `full_matrices` completes U and Vh to square matrices.",
    cpu=kernels.svd.or_else(by_numpy("linalg_svd", np.linalg.svd)),
    portable=lambda xp, x, full_matrices: xp.linalg.svd(x, full_matrices=full_matrices),
    promotes=("x",),
    derivative={"x": _svd_gradient},
    batching=on_last_axes,
)
svdvals = compiled(
    "linalg_svdvals(Tensor x) -> Tensor",
    "The singular values of each matrix, descending.",
    cpu=kernels.svdvals.or_else(by_numpy("linalg_svdvals", np.linalg.svdvals)),
    portable=lambda xp, x: xp.linalg.svdvals(inexact(xp, x)),
    derivative={"x": lambda grad, x: values_gradient("linalg_svdvals", grad, svd(x, False))},
    batching=on_last_axes,
)


def _default_rtol(shape: Shape, dtype: np.dtype[Any]) -> float:
    return max(shape[-2:]) * finfo(inexact_dtype(dtype)).eps


def _significant(x: Tensor, values: Tensor, rtol: Tensor | None) -> Any:
    relative = _default_rtol(x.shape, x.dtype) if rtol is None else rtol.real[..., None]
    return values > values[..., :1] * relative


@composite("linalg_matrix_rank(Tensor x, *, Tensor? rtol=None) -> Tensor")
def matrix_rank(x: Tensor, *, rtol: Tensor | None) -> Any:
    """How many singular values exceed `rtol` times the largest. By default max(M, N) * epsilon."""
    if x.ndim < 2:
        return core.astype(core.any(x != 0), np.int64)
    return core.sum(_significant(x, svdvals(x.detach()), rtol), -1)


def truncated_pinv_gradient(name: str, grad: Tensor, result: Triple, kept: Tensor) -> Any:
    """The adjoint of the result is U * f(S) @ Vh, so divided differences of f give its change."""
    # The guard is on the factors, so that forward mode, which goes by `grad` alone, may pass.
    degenerate, grad = _degenerate(result[1]), adjoint(grad)
    u, values, vh = (last_derivative(degenerate, factor, name, _SECOND) for factor in result)
    f = quotient(1, values, ~kept)
    both, either = kept[..., None] & kept[..., None, :], kept[..., None] | kept[..., None, :]
    slopes = quotient(gaps(f), gaps(values), both | ~either) - f[..., None] * f[..., None, :]
    means = quotient(_sums(f), _sums(values), ~either)
    on_left, on_right = long_product(grad, adjoint(vh)), _overlaps(u, grad)
    inner = _overlaps(u, on_left)
    within = (slopes * (inner + adjoint(inner)) + means * (inner - adjoint(inner))) / 2
    left = u @ within + (on_left - u @ inner) * (f * f)[..., None, :]
    return left @ vh + u * (f * f)[..., None, :] @ (on_right - inner @ vh)


def _full_rank_pinv_gradient(grad: Tensor, x: Tensor, result: Tensor) -> Any:
    if x.shape[-2] < x.shape[-1]:
        return adjoint(_full_rank_pinv_gradient(adjoint(grad), adjoint(x), adjoint(result)))
    inverse = adjoint(result)
    outside = adjoint(grad) @ long_product(result, inverse)
    return outside - x @ long_product(result, outside) - inverse @ long_product(grad, inverse)


def _pinv_gradient(grad: Tensor, x: Tensor, rtol: Tensor | None, result: Tensor) -> Any:
    """At x scaled to a norm of 1, since the formulas hold the square of the result."""
    if not x.size:
        return core.zeros_like(x)
    values = svdvals(x.detach())
    kept, norm = _significant(x, values, rtol), nonzero_or_one(values[..., :1, None])
    if peek_any(~kept) is False:
        return _full_rank_pinv_gradient(grad / norm, x / norm, result * norm) / norm
    u, values, vh = svd(x, False)
    scaled = u, values / norm[..., 0], vh
    return truncated_pinv_gradient("linalg_pinv", grad / norm, scaled, kept) / norm


def _batched_pinv(batch: Batch, x: Tensor, rtol: Any) -> Any:
    batch.on_meta()
    return pinv(batch.full(x), batch.of(rtol, x.ndim - 2))


@composite(
    "linalg_pinv(Tensor x, Tensor? rtol=None) -> Tensor",
    derivative={"x": _pinv_gradient, "rtol": None},
    batching=_batched_pinv,
)
def pinv(x: Tensor, rtol: Tensor | None) -> Any:
    """The pseudo-inverse, without the singular values up to `rtol` times the largest.

    By default `rtol` is max(M, N) * epsilon. The gradient holds the number of those values fixed.
    """
    kernels.check_matrices("core::linalg_pinv", x)
    kernels.lapack_dtype("core::linalg_pinv", x)
    batch = x.shape[:-2]
    if rtol is not None and broadcast_shape("linalg_pinv", batch, rtol.shape) != batch:
        raise ValueError(
            f"core::linalg_pinv: rtol has shape {rtol.shape}, for a stack of shape {batch}"
        )
    try:
        u, values, vh = svd(conjugate(x), False)
    except np.linalg.LinAlgError as error:
        raise type(error)(str(error).replace("linalg_svd", "linalg_pinv")) from None
    return vh.mT @ (quotient(1, values, ~_significant(x, values, rtol))[..., None] * u.mT)
