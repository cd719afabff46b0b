"""Determinants."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import adjoint, conjugate
from tdispatch._core.autograd.leaves import set_guard
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._batching import on_last_axes
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._overflow import is_in_range
from tdispatch.operators.linalg._definite import definite_factor, inverse_from
from tdispatch.operators.linalg._gradient_guards import last_derivative, unless
from tdispatch.operators.linalg._matrices import (
    diagonal_matrix,
    diagonal_of,
    epsilon,
    eye_mask,
    is_complex,
    largest,
)


def _det_gradient(grad: Tensor, x: Tensor, result: Tensor) -> Any:
    precise = wide(x)
    if precise is not x:
        x, result = precise, det(precise)
    singular = _lost(abs(result), x)
    if singular is None:
        inverse = core.linalg_inv(x)
        if inverse.requires_grad and x.size:
            # The product below survives a nearly singular matrix, but its derivative is noise.
            singular = largest(x) * largest(inverse) > epsilon(x) ** -0.5
        if singular is None or peek_any(singular) is False:
            return (grad * conjugate(result))[..., None, None] * adjoint(inverse)
    return grad[..., None, None] * adjoint(_adjugate_without_division(x, singular))


def _lost(sizes: Tensor, x: Tensor) -> Any:
    """Which determinants are 0 or have left the range, or None if none has."""
    if is_in_range(sizes):
        return None
    overflowed = core.isinf(sizes) & core.all(core.isfinite(x), (-2, -1))
    lost = overflowed | (sizes < float(np.finfo(sizes.dtype).tiny))
    return None if peek_any(lost) is False else lost


def _adjugate_without_division(x: Tensor, singular: Tensor) -> Any:
    """In the fixed bases where x is diagonal, each minor is a product, up to second-order terms."""
    finite = core.where(core.isfinite(x), x.detach(), 0)  # or LAPACK may never return
    u, values, vh = core.linalg_svd(finite)
    same = eye_mask(x.shape[-1], x)
    change = adjoint(u) @ (x - x.detach()) @ adjoint(vh)
    others = core.where(same, 1, (values + diagonal_of(change))[..., None, :])
    adjugate = diagonal_matrix(core.prod(others, -1))
    if change.requires_grad:
        all_but_two = core.prod(core.where(same, 1, others[..., None, :]), -1)
        adjugate = adjugate - core.where(same, 0, change * all_but_two)
        reason = "third derivatives need a matrix that is not close to singular"
        set_guard(change, lambda grad: last_derivative(singular, grad, "linalg_det", reason))
    phase = core.linalg_det(u @ vh)
    return phase[..., None, None] * (adjoint(vh) @ adjugate @ adjoint(u))


det = compiled(
    "linalg_det(Tensor x) -> Tensor",
    "The determinant of each matrix. Its gradient is right at singular matrices too.",
    cpu=kernels.det.or_else(np.linalg.det),
    promotes=("x",),
    derivative={"x": _det_gradient},
    batching=on_last_axes,
)


@np.errstate(under="ignore")  # as within LAPACK: far from its diagonal, an inverse may fade away
def _slogdet_gradient(grads: tuple[Any, Any], x: Tensor, result: tuple[Tensor, Tensor]) -> Any:
    (grad_sign, grad), (sign, _) = grads, result
    if grad_sign is not None and is_complex(x):
        turn = 1j * (conjugate(sign) * grad_sign).imag
        grad = turn if grad is None else grad + turn
    if grad is None:
        return core.zeros_like(x)
    reason = "the matrix is singular. linalg.det has a gradient there"
    grad = unless(sign == 0, grad, "linalg_slogdet", reason)
    lower = definite_factor(x)
    inverse = core.linalg_inv(adjoint(wide(x))) if lower is None else inverse_from(lower)
    return grad[..., None, None] * inverse


slogdet = compiled(
    "linalg_slogdet(Tensor x) -> (Tensor sign, Tensor logabsdet)",
    "The sign or phase of each determinant, and the logarithm of its magnitude.",
    cpu=kernels.slogdet.or_else(np.linalg.slogdet),
    promotes=("x",),
    derivative={"x": _slogdet_gradient},
    batching=on_last_axes,
)
