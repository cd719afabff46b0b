"""Least squares, by the SVD: of all the best solutions, the shortest."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product, summed, wide
from tdispatch._core.autograd.common_formulas import adjoint
from tdispatch._core.base.context import is_grad_enabled
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.cpu.linalg import check_sides
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._batching import Batch
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import Shape, broadcast_shape, nonzero_or_one
from tdispatch.operators.linalg._gradient_guards import quotient
from tdispatch.operators.linalg._matrices import (
    Dtype,
    as_columns,
    by_numpy,
    in_scipy_dtype,
    largest,
    like_sides,
    real_dtype,
    scipy_dtype,
    shared_axes,
    side_by_side,
)
from tdispatch.operators.linalg._singular import truncated_pinv_gradient, values_gradient
from tdispatch.operators.linalg._triangular import solve_adjoint, solve_triangle

Array = Any
Triple = tuple[Any, Any, Any]

_NAME = "linalg_lstsq"


def _specs(a: Array, b: Array, cond: float | None) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    if a.ndim < 2:
        raise ValueError(f"core::{_NAME} takes a matrix or a stack of them, got shape {a.shape}")
    check_sides(f"core::{_NAME}", a.shape, b.shape, a.shape[-2])
    stack, dtype = broadcast_shape(_NAME, a.shape[:-2], b.shape[:-2]), scipy_dtype(a.dtype, b.dtype)
    return (
        TensorSpec((*stack, a.shape[-1], *b.shape[1:][-1:]), dtype),
        TensorSpec(stack, np.dtype(np.int32)),
        TensorSpec((*stack, min(a.shape[-2:])), real_dtype(dtype)),
    )


def _cutoff(cond: float | None, dtype: Dtype) -> float:
    """SciPy's default, and what LAPACK puts in the place of a number that is not within (0, 1)."""
    eps = float(np.finfo(dtype).eps)
    return eps if cond is None else cond if 0 < cond < 1 else eps / 2


def _by_lapack(a: Array, b: Array, cond: float | None) -> Triple:
    """NumPy has the routine that SciPy calls by default, on the same threads as its products."""
    x, rank, values = (np.zeros(spec.shape, spec.dtype) for spec in _specs(a, b, cond))
    a, b = (np.broadcast_to(np.asarray(y, x.dtype), rank.shape + y.shape[-2:]) for y in (a, b))
    if not np.isfinite(a).all():  # LAPACK would print a complaint, or never return
        raise np.linalg.LinAlgError("SVD did not converge")
    for index in np.ndindex(rank.shape) if values.size else ():
        found = np.linalg.lstsq(a[index], b[index], _cutoff(cond, x.dtype))
        x[index], _, rank[index], values[index] = found
    return x, rank, values


def _by_svd(xp: Any, a: Array, b: Array, cond: float | None) -> Triple:
    if b.ndim == 1:
        x, rank, values = _by_svd(xp, a, b[:, None], cond)
        return x[..., 0], rank, values
    a, b = in_scipy_dtype(xp, a, b)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if 0 in (*stack, *a.shape[-2:]):
        real = xp.own_dtype(real_dtype(xp.numpy_dtype(a.dtype)))
        x = xp.zeros((*stack, a.shape[-1], b.shape[-1]), dtype=a.dtype)
        return x, xp.zeros(stack, dtype=xp.int32), xp.zeros((*stack, min(a.shape[-2:])), dtype=real)
    u, values, vh = xp.linalg.svd(a, full_matrices=False)
    values = xp.duplicate(xp.broadcast_to(values, (*stack, values.shape[-1])))
    kept = values > values[..., :1] * _cutoff(cond, xp.numpy_dtype(a.dtype))
    along = xp.matmul(xp.conj(xp.matrix_transpose(u)), b)
    along = along / xp.where(kept, values, xp.ones_like(values))[..., None]
    along = xp.where(kept[..., None], along, xp.zeros_like(along))
    rank = xp.sum(xp.astype(kept, xp.int32), axis=-1, dtype=xp.int32)
    return xp.matmul(xp.conj(xp.matrix_transpose(vh)), along), rank, values


def _by_rank(
    a: Tensor, rank: Tensor, full: Callable[[Tensor], Any], truncated: Callable[[Tensor], Any]
) -> Any:
    """`full(a)` if every matrix is known to have full rank, and else `truncated(a)`.

    That has no derivative at equal singular values. So where the ranks can't be looked at, a second
    derivative gets both, and each matrix takes its own.
    """
    is_deficient = (rank < min(a.shape[-2:]))[..., None, None]
    found = peek_any(is_deficient)
    if found is not None or not (a.requires_grad and is_grad_enabled()):
        return full(a) if found is False else truncated(a)
    eye = core.eye(*a.shape[-2:], dtype=a.dtype, device=a.device)
    for_deficient = truncated(core.where(is_deficient, a, a.detach()))
    return core.where(is_deficient, for_deficient, full(core.where(is_deficient, eye, a)))


def _kept(rank: Tensor, a: Tensor) -> Any:
    return core.arange(min(a.shape[-2:]), dtype=rank.dtype, device=rank.device) < rank[..., None]


