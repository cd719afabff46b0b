"""Banded systems, in time and memory that are linear in the number of rows.

A matrix is given as LAPACK stores it: its element (i, j) is `ab[above + i - j, j]`.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tdispatch._core.autograd.accurate_sums import summed, wide
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.cpu.linalg import check_sides
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import Shape, broadcast_shape
from tdispatch.operators._scipy import from_scipy
from tdispatch.operators.linalg._matrices import as_columns, in_scipy_dtype, like_sides, scipy_dtype
from tdispatch.operators.linalg._solving import batched_solve
from tdispatch.operators.linalg._triangular import solve_triangle_with

Array = Any

_NAME = "core::linalg_solve_banded"
_PANEL = 64  # columns that the portable kernel eliminates in one step


def _spec(ab: Array, b: Array, below: int, above: int) -> TensorSpec:
    if min(below, above) < 0 or ab.ndim < 2 or ab.shape[-2] != below + above + 1:
        raise ValueError(
            f"{_NAME}: ab must have a row for the main diagonal, {below} for those below it and "
            f"{above} for those above it. Got shape {ab.shape}"
        )
    check_sides(_NAME, ab.shape, b.shape, ab.shape[-1])
    stack = broadcast_shape("linalg_solve_banded", ab.shape[:-2], b.shape[:-2])
    return TensorSpec((*stack, *b.shape[-2:]), scipy_dtype(ab.dtype, b.dtype))


def _by_scipy(ab: Array, b: Array, below: int, above: int) -> Array:
    solve = from_scipy("linalg", "tdispatch.linalg.solve_banded").solve_banded
    spec = _spec(ab, b, below, above)
    result = np.empty(spec.shape, spec.dtype)
    stack = result.shape[: result.ndim - min(b.ndim, 2)]
    ab, b = (np.broadcast_to(np.asarray(x, spec.dtype), stack + x.shape[-2:]) for x in (ab, b))
    try:
        for index in np.ndindex(stack) if result.size else ():
            if ab.shape[-1] == 1 and ab[index][above, 0] == 0:  # SciPy would divide by it
                raise LinAlgError("singular matrix")
            result[index] = solve((below, above), ab[index], b[index], check_finite=False)
    except LinAlgError as error:
        raise LinAlgError(f"{_NAME}: {error}") from None
    return result


def _dense(xp: Any, ab: Array, above: int, rows: range, columns: range) -> Array:
    """These rows and columns of the matrix."""
    band = xp.arange(above + rows.start, above + rows.stop)[:, None]
    band = band - xp.arange(columns.start, columns.stop)
    ab, part = ab[..., columns.start : columns.stop], xp.zeros((), dtype=ab.dtype)
    for index in range(ab.shape[-2]):
        part = xp.where(band == index, ab[..., index : index + 1, :], part)
    return part


def _eliminated(xp: Any, ab: Array, b: Array, below: int, above: int) -> list[tuple[Array, Array]]:
    """Blocks of rows that start at the diagonal, each with its right-hand sides.

    QR makes all but the last upper triangular, and is stable without a look at the values to choose
    pivots. Each step finishes as many rows as it eliminates columns, and hands `below` others on.
    """
    size, width, blocks = ab.shape[-1], max(_PANEL, below + above), []
    rows = range(min(width + below, size))
    a = _dense(xp, ab, above, rows, range(min(width + below + above, size)))
    sides = b[..., : rows.stop, :]
    for start in range(width, size, width):
        q, _ = xp.linalg.qr(a[..., :width], mode="complete")
        a, sides = (xp.matmul(xp.conj(xp.matrix_transpose(q)), x) for x in (a, sides))
        blocks.append((a[..., :width, :], sides[..., :width, :]))
        a, sides = a[..., width:, width:], sides[..., width:, :]
        rows = range(rows.stop, min(rows.stop + width, size))
        columns = range(start, min(start + width + below + above, size))
        if rows:
            zeros = xp.zeros((*a.shape[:-1], len(columns) - a.shape[-1]), dtype=a.dtype)
            a = xp.concat([a, zeros], axis=-1)
            a = xp.concat([a, _dense(xp, ab, above, rows, columns)], axis=-2)
            sides = xp.concat([sides, b[..., rows.start : rows.stop, :]], axis=-2)
    return [*blocks, (a, sides)]


def _by_panels(xp: Any, ab: Array, b: Array, below: int, above: int) -> Array:
    if b.ndim == 1:
        return _by_panels(xp, ab, b[:, None], below, above)[..., 0]
    stack = np.broadcast_shapes(ab.shape[:-2], b.shape[:-2])
    ab, b = (xp.broadcast_to(x, (*stack, *x.shape[-2:])) for x in in_scipy_dtype(xp, ab, b))
    if 0 in b.shape:
        return xp.zeros(b.shape, dtype=b.dtype)
    *blocks, last = _eliminated(xp, ab, b, below, above)
    found = [xp.linalg.solve(*last)]
    for a, sides in reversed(blocks):
        triangle, coupling = a[..., : a.shape[-2]], a[..., a.shape[-2] :]
        sides = sides - xp.matmul(coupling, found[-1][..., : coupling.shape[-1], :])
        found.append(solve_triangle_with(xp, triangle, sides, False, False))
    return xp.concat(found[::-1], axis=-2)


def _overlap(size: int, offset: int) -> tuple[slice, slice]:
    """The rows and the columns of the diagonal that lies `offset` below the main one."""
    length = max(size - abs(offset), 0)
    row, column = min(max(offset, 0), size), min(max(-offset, 0), size)
    return slice(row, row + length), slice(column, column + length)


def _as_band(values: Tensor, places: slice, size: int) -> Any:
    """A row of `ab`, with zeros in its corner, which is no part of the matrix."""
    widths = [(0, 0)] * (values.ndim - 1) + [(places.start, size - places.stop)]
    return core.pad(values, widths)


def _solve_adjoint(ab: Tensor, b: Tensor, below: int, above: int) -> Any:
    size, bands = ab.shape[-1], []
    for offset in range(below, -above - 1, -1):
        rows, columns = _overlap(size, offset)
        bands.append(_as_band(ab[..., above + offset, columns], rows, size))
    return solve_band(conjugate(core.stack(bands, axis=-2)), b, above, below)


def _for_b(grad: Tensor, ab: Tensor, b_shape: Shape, below: int, above: int) -> Any:
    return like_sides(_solve_adjoint(ab, as_columns(grad, b_shape), below, above), b_shape)


def _for_ab(
    grad: Tensor, ab: Tensor, b_shape: Shape, result: Tensor, below: int, above: int
) -> Any:
    """The diagonals of `-pulled @ result.H`, without the rest of it."""
    pulled = _solve_adjoint(ab, -as_columns(wide(grad), b_shape), below, above)
    size, solution, bands = ab.shape[-1], conjugate(as_columns(result, b_shape)), []
    for offset in range(-above, below + 1):
        rows, columns = _overlap(size, offset)
        products = pulled[..., rows, :] * solution[..., columns, :]
        bands.append(_as_band(summed(products, (-1,)), columns, size))
    return core.stack(bands, axis=-2)


solve_band = primitive(
    "linalg_solve_banded(Tensor ab, Tensor b, int below, int above) -> Tensor",
    "The x for which a @ x == b, where the rows of ab are a's diagonals. See `solve_banded`.",
    rule=_spec,
    cpu=_by_scipy,
    portable=_by_panels,
    derivative={"ab": _for_ab, "b": _for_b},
    batching=batched_solve,
)
