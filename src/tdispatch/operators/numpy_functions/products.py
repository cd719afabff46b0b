"""Products of vectors and matrices."""

from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Out, implements
from tdispatch.operators.numpy_functions._tools import flat, with_ndim


@implements()
def dot(a: Tensor, b: Tensor, out: Out = None) -> Any:
    return core.dot(a, b)


@implements()
def outer(a: Tensor, b: Tensor, out: Out = None) -> Any:
    return flat(a)[:, None] * flat(b)


@implements()
def inner(a: Tensor, b: Tensor, /) -> Any:
    return core.tensordot(a, b, [[-1], [-1]]) if a.ndim and b.ndim else core.dot(a, b)


@implements()
def vdot(a: Tensor, b: Tensor, /) -> Any:
    return core.vecdot(flat(a), flat(b))


@implements()
def kron(a: Tensor, b: Tensor) -> Any:
    ndim = max(a.ndim, b.ndim)
    a, b = with_ndim(a, ndim), with_ndim(b, ndim)
    blocks = core.expand_dims(a, range(1, 2 * ndim, 2)) * core.expand_dims(b, range(0, 2 * ndim, 2))
    return core.reshape(blocks, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements()
def cross(
    a: Tensor, b: Tensor, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = core.moveaxis(a, axisa, -1), core.moveaxis(b, axisb, -1)
    if 2 in (a.shape[-1], b.shape[-1]):
        np.cross(np.zeros(a.shape[-1:]), np.zeros(b.shape[-1:]))  # NumPy warns, or later refuses
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (core.pad(x, {-1: (0, 1)}) if x.shape[-1] == 2 else x for x in (a, b))
    return core.moveaxis(ops.core.linalg_cross(a, b), -1, axisc)


def _cheapest_cuts(sizes: list[int]) -> dict[tuple[int, int], tuple[int, int]]:
    """For each run of matrices, the fewest multiplications, and where it is cut for those."""
    best = {(i, i + 1): (0, i) for i in range(len(sizes) - 1)}
    for length in range(2, len(sizes)):
        for i in range(len(sizes) - length):
            j = i + length
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )
    return best


@implements("linalg.multi_dot")
def multi_dot(arrays: list[Tensor], *, out: Out = None) -> Any:
    if len(arrays) < 2:
        raise ValueError(f"multi_dot needs two arrays or more, got {len(arrays)}")
    if len(arrays) == 2:
        return core.dot(*arrays)
    first, *inside, last = arrays
    if any(x.ndim != 2 for x in inside) or not {first.ndim, last.ndim} <= {1, 2}:
        raise np.linalg.LinAlgError("multi_dot takes matrices, or a vector at either end")
    rows = [len(with_ndim(first, 2)), *map(len, arrays[1:])]
    best = _cheapest_cuts([*rows, last.shape[1] if last.ndim == 2 else 1])

    def product(i: int, j: int) -> Any:
        cut = best[i, j][1]
        return arrays[i] if j == i + 1 else product(i, cut) @ product(cut, j)

    return product(0, len(arrays))