def _like_result(a: Tensor, x: Tensor) -> Any:
    return wide(core.astype(a, x.dtype, copy=False))


def _full_rank_gradient(grad: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Any:
    """Through the normal equations, with the R of a QR factorization as their Cholesky factor."""
    if a.shape[-2] >= a.shape[-1]:
        q, r = core.linalg_qr(a)
        halfway = solve_adjoint(r, grad)
        norm = largest(r)  # two solves in a row divide by its square, which may be out of range
        left = [(b - a @ x) / norm, -(q @ halfway)]
        right = [solve_triangle(r, halfway * norm), x]
    else:
        q, r = core.linalg_qr(adjoint(a))
        within = adjoint(q) @ grad
        left = [solve_triangle(r, adjoint(q) @ x), -solve_triangle(r, within)]
        right = [grad - q @ within, x]
    return long_product(core.concat(left, axis=-1), adjoint(core.concat(right, axis=-1)))


def _truncated_gradient(grad: Tensor, a: Tensor, b: Tensor, rank: Tensor) -> Any:
    """That of `pinv(a) @ b`, at a scaled to a norm of 1."""
    u, values, vh = core.linalg_svd(a, False)
    norm = nonzero_or_one(values.detach()[..., :1, None])
    scaled, outer = (u, values / norm[..., 0], vh), long_product(grad / norm, adjoint(b / norm))
    return truncated_pinv_gradient(_NAME, outer, scaled, _kept(rank, a))


@np.errstate(under="ignore")  # as within LAPACK
def _for_a(grads: Triple, a: Tensor, b: Tensor, result: Triple) -> Any:
    (grad, _, grad_values), (x, rank, _) = grads, result
    if not a.size or not rank.size:
        return core.zeros_like(a)
    a, terms, stack = _like_result(a, x), [], rank.shape
    shared = shared_axes(stack, a)
    if grad is not None:
        grad, x, b = (as_columns(wide(y), b.shape) for y in (grad, x, b))
        b = core.broadcast_to(b, (*stack, *b.shape[-2:]))
        grad, x, b = (side_by_side(y, a) for y in (grad, x, b))
        rank = core.max(rank, shared, keepdims=True) if shared else rank
        terms.append(
            _by_rank(
                a,
                rank,
                lambda a: _full_rank_gradient(grad, a, b, x),
                lambda a: _truncated_gradient(grad, a, b, rank),
            )
        )
    if grad_values is not None:
        grad_values = summed(grad_values, shared, True) if shared else grad_values
        terms.append(values_gradient(_NAME, wide(grad_values), core.linalg_svd(a, False)))
    return sum(terms[1:], terms[0])


@np.errstate(under="ignore")
def _for_b(grads: Triple, a: Tensor, b_shape: Shape, result: Triple) -> Any:
    """`pinv(a).H @ grad`."""
    (grad, _, _), (x, rank, _) = grads, result
    if grad is None or not a.size:
        return core.zeros(b_shape, dtype=x.dtype, device=x.device)
    a, grad = _like_result(a, x), as_columns(wide(grad), b_shape)

    def full(a: Tensor) -> Any:
        if a.shape[-2] >= a.shape[-1]:
            q, r = core.linalg_qr(a)
            return q @ solve_adjoint(r, grad)
        q, r = core.linalg_qr(adjoint(a))
        return solve_triangle(r, adjoint(q) @ grad)

    def truncated(a: Tensor) -> Any:
        u, values, vh = core.linalg_svd(a, False)
        return u @ quotient(vh @ grad, values[..., None], ~_kept(rank, a)[..., None])

    return like_sides(_by_rank(a, rank, full, truncated), b_shape)


def _batched(batch: Batch, a: Tensor, b: Tensor, cond: float | None) -> Any:
    """One matrix for all examples is factored once, with each of theirs as more columns."""
    shapes = [(batch.size, *y.shape) for y in batch.example]
    b = b[:, None] if b.ndim == 1 else b
    if batch.has(a) or max(a.ndim, b.ndim) > 2:
        x, rank, values = least_squares(*batch.of((a, b), max(a.ndim, b.ndim)), cond)
        return x.reshape(shapes[0]), rank, values
    sides = core.moveaxis(batch.of(b), 1, 0)
    x, rank, values = least_squares(a, sides.reshape((len(sides), prod(sides.shape[1:]))), cond)
    x = core.moveaxis(x.reshape((len(x), *sides.shape[1:])), 0, 1)
    return x.reshape(shapes[0]), batch.full(rank).copy(), batch.full(values).copy()


least_squares = primitive(
    "linalg_lstsq(Tensor a, Tensor b, float? cond=None) -> (Tensor x, Tensor rank, Tensor s)",
    "The shortest x that brings a @ x closest to b, a's rank and its singular values. See `lstsq`.",
    rule=_specs,
    cpu=by_numpy(_NAME, _by_lapack),
    portable=_by_svd,
    derivative={"a": _for_a, "b": _for_b},
    batching=_batched,
)
