"""The latest LU factorization, kept for the solves that follow with the same matrix.

Backward has one or two of those, and a loop over time steps has many. It is found by its matrix's
contents, so no write can make it stale, and it goes when that matrix does.
"""

import weakref
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import splu

from tdispatch.backends.sparse.arrays import Array, Matrix


class _Factored(NamedTuple):
    contents: tuple[object, ...]
    factors: Any
    owner: weakref.ref[Any]


_latest: list[_Factored] = []


def solve(matrix: Matrix, sides: Array, adjoint: bool, owner: object) -> Array:
    """In the dtype of `sides`. `owner` is the array that `matrix` is, or is one of."""
    if not sides.size:
        return sides.copy()
    arrays = (matrix.indptr, matrix.indices, matrix.data)
    contents = (matrix.format, sides.dtype, *((x.dtype, x.tobytes()) for x in arrays))
    factors = next((kept.factors for kept in _latest[:] if kept.contents == contents), None)
    if factors is None:
        _latest.clear()  # first, so that two are never held at once
        factors = _factored(matrix.astype(sides.dtype).tocsc())
    _latest[:] = [_Factored(contents, factors, weakref.ref(owner, _forget))]
    solved: Array = factors.solve(sides, "H" if adjoint else "N")
    return solved


def _factored(matrix: Matrix) -> Any:
    if not np.isfinite(matrix.data).all():
        raise np.linalg.LinAlgError("core::linalg_solve: the sparse matrix has an infinity or NaN")
    try:
        return splu(matrix)
    except RuntimeError as error:
        raise np.linalg.LinAlgError(
            f"core::linalg_solve: the sparse matrix is singular, or can't be factored ({error})"
        ) from None


def _forget(owner: object) -> None:
    _latest[:] = [kept for kept in _latest if kept.owner is not owner]
