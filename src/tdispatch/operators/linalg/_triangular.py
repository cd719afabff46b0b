"""Triangular systems, on which the derivatives of the factorizations stand too."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tdispatch._core.autograd.accurate_sums import long_product, wide
from tdispatch._core.autograd.common_formulas import adjoint, conjugate
from tdispatch._core.cpu import linalg as kernels
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import compiled, core
from tdispatch.operators._rules import Shape
from tdispatch.operators.linalg._matrices import as_columns, like_sides, scipy_dtype, side_by_side
from tdispatch.operators.linalg._solving import batched_solve

Array = Any


def _by_general_solve(xp: Any, a: Array, b: Array, lower: bool, unit_diagonal: bool) -> Array:
    """Elimination finds nothing to do in an upper triangle, so what is left is substitution.

    In a lower one it would exchange rows. That is an upper one when both axes are reversed.
    """
    if lower:
        rows = -min(b.ndim, 2)
        a, b = xp.flip(a, axis=(-2, -1)), xp.flip(b, axis=rows)
        return xp.flip(_by_general_solve(xp, a, b, False, unit_diagonal), axis=rows)
    places = xp.arange(a.shape[-1])
    a = xp.where(places[:, None] <= places, a, xp.zeros((), dtype=a.dtype))
    if unit_diagonal:
        a = xp.where(places[:, None] == places, xp.ones((), dtype=a.dtype), a)
    return xp.linalg.solve(a, b)


def solve_triangle_with(xp: Any, a: Array, b: Array, lower: bool, unit_diagonal: bool) -> Array:
    """The standard has no such function, but a backend's `overrides` may."""
    if hasattr(xp, "solve_triangle"):
        return xp.solve_triangle(a, b, lower, unit_diagonal)
    return _by_general_solve(xp, a, b, lower, unit_diagonal)


def _without_loop(a: Array, b: Array, lower: bool, unit_diagonal: bool) -> Array:
    zeros = np.argwhere(np.linalg.diagonal(a) == 0)
    if len(zeros) and not unit_diagonal:
        raise LinAlgError(
            f"core::linalg_solve_triangular: singular matrix, with 0 at place {zeros[0, -1]} of "
            "its diagonal. For a least-squares answer, use linalg.lstsq"
        )
    dtype = scipy_dtype(a.dtype, b.dtype)
    return _by_general_solve(np, a.astype(dtype), b.astype(dtype), lower, unit_diagonal)


def solve_adjoint(a: Tensor, b: Tensor, lower: bool = False, unit_diagonal: bool = False) -> Any:
    """For `a.H`. It is b that is conjugated, since that is mostly the smaller."""
    return conjugate(solve_triangle(a.mT, conjugate(b), not lower, unit_diagonal))


def _for_b(grad: Tensor, a: Tensor, b_shape: Shape, lower: bool, unit_diagonal: bool) -> Any:
    return like_sides(solve_adjoint(a, as_columns(grad, b_shape), lower, unit_diagonal), b_shape)


def _for_a(
    grad: Tensor, a: Tensor, b_shape: Shape, result: Tensor, lower: bool, unit_diagonal: bool
) -> Any:
    grad, result = (side_by_side(as_columns(x, b_shape), a) for x in (wide(grad), result))
    whole = long_product(solve_adjoint(a, -grad, lower, unit_diagonal), adjoint(result))
    return core.tril(whole, -int(unit_diagonal)) if lower else core.triu(whole, int(unit_diagonal))


solve_triangle = compiled(
    "linalg_solve_triangular(Tensor a, Tensor b, bool lower=False, bool unit_diagonal=False)"
    " -> Tensor",
    "The x for which a @ x == b, where only one triangle of a is read. See `solve_triangular`.",
    cpu=kernels.solve_triangular.or_else(_without_loop),
    portable=solve_triangle_with,
    promotes=("a", "b"),
    derivative={"a": _for_a, "b": _for_b},
    batching=batched_solve,
)
