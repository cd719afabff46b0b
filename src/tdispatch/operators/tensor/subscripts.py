"""NumPy's indexing, as a view by the basic part of an index and a gather by the rest."""

import operator
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.base.keys import device_for_data
from tdispatch._core.base.messages import describe
from tdispatch._core.base.nested_lists import pinned
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.protocols.slots import fill_indexing
from tdispatch._core.protocols.subscripts import Subscripts
from tdispatch._core.tensors.batched import level_of, values_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import wrap_borrowed
from tdispatch.operators._declare import core
from tdispatch.operators.indexing import check_bounds, gather, getitem, scatter_, setitem


class _Selection(NamedTuple):
    """`gather(view, indices)` has the indices' axes first. NumPy puts `before` others ahead."""

    view: Tensor
    indices: list[Tensor]
    before: int
    axes: list[int]  # those of the indexed tensor that `indices` stand for

    def check_bounds(self) -> None:
        """After an operator has refused an index: it counts the view's axes, not the user's."""
        for index, axis, size in zip(self.indices, self.axes, self.view.shape, strict=False):
            if index.device == "cpu" and index.size:
                check_bounds(values_of(index), axis, size)


def _item(item: Any) -> Any:
    """One item of an index as an int, a slice of ints, None, `...`, or a Tensor."""
    if item is None or item is ... or type(item) is int:
        return item
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if isinstance(item, list | tuple) and tensors_in(item):
        item = core.asarray(item)
    elif isinstance(item, list | tuple | range | bool | np.bool):
        item = np.asarray(pinned(item))
        item = item if item.size else item.astype(np.intp)
    elif _is_integer(item):
        return operator.index(item)
    if isinstance(item, np.ndarray) and item.dtype.kind not in "biu":
        index = None  # a Tensor may not even hold its dtype
    else:
        index = item if isinstance(item, Tensor) else wrap_borrowed(item)
    if index is None or index.dtype.kind not in "biu":
        raise IndexError(
            "an index is made of integers, slices, None, ..., and integer or bool arrays. "
            f"Got {describe(item)}"
        )
    return index


def _is_integer(item: Any) -> bool:
    """An array has `__index__` too, but indexes as an array."""
    is_plain = hasattr(item, "__index__") and not hasattr(item, "shape")
    return is_plain or isinstance(item, np.integer)


def _items(index: Any) -> tuple[Any, ...]:
    return tuple(map(_item, index)) if isinstance(index, tuple) else (_item(index),)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype.kind == "b"


def _select(x: Tensor, items: tuple[Any, ...]) -> _Selection:
    taken = sum(
        item.ndim if _is_mask(item) else item is not None and item is not ... for item in items
    )
    if taken > x.ndim:
        raise IndexError(f"too many indices, {taken}, for a tensor of shape {x.shape}")
    basic: list[Any] = []
    indices: list[Tensor] = []
    axes: list[int] = []  # those of the view that `indices` stand for
    sources: list[int] = []  # and those of x
    places: list[tuple[int, int]] = []  # of each int and array: in the index, and in the view
    source = target = 0
    for place, item in enumerate(items):
        if isinstance(item, Tensor | int):
            places.append((place, target))
        if not isinstance(item, Tensor):
            basic.append(item)
            count = x.ndim - taken if item is ... else 1
            source += count * (item is not None)
            target += count * (not isinstance(item, int))
            continue
        found = _mask_indices(item, x.shape[source:], source) if _is_mask(item) else [item]
        adds_axis = _is_mask(item) and item.ndim == 0
        basic += [None if adds_axis else slice(None)] * len(found)
        indices += found
        axes += range(target, target + len(found))
        sources += range(source, source + len(found))
        source, target = source + len(found) * (not adds_axis), target + len(found)
    view = x if all(item == slice(None) for item in basic) else getitem(x, tuple(basic))
    if axes != list(range(len(axes))):
        others = [axis for axis in range(view.ndim) if axis not in axes]
        view = core.permute_dims(view, axes + others)
    side_by_side = places[-1][0] - places[0][0] == len(places) - 1
    return _Selection(view, indices, places[0][1] if side_by_side else 0, sources)


