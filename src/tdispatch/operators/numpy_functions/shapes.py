"""Views with more axes, fewer elements or another order."""

import operator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tdispatch._core.base.context import is_recording
from tdispatch._core.base.observers import unobserved
from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Dtype, NotOurs, implements
from tdispatch.operators.numpy_functions._tools import along, flat, read, with_ndim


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


def _letter(order: str | None, default: str) -> str:
    letter = default if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', got {order!r}")
    return letter


def _layout(a: Tensor) -> Any:
    """An ndarray to read the strides and flags from, or None where the backend keeps them."""
    return unobserved(unwrap, a) if a.device == "cpu" and not level_of(a) else None


def _axes_in(order: str, a: Tensor) -> list[int]:
    """From the slowest to the fastest."""
    axes = list(range(a.ndim))
    if order in ("C", "F") or sum(size > 1 for size in a.shape) < 2:
        return axes[::-1] if order == "F" else axes
    # The others go by the strides, and a transform works on a copy that may have other ones.
    if (layout := _layout(a)) is None or (a.requires_grad and is_recording()):
        raise NotOurs
    if order == "A":
        return axes[::-1] if layout.flags.fnc else axes
    if any(stride <= 0 < size - 1 for stride, size in zip(layout.strides, a.shape, strict=True)):
        raise NotOurs  # and then NumPy copies
    return sorted(axes, key=lambda axis: -layout.strides[axis])


def in_order(a: Tensor, dtype: Any, order: str | None, copy: bool | None) -> Any:
    """With this dtype and this layout, and as `copy` says."""
    order = _letter(order, "K")
    if order == "K":
        return core.asarray(a, dtype, copy=copy)
    layout = _layout(a) if order == "A" else None
    is_turned = order == "F" or (layout is not None and layout.flags.fnc)
    x = core.asarray(a.T if is_turned else a, dtype, copy=False if copy is False else None)
    if copy is False and (layout := _layout(x)) is not None and not layout.flags.c_contiguous:
        raise ValueError(f"the order {order!r} needs a copy, and copy is False")
    x = core.copy(x) if copy else core.reshape(core.ravel(x), x.shape)
    return x.T if is_turned else x


@implements()
def reshape(a: Tensor, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    sizes, order = np.atleast_1d(read(shape)).tolist(), _letter(order, "C")
    if order == "K":
        raise ValueError("reshape takes the orders 'C', 'F' and 'A'")
    if order != "F" and _axes_in(order, a) == list(range(a.ndim)):
        return core.reshape(a, sizes, copy=copy)
    return core.reshape(a.T, sizes[::-1], copy=copy).T


@implements()
def ravel(a: Tensor, order: str = "C") -> Any:
    return core.ravel(core.permute_dims(a, _axes_in(_letter(order, "C"), a)))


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
