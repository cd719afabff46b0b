"""Linear systems and inverses."""

from math import prod
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product, wide
from tdispatch._core.autograd.common_formulas import adjoint, conjugate
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import Batch, on_last_axes
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._rules import Shape
from tdispatch.operators.linalg._definite import definite_factor
from tdispatch.operators.linalg._matrices import as_columns, by_numpy, like_sides, side_by_side

_WAY_OUT = "For a least-squares answer, use linalg.lstsq or linalg.pinv"


def _inv_gradient(grad: Tensor, result: Tensor) -> Any:
    inverse = adjoint(wide(result))
    return -(inverse @ grad @ inverse)


inv = compiled(
    "linalg_inv(Tensor x) -> Tensor",
    "The inverse of each matrix. A singular one raises LinAlgError.",
    cpu=kernels.inv.or_else(by_numpy("linalg_inv", np.linalg.inv, _WAY_OUT)),
    promotes=("x",),
    derivative={"x": _inv_gradient},
    batching=on_last_axes,
)


@np.errstate(under="ignore")  # as within LAPACK
def _solve_for_x2(grad: Tensor, x1: Tensor, x2_shape: Shape) -> Any:
    if (lower := definite_factor(x1)) is not None:
        halfway = core.linalg_solve_triangular(lower, as_columns(grad, x2_shape), True)
        return like_sides(core.linalg_solve_triangular(adjoint(lower), halfway), x2_shape)
    if len(x2_shape) == 1 and grad.ndim > 1:
        return solve(adjoint(x1), grad[..., None])[..., 0]
    return solve(adjoint(x1), grad)


def _solve_for_x1(grad: Tensor, x1: Tensor, x2_shape: Shape, result: Tensor) -> Any:
    if len(x2_shape) > 1:
        grad, result = side_by_side(grad, x1), side_by_side(result, x1)
    pulled = -_solve_for_x2(wide(grad), x1, x2_shape)
    if len(x2_shape) == 1:
        return pulled[..., None] * conjugate(result)[..., None, :]
    return long_product(pulled, adjoint(result))


def batched_solve(batch: Batch, a: Tensor, b: Tensor, *options: Any) -> Any:
    """One matrix for all examples is factored once, with each of theirs as more columns."""
    b = b[:, None] if b.ndim == 1 else b
    if batch.has(a) or a.ndim > 2:
        return batch.op(*batch.of((a, b), max(a.ndim, b.ndim)), *options).reshape(batch.shape)
    sides = core.moveaxis(batch.of(b), -2, 0)
    found = batch.op(a, sides.reshape((len(sides), prod(sides.shape[1:]))), *options)
    return core.moveaxis(found.reshape(sides.shape), 0, -2).reshape(batch.shape)


solve = compiled(
    "linalg_solve(Tensor x1, Tensor x2) -> Tensor",
    "The y for which x1 @ y == x2. x2 is one vector, or matrices that broadcast with those of x1.",
    cpu=kernels.solve.or_else(by_numpy("linalg_solve", np.linalg.solve, _WAY_OUT)),
    promotes=("x1", "x2"),
    derivative={"x1": _solve_for_x1, "x2": _solve_for_x2},
    batching=batched_solve,
)
