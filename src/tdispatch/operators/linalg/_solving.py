"""Linear systems and inverses."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product, wide
from tdispatch._core.autograd.formulas import conjugate
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import compiled
from tdispatch.operators._rules import Shape
from tdispatch.operators.linalg._matrices import by_numpy
from tdispatch.operators.products import adjoint

_WAY_OUT = "For a least-squares answer, use linalg.pinv"


def _inv_gradient(grad: Tensor, result: Tensor) -> Any:
    inverse = adjoint(wide(result))
    return -(inverse @ grad @ inverse)


inv = compiled(
    "linalg_inv(Tensor x) -> Tensor",
    "The inverse of each matrix. A singular one raises LinAlgError.",
    cpu=kernels.inv.or_else(by_numpy("linalg_inv", np.linalg.inv, _WAY_OUT)),
    promotes=("x",),
    derivative={"x": _inv_gradient},
)


def _solve_for_x2(grad: Tensor, x1: Tensor, x2_shape: Shape) -> Any:
    if len(x2_shape) == 1 and grad.ndim > 1:
        return solve(adjoint(x1), grad[..., None])[..., 0]
    return solve(adjoint(x1), grad)


def _solve_for_x1(grad: Tensor, x1: Tensor, x2_shape: Shape, result: Tensor) -> Any:
    pulled = -_solve_for_x2(wide(grad), x1, x2_shape)
    if len(x2_shape) == 1:
        return pulled[..., None] * conjugate(result)[..., None, :]
    return long_product(pulled, adjoint(result))


solve = compiled(
    "linalg_solve(Tensor x1, Tensor x2) -> Tensor",
    "The y for which x1 @ y == x2. x2 is one vector, or matrices that broadcast with those of x1.",
    cpu=kernels.solve.or_else(by_numpy("linalg_solve", np.linalg.solve, _WAY_OUT)),
    promotes=("x1", "x2"),
    derivative={"x1": _solve_for_x1, "x2": _solve_for_x2},
)
