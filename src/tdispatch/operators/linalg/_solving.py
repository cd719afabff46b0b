"""Linear systems and inverses."""

from typing import Any

import numpy as np

from tdispatch._core.cpu import lapack as compiled
from tdispatch._core.formulas import conjugate
from tdispatch._core.outputs import TensorSpec
from tdispatch._core.summing import long_product, wide
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import primitive
from tdispatch.operators._rules import Shape, broadcast_shape
from tdispatch.operators.linalg._matrices import by_numpy, check_matrices, lapack_dtype
from tdispatch.operators.products import adjoint

_WAY_OUT = "For a least-squares answer, use linalg.pinv"


def _inv_rule(x: Tensor) -> TensorSpec:
    check_matrices("linalg_inv", x, square=True)
    return TensorSpec(x.shape, lapack_dtype("linalg_inv", x))


def _inv_gradient(grad: Tensor, result: Tensor) -> Any:
    inverse = adjoint(wide(result))
    return -(inverse @ grad @ inverse)


inv = primitive(
    "linalg_inv(Tensor x) -> Tensor",
    "The inverse of each matrix. A singular one raises LinAlgError.",
    shortcut=compiled.inv,
    rule=_inv_rule,
    cpu=by_numpy("linalg_inv", np.linalg.inv, _WAY_OUT),
    promotes=("x",),
    derivative={"x": _inv_gradient},
)


def _solve_rule(x1: Tensor, x2: Tensor) -> TensorSpec:
    check_matrices("linalg_solve", x1, square=True)
    dtype = np.result_type(lapack_dtype("linalg_solve", x1), lapack_dtype("linalg_solve", x2))
    size, sides = x1.shape[-1], x2.shape[-2:]
    if sides[:1] != (size,):
        raise ValueError(
            f"core::linalg_solve: for x1 of shape {x1.shape}, x2 must have shape ({size},) or "
            f"(..., {size}, K), got {x2.shape}. For a stack of vectors, pass x2[..., None]"
        )
    return TensorSpec(broadcast_shape("linalg_solve", x1.shape[:-2], x2.shape[:-2]) + sides, dtype)


def _solve_for_x2(grad: Tensor, x1: Tensor, x2_shape: Shape) -> Any:
    if len(x2_shape) == 1 and grad.ndim > 1:
        return solve(adjoint(x1), grad[..., None])[..., 0]
    return solve(adjoint(x1), grad)


def _solve_for_x1(grad: Tensor, x1: Tensor, x2_shape: Shape, result: Tensor) -> Any:
    pulled = -_solve_for_x2(wide(grad), x1, x2_shape)
    if len(x2_shape) == 1:
        return pulled[..., None] * conjugate(result)[..., None, :]
    return long_product(pulled, adjoint(result))


solve = primitive(
    "linalg_solve(Tensor x1, Tensor x2) -> Tensor",
    "The y for which x1 @ y == x2. x2 is one vector, or matrices that broadcast with those of x1.",
    shortcut=compiled.solve,
    rule=_solve_rule,
    cpu=by_numpy("linalg_solve", np.linalg.solve, _WAY_OUT),
    promotes=("x1", "x2"),
    derivative={"x1": _solve_for_x1, "x2": _solve_for_x2},
)
