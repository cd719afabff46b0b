"""Matrix and tensor products."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product
from tdispatch._core.autograd.common_formulas import conjugate, matmul_for_x1, matmul_for_x2
from tdispatch._core.cpu import products as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch, by_others
from tdispatch.operators._declare import Function, compiled, composite, core
from tdispatch.operators._einsum import einsum
from tdispatch.operators._operands import written_to
from tdispatch.operators._rules import Shape, axis_indices

__all__ = ["dot", "einsum", "matmul", "tensordot", "vecdot"]


def _summable(xp: Any, x: Any) -> Any:
    """The standard multiplies no booleans. A sum of ones in floats never wraps around to 0."""
    return xp.astype(x, xp.float32) if xp.numpy_dtype(x.dtype).kind == "b" else x


def _batched_matmul(batch: Batch, x1: Tensor, x2: Tensor) -> Any:
    """With one matrix for all examples it is one large product, not a stack of small ones."""
    stays = x1.device.backend.mixes_with_cpu  # such a one need not have the kernels that reshape it
    if not batch.has(x2) and x2.ndim <= 2:
        if x1.ndim == 1 or stays:
            return matmul(batch.of(x1), x2)
        rows = core.reshape(batch.of(x1), (batch.size * prod(x1.shape[:-1]), x1.shape[-1]))
        return core.reshape(matmul(rows, x2), batch.shape)
    if not batch.has(x1) and x1.ndim <= 2 and x2.ndim == 1:
        if stays:
            return core.permute_dims(matmul(x1, core.permute_dims(batch.of(x2))))
        return matmul(batch.of(x2), core.permute_dims(x1))
    ndim = max(x1.ndim, x2.ndim, 2)
    product = matmul(batch.of(x1, ndim), batch.of(x2[:, None] if x2.ndim == 1 else x2, ndim))
    return product if product.shape == batch.shape else core.reshape(product, batch.shape)


matmul = compiled(
    "matmul(Tensor x1, Tensor x2) -> Tensor",
    "x1 @ x2. A vector counts as a row on the left and a column on the right. Stacks broadcast.",
    cpu=kernels.matmul.or_else(np.matmul),
    portable=lambda xp, x1, x2: xp.matmul(_summable(xp, x1), _summable(xp, x2)),
    promotes=("x1", "x2"),
    derivative={"x1": matmul_for_x1, "x2": matmul_for_x2},
    batching=_batched_matmul,
)


@composite("matmul.out(Tensor x1, Tensor x2, *, Tensor(a!) out) -> Tensor(a!)")
def _matmul_out(x1: Tensor, x2: Tensor, *, out: Tensor) -> Any:
    return written_to(out, matmul(x1, x2), "core::matmul")


def _vecdot(xp: Any, x1: Any, x2: Any, *, axis: int) -> Any:
    if axis != -1:  # it counts within each operand, which the standard leaves open if it is >= 0
        x1, x2 = xp.moveaxis(x1, axis, -1), xp.moveaxis(x2, axis, -1)
    return xp.vecdot(_summable(xp, x1), _summable(xp, x2))


def _vecdot_for(shape: Shape, grad: Tensor, other: Tensor, axis: int) -> Any:
    if axis == -1:
        return grad[..., None] * other
    spread = grad[..., None] * core.moveaxis(other, axis, -1)
    return core.moveaxis(spread, -1, axis % len(shape) - len(shape))


def _batched_vecdot(batch: Batch, x1: Tensor, x2: Tensor, axis: int) -> Any:
    operands = (
        (x1, x2) if axis == -1 else (core.moveaxis(x1, axis, -1), core.moveaxis(x2, axis, -1))
    )
    return vecdot(*batch.of(operands, max(x1.ndim, x2.ndim)))


vecdot = compiled(
    "vecdot(Tensor x1, Tensor x2, *, int axis=-1) -> Tensor",
    "The sum of conj(x1) * x2 along one axis. The other axes broadcast.",
    cpu=kernels.vecdot.or_else(np.vecdot),
    portable=_vecdot,
    promotes=("x1", "x2"),
    derivative={
        "x1": lambda grad, x2, x1_shape, axis: _vecdot_for(x1_shape, conjugate(grad), x2, axis),
        "x2": lambda grad, x1, x2_shape, axis: _vecdot_for(x2_shape, grad, x1, axis),
    },
    batching=_batched_vecdot,
)


@composite("vecdot.out(Tensor x1, Tensor x2, *, int axis=-1, Tensor(a!) out) -> Tensor(a!)")
def _vecdot_out(x1: Tensor, x2: Tensor, *, axis: int, out: Tensor) -> Any:
    return written_to(out, vecdot(x1, x2, axis=axis), "core::vecdot")


def _dot(xp: Any, a: Any, b: Any) -> Any:
    a, b = _summable(xp, a), _summable(xp, b)
    if not a.ndim or not b.ndim:
        return a * b
    return (
        xp.matmul(a, b) if b.ndim <= 2 else xp.tensordot(a, b, axes=((a.ndim - 1,), (b.ndim - 2,)))
    )


def _dot_for_a(grad: Tensor, b: Tensor, a_shape: Shape) -> Any:
    if not a_shape or not b.ndim:
        return grad * conjugate(b)
    if b.ndim <= 2:
        return matmul_for_x1(grad, b, a_shape)
    axes = range(grad.ndim - b.ndim + 1, grad.ndim), range(b.ndim - 1)
    return _contract(grad, conjugate(core.matrix_transpose(b)), *axes, long_product)


def _dot_for_b(grad: Tensor, a: Tensor, b_shape: Shape) -> Any:
    if not a.ndim or not b_shape:
        return grad * conjugate(a)
    if len(b_shape) <= 2:
        return matmul_for_x2(grad, a, b_shape)
    leading = range(a.ndim - 1)
    return core.matrix_transpose(_contract(grad, conjugate(a), leading, leading, long_product))


@by_others
def _batched_dot(batch: Batch, a: Any, b: Any) -> Any:
    if not getattr(a, "ndim", 0) or not getattr(b, "ndim", 0):
        a, b = (core.asarray(x, batch.example.dtype, batch.device) for x in (a, b))
        return batch.of(a * b)
    if b.ndim <= 2:
        return _batched_matmul(batch, a, b)
    return batch.of(_contract(a, b, (a.ndim - 1,), (b.ndim - 2,)))


dot = compiled(
    "dot(Tensor a, Tensor b) -> Tensor",
    "NumPy's dot: sums over the last axis of a, and the only or next to last axis of b.",
    cpu=kernels.dot.or_else(np.dot),
    portable=_dot,
    promotes=("a", "b"),
    derivative={"a": _dot_for_a, "b": _dot_for_b},
    batching=_batched_dot,
)


@lru_cache(maxsize=256)
def _contraction(
    shape1: Shape, shape2: Shape, axes1: Sequence[int], axes2: Sequence[int]
) -> tuple[Shape, ...]:
    """Each operand's order of axes and shape as a matrix, and then the result's shape."""
    for axis1, axis2 in zip(axes1, axes2, strict=True):
        kernels.check_inner_sizes("core::tensordot", shape1, axis1, shape2, axis2)
    free1 = [axis for axis in range(len(shape1)) if axis not in axes1]
    free2 = [axis for axis in range(len(shape2)) if axis not in axes2]
    rows, columns = [shape1[axis] for axis in free1], [shape2[axis] for axis in free2]
    inner = prod([shape1[axis] for axis in axes1])
    left, right = (prod(rows), inner), (inner, prod(columns))
    return (*free1, *axes1), left, (*axes2, *free2), right, (*rows, *columns)


def _contract(
    x1: Tensor, x2: Tensor, axes1: Shape | range, axes2: Shape | range, multiply: Function = dot
) -> Tensor:
    order1, shape1, order2, shape2, shape = _contraction(x1.shape, x2.shape, axes1, axes2)
    left = core.reshape(core.permute_dims(x1, order1), shape1)
    right = core.reshape(core.permute_dims(x2, order2), shape2)
    product: Tensor = core.reshape(multiply(left, right), shape)
    return product


@composite("tensordot(Tensor x1, Tensor x2, int axes=2) -> Tensor")
def tensordot(x1: Tensor, x2: Tensor, axes: int) -> Tensor:
    """Sums products over the last `axes` axes of x1 and first of x2, or two lists of axes."""
    if not 0 <= axes <= min(x1.ndim, x2.ndim):
        raise (ValueError if axes < 0 else np.exceptions.AxisError)(
            f"core::tensordot can't sum over {axes} axes of shapes {x1.shape} and {x2.shape}"
        )
    return _contract(x1, x2, range(x1.ndim - axes, x1.ndim), range(axes))


@composite("tensordot.lists(Tensor x1, Tensor x2, int[1][] axes) -> Tensor")
def _tensordot_by_lists(x1: Tensor, x2: Tensor, axes: Sequence[Sequence[int]]) -> Tensor:
    if len(axes) != 2 or len(axes[0]) != len(axes[1]):
        raise ValueError(
            f"core::tensordot: axes must be a count, or two lists of one length. Got {axes}"
        )
    axes1 = axis_indices("tensordot", axes[0], x1.ndim)
    return _contract(x1, x2, axes1, axis_indices("tensordot", axes[1], x2.ndim))
