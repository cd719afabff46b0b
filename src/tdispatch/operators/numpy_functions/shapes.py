"""Views with more axes, fewer elements or another order."""

import operator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tdispatch._core.base.observers import unobserved
from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Dtype, NotOurs, implements
from tdispatch.operators.numpy_functions._tools import along, cast, flat, read, with_ndim


def _one_or_all(results: list[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


@implements()
def atleast_1d(*arys: Tensor) -> Any:
    return _one_or_all([with_ndim(x, 1) for x in arys])


@implements()
def atleast_2d(*arys: Tensor) -> Any:
    return _one_or_all([with_ndim(x, 2) for x in arys])


@implements()
def atleast_3d(*arys: Tensor) -> Any:
    return _one_or_all([x if x.ndim > 2 else with_ndim(x, 2)[..., None] for x in arys])


@implements()
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    axis, cuts = normalize_axis_index(axis, ary.ndim), read(indices_or_sections)
    if np.ndim(cuts):
        bounds = [0, *map(operator.index, cuts), None]
    elif (count := int(cuts)) > 0:
        size, extra = divmod(ary.shape[axis], count)
        bounds = [*accumulate((size + (i < extra) for i in range(count)), initial=0)]
    else:
        raise ValueError(f"the number of sections must be positive, got {count}")
    return [ary[along(axis, start, stop)] for start, stop in pairwise(bounds)]


@implements()
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    cuts = read(indices_or_sections)
    if not np.ndim(cuts) and ary.shape[axis] % cuts:
        raise ValueError(f"an axis of size {ary.shape[axis]} has no {cuts} equal sections")
    return array_split(ary, cuts, axis)


def _needs_axes(name: str, x: Tensor, ndim: int) -> Tensor:
    if x.ndim < ndim:
        raise ValueError(f"{name} needs at least {ndim} dimensions, got shape {x.shape}")
    return x


@implements()
def hsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(_needs_axes("hsplit", ary, 1), indices_or_sections, min(ary.ndim - 1, 1))


@implements()
def vsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(_needs_axes("vsplit", ary, 2), indices_or_sections, 0)


@implements()
def dsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(_needs_axes("dsplit", ary, 3), indices_or_sections, 2)


@implements()
def fliplr(m: Tensor) -> Any:
    return core.flip(_needs_axes("fliplr", m, 2), 1)


@implements()
def flipud(m: Tensor) -> Any:
    return core.flip(_needs_axes("flipud", m, 1), 0)


@implements()
def rot90(m: Tensor, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    flipped = core.flip(m, [(), (second,), (first, second), (first,)][int(k) % 4])
    return flipped.swapaxes(first, second) if k % 2 else flipped


@implements()
def rollaxis(a: Tensor, axis: int, start: int = 0) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    if start != a.ndim:
        start = normalize_axis_index(start, a.ndim)
    return core.moveaxis(a, axis, start - (axis < start))


def _axes_in(order: str | None, a: Tensor) -> list[int]:
    """From the slowest to the fastest. "A" and "K" go by the strides, which the CPU alone shows."""
    axes = list(range(a.ndim))
    if order in (None, "C", "F"):
        return axes[::-1] if order == "F" else axes
    if order not in ("A", "K") or a.device != "cpu" or level_of(a):
        raise NotOurs
    strides, is_fortran = unobserved(lambda: (unwrap(a).strides, unwrap(a).flags.fnc))
    if order == "A":
        return axes[::-1] if is_fortran else axes
    if any(stride <= 0 < size - 1 for stride, size in zip(strides, a.shape, strict=True)):
        raise NotOurs  # and then NumPy copies
    return sorted(axes, key=lambda axis: -strides[axis])


def in_order(a: Tensor, dtype: Any, order: str | None, copy: bool | None) -> Any:
    """With this dtype and this layout, and as `copy` says."""
    if order not in ("C", "F"):
        return core.asarray(a, dtype, copy=copy)
    x = a if order == "C" else a.T
    if copy:
        laid_out = core.copy(cast(x, dtype))
    else:
        x = core.asarray(x, dtype, copy=copy)
        laid_out = core.reshape(core.ravel(x), x.shape)
        is_checked = copy is False and x.device == "cpu" and not level_of(x)
        if is_checked and not unobserved(lambda: unwrap(x).flags.c_contiguous):
            raise ValueError(f"the order {order!r} needs a copy, and copy is False")
    return laid_out if order == "C" else laid_out.T


@implements()
def reshape(a: Tensor, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    sizes = np.atleast_1d(read(shape)).tolist()
    if order == "K":
        raise ValueError("reshape takes the orders 'C', 'F' and 'A'")
    if order != "F" and _axes_in(order, a) == sorted(range(a.ndim)):
        return core.reshape(a, sizes, copy=copy)
    return core.reshape(a.T, sizes[::-1], copy=copy).T


@implements()
def ravel(a: Tensor, order: str = "C") -> Any:
    return core.ravel(core.permute_dims(a, _axes_in(order, a)))


@implements()
def copy(a: Tensor, order: str = "K", subok: bool = False) -> Any:
    return in_order(a, None, order, True)


@implements()
def diagflat(v: Tensor, k: int = 0) -> Any:
    return core.diag(flat(v), k)


@implements()
def ix_(*args: Tensor) -> tuple[Tensor, ...]:
    if any(x.ndim != 1 for x in args):
        raise ValueError(f"ix_ takes vectors, got shapes {[x.shape for x in args]}")
    vectors = [core.nonzero(x)[0] if x.dtype == bool or not x.size else x for x in args]
    return tuple(
        x[(None,) * i + (...,) + (None,) * (len(args) - i - 1)] for i, x in enumerate(vectors)
    )


@implements("ndarray.copy")
def _copy(a: Tensor, order: str = "C") -> Any:
    return copy(a, order)


@implements("ndarray.astype")
def _astype(
    a: Tensor,
    dtype: Dtype,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    if casting == "same_value" or not np.can_cast(a.dtype, dtype, casting):
        return NotImplemented
    return in_order(a, dtype, order, bool(copy) or None)