def _mask_indices(mask: Tensor, shape: tuple[int, ...], axis: int) -> list[Tensor]:
    if any(size not in (0, wanted) for size, wanted in zip(mask.shape, shape, strict=False)):
        raise IndexError(
            f"a mask of shape {mask.shape} does not match the sizes {shape[: mask.ndim]} "
            f"from axis {axis} on"
        )
    return list(core.nonzero(mask if mask.ndim else mask[None]))


def _swapped(x: Tensor, first: int, second: int) -> Any:
    """A view in which the `first` leading axes and the next `second` have changed places."""
    both = first + second
    return core.permute_dims(x, [*range(first, both), *range(first), *range(both, x.ndim)])


def __getitem__(x: Tensor, index: Any) -> Any:
    items = _items(index)
    if not any(isinstance(item, Tensor) for item in items):
        return getitem(x, items)
    view, indices, before, _ = selection = _select(x, items)
    try:
        result = gather(view, indices)
    except IndexError:
        selection.check_bounds()
        raise
    return _swapped(result, result.ndim - view.ndim + len(indices), before) if before else result


def __setitem__(x: Tensor, index: Any, value: Any) -> None:
    items = _items(index)
    if isinstance(value, list | tuple | range):
        value = core.asarray(value, x.dtype, device_for_data(x.device))
    elif not isinstance(value, Tensor | np.generic | int | float | complex):
        value = _as_value(value)
    tensors = [item for item in items if isinstance(item, Tensor)]
    if not tensors:
        setitem(x, items, value)
    elif len(tensors) == 1 and level_of(tensors[0]) and _is_mask(tensors[0]):
        _fill_by_batched_mask(x, items, tensors[0], value)
    elif _fills_by_mask(x, items, value):
        mask = items[0].reshape(items[0].shape + (1,) * (x.ndim - items[0].ndim))
        filler = core.asarray(value, x.dtype, None if isinstance(value, Tensor) else x.device)
        setitem(x, ..., core.where(mask, filler, x))
    else:
        selection = _select(x, items)
        value = _arranged(value, selection)
        try:
            scatter_(selection.view, selection.indices, value)
        except IndexError:
            selection.check_bounds()
            raise


def _as_value(value: Any) -> Tensor:
    tensor = wrap_borrowed(value)
    if tensor is None:
        raise TypeError(f"can't assign {describe(value)} to a tensor's elements")
    return tensor


def _fill_by_batched_mask(x: Tensor, items: tuple[Any, ...], mask: Tensor, value: Any) -> None:
    """Its elements can't be counted. The view and the value's axes are the same for any mask."""
    blank = core.zeros(mask.shape, mask.dtype)
    selection = _select(x, tuple(blank if item is mask else item for item in items))
    value = _arranged(value, selection)
    core.masked_scatter_(selection.view, mask if mask.ndim else mask[None], value)


def _fills_by_mask(x: Tensor, items: tuple[Any, ...], value: Any) -> bool:
    """Off the CPU, one value for a mask is a `where`: nobody has to count the mask's elements."""
    mask = items[0]
    is_one_value = not isinstance(value, Tensor) or value.ndim == 0
    if x.device == "cpu" or len(items) > 1 or not _is_mask(mask) or not is_one_value:
        return False
    return bool(mask.device == x.device and mask.shape == x.shape[: mask.ndim])


def _arranged(value: Any, selection: _Selection) -> Any:
    """A value that broadcasts to NumPy's selection, as one that does to `gather`'s."""
    view, indices, before, _ = selection
    if not (before and isinstance(value, Tensor) and value.ndim):
        return value
    ndim = max(index.ndim for index in indices) + view.ndim - len(indices)
    extra = value.ndim - ndim
    if extra > 0 and any(size != 1 for size in value.shape[:extra]):
        return value  # for `scatter_` to refuse
    value = value.reshape(value.shape[extra:] if extra > 0 else (1,) * -extra + value.shape)
    return _swapped(value, before, ndim - view.ndim + len(indices))


_subscripts = Subscripts(core, __getitem__, __setitem__)
fill_indexing(getitem, setitem, _subscripts.get, _subscripts.set)
