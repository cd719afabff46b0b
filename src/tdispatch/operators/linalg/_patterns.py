"""Matrices that repeat or arrange given elements, with SciPy's signatures."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._operands import as_tensors
from tdispatch.operators._rules import broadcast_shape


def block_diag(*arrs: Any) -> Tensor:
    """The matrices along a diagonal, amid zeros. A vector is a row, and stacks broadcast."""
    blocks = [x if x.ndim > 1 else x.reshape((1, x.size)) for x in as_tensors(arrs or [[]])]
    stack = broadcast_shape("linalg_block_diag", *(x.shape[:-2] for x in blocks))
    shape = (*stack, sum(x.shape[-2] for x in blocks), sum(x.shape[-1] for x in blocks))
    dtype = np.result_type(*(x.dtype for x in blocks))
    result: Tensor = core.zeros(shape, dtype, device=blocks[0].device)
    row = column = 0
    for block in blocks:
        height, width = block.shape[-2:]
        result[..., row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return result


def _vectors(*values: Any) -> list[Tensor]:
    """Stacks of vectors, broadcast to one stack."""
    vectors = [x if x.ndim else x[None] for x in as_tensors(values)]
    stack = np.broadcast_shapes(*(x.shape[:-1] for x in vectors))
    return [core.broadcast_to(x, (*stack, x.shape[-1])) for x in vectors]


def _windows(line: Tensor, rows: int, columns: int) -> Tensor:
    """`line[i + j]` in row i and column j. It may be a view of a larger temporary.

    Repeats of the line are cut into rows that are one element longer, so each starts one later.
    """
    stack, length = line.shape[:-1], line.shape[-1]
    if rows > columns:
        return _windows(line, columns, rows).mT
    if not rows:
        return line[..., :0].reshape((*stack, 0, columns))
    repeats = core.broadcast_to(line[..., None, :], (*stack, rows + 1, length))
    flat: Tensor = repeats.reshape((*stack, (rows + 1) * length))[..., : rows * (length + 1)]
    return flat.reshape((*stack, rows, length + 1))[..., :columns]


def toeplitz(c: Any, r: Any = None) -> Tensor:
    """Constant along each diagonal. The first column is c, and the first row r or conj(c).

    `r[0]` is not read. The last axis holds the vectors, and the others broadcast.
    """
    column, row = _vectors(c, c if r is None else r)
    rest = conjugate(row[..., 1:]) if r is None else row[..., 1:]
    line = core.concat([column[..., ::-1], rest], axis=-1)
    return _windows(line, column.shape[-1], row.shape[-1])[..., ::-1, :].copy()


def hankel(c: Any, r: Any = None) -> Tensor:
    """Constant along each antidiagonal. The first column is c, and the last row r or zeros.

    `r[0]` is not read. The last axis holds the vectors, and the others broadcast.
    """
    column, row = _vectors(c, c if r is None else r)
    rest = core.zeros_like(row[..., 1:]) if r is None else row[..., 1:]
    line = core.concat([column, rest], axis=-1)
    return _windows(line, column.shape[-1], row.shape[-1]).copy()


def circulant(c: Any) -> Tensor:
    """The first column is c, and each other is the one before it, rolled down by one."""
    (column,) = _vectors(c)
    return toeplitz(column, core.roll(column[..., ::-1], 1, -1))
