"""Norms of vectors and matrices. Each has gradient 0 at 0, and ties share a gradient equally."""

from math import inf
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import summed, wide
from tdispatch._core.autograd.common_formulas import unreduce
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.cpu import norms as kernels
from tdispatch._core.cpu.linalg import lapack_dtype
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch, along_axes, by_others
from tdispatch.operators._declare import composite, core, primitive
from tdispatch.operators._overflow import direction, relative, shared
from tdispatch.operators._rules import Shape, axis_indices, nonzero_or_one
from tdispatch.operators.linalg._matrices import (
    by_numpy,
    eye_mask,
    inexact,
    inexact_dtype,
    real_dtype,
)
from tdispatch.operators.linalg._singular import values_gradient

Axes = tuple[int, ...] | None


def _reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _spec(name: str, x: Tensor, axes: Shape, keepdims: bool, least_of: Shape) -> TensorSpec:
    """`least_of` are the axes over which the norm is a minimum."""
    if any(x.shape[axis] == 0 for axis in least_of):
        raise ValueError(f"core::{name}: this order is a minimum, but shape {x.shape} is empty")
    return TensorSpec(_reduced_shape(x.shape, axes, keepdims), real_dtype(inexact_dtype(x.dtype)))


def _vector_norm_rule(x: Tensor, *, axis: Axes, keepdims: bool, ord: float) -> TensorSpec:
    axes = axis_indices("linalg_vector_norm", axis, x.ndim)
    return _spec("linalg_vector_norm", x, axes, keepdims, axes if ord == -inf else ())


def _vector_norm_on_cpu(x: Any, *, axis: Axes, keepdims: bool, ord: float) -> Any:
    one_or_more: Any = axis[0] if axis and len(axis) == 1 else axis
    return np.linalg.vector_norm(x, axis=one_or_more, keepdims=keepdims, ord=ord)


def _extreme(xp: Any, sizes: Any, axis: Axes, keepdims: bool, order: float) -> Any:
    reduction = xp.sum if 0 in sizes.shape else xp.max if order > 0 else xp.min
    return reduction(sizes, axis=axis, keepdims=keepdims)


def _vector_norm(xp: Any, x: Any, *, axis: Axes, keepdims: bool, ord: float) -> Any:
    sizes = xp.abs(inexact(xp, x))
    if abs(ord) == inf:
        return _extreme(xp, sizes, axis, keepdims, ord)
    if ord == 0:
        return xp.sum(xp.cast(sizes != 0, sizes.dtype), axis=axis, keepdims=keepdims)
    return xp.sum(sizes**ord, axis=axis, keepdims=keepdims) ** (1 / ord)


def _extreme_of(sizes: Tensor, axis: Axes, order: float) -> Any:
    return (core.max if order > 0 else core.min)(sizes, axis, keepdims=True)


def _slope_of_order(x: Tensor, axis: Axes, order: float) -> Any:
    """From sizes relative to the one that weighs most, whose powers can't overflow."""
    peak = _extreme_of(abs(x.detach()), axis, order)
    at_zero = (x == 0) | (peak == 0)
    sizes = core.where(at_zero, 1, relative(abs(x), peak))
    powers = summed(core.where(at_zero, 0, sizes**order), axis, True)
    ratios = sizes / nonzero_or_one(powers) ** (1 / order)
    return core.where(at_zero, 0, core.sign(x) * ratios ** (order - 1))


def _vector_norm_gradient(grad: Tensor, x: Tensor, result: Tensor, axis: Axes, ord: float) -> Any:
    if ord == 0 or not x.size:
        return core.zeros_like(x)
    grad = unreduce(grad, x.shape, axis)
    if ord == 2:
        return direction(x, axis, unreduce(result, x.shape, axis)) * grad
    if ord == 1:
        return core.sign(x) * grad
    if abs(ord) == inf:
        sizes = abs(x.detach())
        chosen = (sizes == _extreme_of(sizes, axis, ord)) | (sizes != sizes)
        return core.sign(x) * shared(grad, chosen, axis)
    return _slope_of_order(wide(x), axis, ord) * grad


vector_norm = primitive(
    "linalg_vector_norm(Tensor x, *, int[1]? axis=None, bool keepdims=False, float ord=2)"
    " -> Tensor",
    "The norm of this order over some axes, or all. Order 0 counts the elements that are not 0.",
    rule=_vector_norm_rule,
    cpu=kernels.vector_norm.or_else(_vector_norm_on_cpu),
    portable=_vector_norm,
    derivative={"x": _vector_norm_gradient},
    batching=along_axes,
)


def _norm_axes(ndim: int, ord: float | None, axis: Axes) -> Shape:
    axes = axis_indices("linalg_norm", axis, ndim)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(
            f"core::linalg_norm is over one axis or two, got {len(axes)}. "
            "For any number, use linalg.vector_norm"
        )
    return axes


def _summed_and_compared(axes: Shape, ord: float) -> Shape:
    """Order 1 compares the columns' sums, and an infinite order the rows'."""
    return axes if abs(ord) == 1 else axes[::-1]


