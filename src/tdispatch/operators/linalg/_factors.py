"""Triangular factorizations: Cholesky and QR."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product, wide
from tdispatch._core.autograd.common_formulas import adjoint
from tdispatch._core.autograd.formulas import inspects
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import on_last_axes
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._rules import Shape
from tdispatch.operators.linalg._gradient_guards import if_hermitian, unless, without_complement
from tdispatch.operators.linalg._matrices import (
    by_numpy,
    diagonal_of,
    epsilon,
    eye_mask,
    from_quarters,
)
from tdispatch.operators.linalg._triangular import solve_triangle

_WHOLE = 64  # rows, up to which halving costs more in calls than it saves


def _hermitian_from_lower(x: Tensor) -> Any:
    lower = core.tril(x)
    doubled = lower + adjoint(lower)
    return core.where(eye_mask(x.shape[-1], x), doubled / 2, doubled)


def _cholesky(xp: Any, x: Any, *, upper: bool) -> Any:
    if not upper:
        return xp.linalg.cholesky(x)
    # Libraries differ on which triangle `upper` reads. The transpose of x has the factor U.T.
    return xp.matrix_transpose(xp.linalg.cholesky(xp.matrix_transpose(x)))


def _through_cholesky(lower: Tensor, grad: Tensor) -> Any:
    """The Hermitian gradient of `lower @ lower.H`, from the lower triangle of its factor's.

    The closed form takes 4 n**3 operations, most of them on zeros. So a large matrix goes backward
    through the steps that factor it by halves, in a fifth of those:

        first = cholesky(x11);  below = x21 / first.H;  last = cholesky(x22 - below @ below.H)
    """
    if lower.shape[-1] <= _WHOLE or lower.device.type != "cpu":  # where each call costs more
        upper = adjoint(lower)
        halfway = solve_triangle(upper, _hermitian_from_lower(upper @ grad))
        return solve_triangle(upper, adjoint(halfway)) / 2
    half = lower.shape[-1] // 2
    first, below = lower[..., :half, :half], lower[..., half:, :half]
    x22 = _through_cholesky(lower[..., half:, half:], grad[..., half:, half:])
    x12 = solve_triangle(adjoint(first), adjoint(grad[..., half:, :half] / 2 - x22 @ below))
    x11 = _through_cholesky(first, grad[..., :half, :half] - 2 * (x12 @ below))
    return from_quarters(x11, x12, adjoint(x12), x22)


@np.errstate(under="ignore")  # as within LAPACK: far from its diagonal, a factor may fade away
def _cholesky_gradient(grad: Tensor, x: Tensor, result: Tensor, upper: bool) -> Any:
    grad = if_hermitian("linalg_cholesky", x, grad, upper=upper, definite=True)
    result, grad = wide(result), wide(grad)
    return _through_cholesky(*((adjoint(result), adjoint(grad)) if upper else (result, grad)))


cholesky = compiled(
    "linalg_cholesky(Tensor x, *, bool upper=False) -> Tensor",
    """The lower triangular L with L @ L.H == x, or with `upper` L.H, for positive definite x.

    Only that triangle of x is read. The gradient is Hermitian, and needs an x that is.
    """,
    cpu=kernels.cholesky.or_else(
        by_numpy(
            "linalg_cholesky",
            np.linalg.cholesky,
            "If rounding is to blame, add a small multiple of the identity",
        )
    ),
    portable=_cholesky,
    promotes=("x",),
    derivative={"x": _cholesky_gradient},
    batching=on_last_axes,
)


@np.errstate(under="ignore")
def _tall_qr_gradient(q: Tensor, r: Tensor, grad_q: Tensor, grad_r: Tensor) -> Any:
    lengths = core.linalg_vector_norm(r.detach(), axis=-2, ord=np.inf)
    turn = wide(r) @ adjoint(grad_r) - long_product(adjoint(grad_q), q)
    pulled = unless(
        abs(diagonal_of(r.detach())) <= lengths * (4 * q.shape[-2] ** 0.5 * epsilon(r)),
        grad_q + q @ _hermitian_from_lower(turn),
        "linalg_qr",
        f"the first {r.shape[-1]} columns are linearly dependent, so they don't determine Q",
    )
    return adjoint(solve_triangle(r, adjoint(pulled)))


@inspects
def _qr_gradient(grad: tuple[Any, Any], result: tuple[Any, Any], x_shape: Shape) -> Any:
    (grad_q, grad_r), (q, r) = grad, result
    rows, columns = x_shape[-2:]
    if 0 in x_shape:
        return core.zeros(x_shape, dtype=q.dtype, device=q.device)
    if rows >= columns:
        grad_q = without_complement("linalg_qr", q, grad_q, columns)
        return _tall_qr_gradient(
            q[..., :columns], r[..., :columns, :], grad_q, grad_r[..., :columns, :]
        )
    # The first columns determine Q, and the rest of R is Q.H times the rest of x.
    rest, grad_rest = r[..., rows:], grad_r[..., rows:]
    grad_q = grad_q + long_product(q @ wide(rest), adjoint(grad_rest))
    square = _tall_qr_gradient(q, r[..., :rows], grad_q, grad_r[..., :rows])
    return core.concat([square, q @ grad_rest], axis=-1)


qr = compiled(
    'linalg_qr(Tensor x, str mode="reduced") -> (Tensor Q, Tensor R)',
    "x as Q @ R: orthonormal columns, and an upper triangle. Q is square if mode is 'complete'.",
    cpu=kernels.qr.or_else(np.linalg.qr),
    portable=lambda xp, x, mode: xp.linalg.qr(x, mode=mode),
    promotes=("x",),
    derivative={"x": _qr_gradient},
    batching=on_last_axes,
)
