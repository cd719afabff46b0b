"""SciPy's signatures for the solvers, on top of operators that have few options.

They take what SciPy's take, lists too. An `overwrite_*` is a permission, and none is made use of.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core
from tdispatch.operators._operands import as_tensors
from tdispatch.operators.linalg._banded import solve_band
from tdispatch.operators.linalg._exponential import exponential
from tdispatch.operators.linalg._factors import cholesky
from tdispatch.operators.linalg._least_squares import least_squares
from tdispatch.operators.linalg._matrices import as_columns, like_sides, scipy_dtype
from tdispatch.operators.linalg._triangular import solve_adjoint, solve_triangle


def _operands(name: str, check_finite: bool, **values: Any) -> list[Tensor]:
    tensors = as_tensors(list(values.values()))
    for key, x in zip(values, tensors, strict=True):
        if check_finite and peek_any(~core.all(core.isfinite(x))):
            raise ValueError(f"linalg.{name}: {key} must not contain infs or NaNs")
    return tensors


def solve_triangular(
    a: Any,
    b: Any,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x for which a @ x == b. With `trans` it is a.T (1 or "T") or a.H (2 or "C") instead.

    Only the upper or the `lower` triangle of a is read, and with `unit_diagonal` its diagonal is
    taken for ones. What is not read gets the gradient 0. b is one vector, or matrices that
    broadcast with those of a.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(
            f"linalg.solve_triangular: trans is 0, 1, 2, 'N', 'T' or 'C', got {trans!r}"
        )
    a, b = _operands("solve_triangular", check_finite, a=a, b=b)
    lower, unit_diagonal = bool(lower), bool(unit_diagonal)
    if trans in (0, "N") or a.ndim < 2:
        x: Tensor = solve_triangle(a, b, lower, unit_diagonal)
    elif trans in (1, "T"):
        x = solve_triangle(a.mT, b, not lower, unit_diagonal)
    else:
        x = solve_adjoint(a, b, lower, unit_diagonal)
    return x


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """The upper or the `lower` factor of `cholesky`, and `lower`: the pair that `cho_solve` takes.

    Only that triangle of a is read. The gradient is Hermitian, and needs an a that is.
    """
    (a,) = _operands("cho_factor", check_finite, a=a)
    a = a if a.ndim > 1 else a.reshape((1, a.size))
    return cholesky(core.astype(a, scipy_dtype(a.dtype), copy=False), upper=not lower), lower


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """The x for which a @ x == b, from what `cho_factor(a)` gave. Only c's triangle is read."""
    c, lower = c_and_lower
    c, b = _operands("cho_solve", check_finite, c=c, b=b)
    if c.ndim > 2 and b.ndim == 1:  # or the second solve would take the vectors for a matrix
        return like_sides(cho_solve((c, lower), b[:, None], check_finite=False), b.shape)
    if lower or c.ndim < 2:
        x: Tensor = solve_adjoint(c, solve_triangle(c, b, True), True)
    else:
        x = solve_triangle(c, solve_adjoint(c, b))
    return x


def solve_banded(
    l_and_u: Sequence[int],
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """The x for which a @ x == b, where a has l diagonals below its main one and u above.

    `ab[u + i - j, j]` is `a[i, j]`. The corners of ab are not read, and get the gradient 0. Time
    and memory are linear in the number of rows, for the gradient too.
    """
    below, above = l_and_u
    x: Tensor = solve_band(*_operands("solve_banded", check_finite, ab=ab, b=b), below, above)
    return x


def _residues(a: Tensor, b: Tensor, x: Tensor, rank: Tensor) -> Any:
    """None are given unless a is tall and of full rank. In a stack, the others' are NaN."""
    (rows, columns), deficient = a.shape[-2:], rank < a.shape[-1]
    is_deficient = peek_any(deficient)
    if columns and (rows <= columns or (is_deficient and not peek_any(~deficient))):
        return None
    x = as_columns(x, b.shape)
    # On the right, one matrix for a whole stack gets one gradient, and not a stack of them.
    misses = as_columns(b, b.shape) - ((x.mT @ a.mT).mT if a.ndim == 2 < x.ndim else a @ x)
    squares = core.sum(core.real(misses * conjugate(misses)), -2)
    if is_deficient is not False:
        squares = core.where(deficient[..., None], np.nan, squares)
    return like_sides(squares, b.shape)


def lstsq(
    a: Any,
    b: Any,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: Literal["gelsd", "gelsy", "gelss"] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Any]:
    """The shortest x that brings a @ x closest to b, the residues, a's rank and singular values.

    Singular values up to `cond` times the largest count as 0, by default up to epsilon times. The
    gradient holds their number fixed. The residues are each column's sum of `abs(b - a @ x) ** 2`,
    and are empty unless a has more rows than columns, and full rank. Every `lapack_driver` solves
    as "gelsd" does, but "gelsy" gives no residues, and None for the singular values.
    """
    if lapack_driver not in (None, "gelsd", "gelsy", "gelss"):
        raise ValueError(
            f"linalg.lstsq: lapack_driver is 'gelsd', 'gelsy' or 'gelss', got {lapack_driver!r}"
        )
    a, b = _operands("lstsq", check_finite, a=a, b=b)
    x, rank, values = least_squares(a, b, cond)
    residues = None if lapack_driver == "gelsy" else _residues(a, b, x, rank)
    if residues is None:
        residues = core.zeros((*rank.shape, 0), x.dtype, device=x.device)
    return x, residues, rank, None if lapack_driver == "gelsy" else values


def expm(A: Any) -> Tensor:
    """The exponential of each matrix: the sum of `matrix_power(A, k) / k!`."""
    (a,) = as_tensors([A])
    result: Tensor = exponential(a.reshape((1, 1)) if a.size == 1 and a.ndim < 2 else a)
    return result