def _norm_rule(x: Tensor, ord: float | None, axis: Axes, keepdims: bool) -> TensorSpec:
    axes = _norm_axes(x.ndim, ord, axis)
    if ord is None or len(axes) == 1:
        return _spec("linalg_norm", x, axes, keepdims, axes if ord == -inf else ())
    if abs(ord) not in (1, 2, inf):
        raise ValueError(
            "core::linalg_norm: the order of a matrix norm is 'fro', 'nuc', 1, 2, inf or the "
            f"negative of one, got {ord}"
        )
    if abs(ord) == 2:
        lapack_dtype("core::linalg_norm", x)
    compared = axes if abs(ord) == 2 else _summed_and_compared(axes, ord)[1:]
    return _spec("linalg_norm", x, axes, keepdims, compared if ord < 0 else ())


def _norm(xp: Any, x: Any, ord: float | None, axis: Axes, keepdims: bool) -> Any:
    axes = _norm_axes(x.ndim, ord, axis)
    if ord is None or len(axes) == 1:
        return _vector_norm(xp, x, axis=axis, keepdims=keepdims, ord=2.0 if ord is None else ord)
    if abs(ord) == 2:
        values = xp.linalg.svdvals(xp.moveaxis(inexact(xp, x), axes, (-2, -1)))
        norms = _extreme(xp, values, (-1,), False, ord)
    else:
        sums = xp.sum(
            xp.abs(inexact(xp, x)), axis=_summed_and_compared(axes, ord)[0], keepdims=True
        )
        norms = _extreme(xp, sums, axes, False, ord)
    return xp.reshape(norms, _reduced_shape(x.shape, axes, keepdims))


def _norm_gradient(grad: Tensor, x: Tensor, result: Tensor, ord: float | None, axis: Axes) -> Any:
    if ord is None or not x.size or (x.ndim if axis is None else len(axis)) == 1:
        return _vector_norm_gradient(grad, x, result, axis, 2 if ord is None else ord)
    axes = _norm_axes(x.ndim, ord, axis)
    if abs(ord) == 2:
        factors = core.linalg_svd(core.moveaxis(x, axes, (-2, -1)), False)
        *batch, count = factors.S.shape
        chosen = eye_mask(count, x)[0 if ord > 0 else -1]
        grad_values = core.where(chosen, grad.reshape((*batch, 1)), 0)
        return core.moveaxis(values_gradient("linalg_norm", grad_values, factors), (-2, -1), axes)
    sums = summed(abs(wide(x.detach())), _summed_and_compared(axes, ord)[:1], True)
    chosen = (sums == _extreme_of(sums, axes, ord)) | (sums != sums)
    return core.sign(x) * shared(unreduce(grad, x.shape, axes), chosen, axes)


@by_others
def _batched_norm(batch: Batch, x: Tensor, ord: float | None, axis: Axes, keepdims: bool) -> Any:
    if axis is None and ord is None:
        return batch.of(vector_norm(x, keepdims=keepdims))
    return along_axes(batch, x)


norm = primitive(
    "linalg_norm(Tensor x, float? ord=None, int[1]? axis=None, bool keepdims=False) -> Tensor",
    """NumPy's norm: of vectors along one axis, or of matrices along two.

    With neither `ord` nor `axis` it is the Euclidean norm of all elements. The orders of a matrix
    norm are those of `matrix_norm`.
    """,
    rule=_norm_rule,
    cpu=kernels.norm.or_else(by_numpy("linalg_norm", np.linalg.norm)),
    portable=_norm,
    derivative={"x": _norm_gradient},
    batching=_batched_norm,
)


@composite("linalg_norm.named(Tensor x, str ord, int[1]? axis=None, bool keepdims=False) -> Tensor")
def _named_norm(x: Tensor, ord: str, axis: Axes, keepdims: bool) -> Any:
    count = x.ndim if axis is None else len(axis)
    if ord not in ("fro", "f", "nuc") or count != 2:
        raise ValueError(
            "core::linalg_norm: the named orders are 'fro' and 'nuc', over two axes. "
            f"Got {ord!r} over {count}"
        )
    if ord != "nuc":
        return norm(x, None, axis, keepdims)
    axes = axis_indices("linalg_norm", axis, x.ndim)
    values = core.linalg_svdvals(core.moveaxis(x, axes, (-2, -1)))
    return core.sum(values, -1).reshape(_reduced_shape(x.shape, axes, keepdims))


@composite('linalg_matrix_norm(Tensor x, *, bool keepdims=False, str ord="fro") -> Tensor')
def matrix_norm(x: Tensor, *, keepdims: bool, ord: str) -> Any:
    """The norm of each matrix.

    `ord` is 'fro'; 'nuc' for the sum of the singular values; 2 for the largest of them; 1 or inf
    for the largest sum of magnitudes in a column or a row; or -2, -1 or -inf for the smallest.
    """
    return norm(x, None if ord == "fro" else ord, (-2, -1), keepdims)


@composite("linalg_matrix_norm.numeric(Tensor x, *, bool keepdims=False, float? ord) -> Tensor")
def _numeric_matrix_norm(x: Tensor, *, keepdims: bool, ord: float | None) -> Any:
    return norm(x, ord, (-2, -1), keepdims)
