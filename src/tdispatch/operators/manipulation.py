"""Shifting, repeating and padding."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.autograd.accurate_sums import summed
from tdispatch._core.cpu import joining
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import along_axis_or_flat
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._rules import Shape, axis_index

__all__ = ["pad", "repeat", "roll", "tile"]

Array = Any


def _roll(xp: Any, x: Array, shifts: Shape, axes: Shape | None) -> Array:
    if 0 in x.shape or not x.ndim:
        return x
    if axes is None:
        return xp.reshape(_roll(xp, xp.reshape(x, (-1,)), shifts, (0,)), x.shape)
    for position in range(len(axes) if len(shifts) == 1 else len(shifts)):
        axis = axes[position % len(axes)] % x.ndim
        x = xp.roll(x, shifts[position % len(shifts)] % x.shape[axis], axis=axis)
    return x


roll = compiled(
    "roll(Tensor x, int[1] shift, int[1]? axis=None) -> Tensor",
    "A copy with the elements rotated along these axes; by default as one flat sequence.",
    cpu=joining.roll,
    portable=_roll,
    derivative={"x": lambda grad, shift, axis: roll(grad, [-step for step in shift], axis)},
    batching=along_axis_or_flat,
)


@lru_cache(maxsize=256)
def _tiling(shape: Shape, repetitions: Shape) -> tuple[Shape, Shape, Shape]:
    """The shape with an axis for each repetition, with those axes filled, and with them merged."""
    if min(repetitions, default=0) < 0:
        raise ValueError(f"core::tile: repetitions must not be negative, got {repetitions}")
    extra = len(repetitions) - len(shape)
    pairs = list(zip((1,) * -extra + repetitions, (1,) * extra + shape, strict=True))
    once: Shape = ()
    repeated: Shape = ()
    for count, size in pairs:
        once += (size,) if count == 1 else (1, size)
        repeated += (size,) if count == 1 else (count, size)
    return once, repeated, tuple(count * size for count, size in pairs)


@composite("tile(Tensor x, int[1] repetitions) -> Tensor")
def tile(x: Tensor, repetitions: Shape) -> Any:
    """The whole of x, so many times along each axis. The shorter of the two gets leading ones."""
    once, repeated, merged = _tiling(x.shape, repetitions)
    return core.reshape(core.broadcast_to(core.reshape(x, once), repeated), merged, copy=True)


def _split_at(shape: Shape, axis: int | None) -> tuple[Shape, int, Shape]:
    """The sizes before an axis, along it and after it. Without an axis, all are one."""
    if axis is None or not shape:
        return (), math.prod(shape), ()
    axis %= len(shape)
    return shape[:axis], shape[axis], shape[axis + 1 :]


def _repeat(xp: Any, x: Array, repeats: int, axis: int | None) -> Array:
    before, size, after = _split_at(x.shape, axis)
    once = xp.reshape(x, (*before, size, 1, *after))
    runs = xp.broadcast_to(once, (*before, size, repeats, *after))
    return xp.reshape(xp.asarray(runs, copy=True), (*before, size * repeats, *after))


def _repeat_derivative(grad: Tensor, x_shape: Shape, repeats: int, axis: int | None) -> Any:
    before, size, after = _split_at(x_shape, axis)
    runs = grad.reshape((*before, size, repeats, *after))
    return summed(runs, (len(before) + 1,)).reshape(x_shape)


repeat = compiled(
    "repeat(Tensor x, int repeats, int? axis=None) -> Tensor",
    """Each slice of x along an axis, so many times in a row; by default each element.

    `repeats` is one count, or a list or tensor with one for each slice, which is read on the host.
    """,
    cpu=joining.repeat,
    portable=_repeat,
    derivative={"x": _repeat_derivative},
    batching=along_axis_or_flat,
)


@composite("repeat.each(Tensor x, Any repeats, int? axis=None) -> Tensor")
def _repeat_each(x: Tensor, repeats: Any, axis: int | None) -> Any:
    if axis is not None:
        axis_index("repeat", axis, max(x.ndim, 1))
    size = _split_at(x.shape, axis)[1]
    counts = _counts(repeats, size)
    if counts.size == 1:
        return repeat.default(x, counts.item(), axis)
    return core.take(x, np.repeat(np.arange(size), counts), axis)


def _counts(repeats: Any, size: int) -> Array:
    given = core.asarray(repeats)
    if given.size and given.dtype.kind not in "biu":
        raise TypeError(f"core::repeat: repeats must be integers, got {given.dtype}")
    if given.shape not in ((), (1,), (size,)):
        raise ValueError(
            f"core::repeat needs one count or {size}, got repeats of shape {given.shape}"
        )
    counts = core.asarray(given, np.intp, "cpu").numpy()
    if counts.min(initial=0) < 0:
        raise ValueError(f"core::repeat: repeats must not be negative, got {counts.min()}")
    return counts


def _mirrored(places: Array, period: int, pivot: int) -> Array:
    return np.minimum(places % period, pivot - places % period)


# From places outside an axis of this size, the places inside that they copy.
_SOURCES: dict[str, Any] = {
    "reflect": lambda places, size: _mirrored(places, max(2 * size - 2, 1), 2 * size - 2),
    "symmetric": lambda places, size: _mirrored(places, 2 * size, 2 * size - 1),
    "wrap": lambda places, size: places % size,
}
_MODES = ("constant", "edge", *_SOURCES)

Widths = tuple[tuple[int, ...], ...]  # before and after each axis
Index = tuple[Any, ...]


def _check_pairs(name: str, shape: Shape, ndim: int) -> None:
    sizes = zip(shape[::-1], (2, ndim), strict=False)
    if len(shape) > 2 or any(size not in (1, wanted) for size, wanted in sizes):
        raise ValueError(
            f"core::pad: {name} must be one value, one (before, after) pair, or a pair for each "
            f"of {ndim} axes. Got shape {shape}"
        )


def _widths(pad_width: Any, ndim: int) -> Widths:
    if type(pad_width) is int and pad_width >= 0:
        return ((pad_width, pad_width),) * ndim
    if isinstance(pad_width, dict):
        by_axis = {axis_index("pad", axis, ndim): width for axis, width in pad_width.items()}
        return tuple(_widths(by_axis.get(axis, 0), 1)[0] for axis in range(ndim))
    given = core.asarray(pad_width, device="cpu")
    if given.dtype.kind not in "iu":
        raise TypeError(f"core::pad: pad_width must be integers, got {given.dtype}")
    _check_pairs("pad_width", given.shape, ndim)
    widths: list[list[int]] = core.broadcast_to(given, (max(ndim, 1), 2)).tolist()[:ndim]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"core::pad: pad_width must not be negative, got {widths}")
    return tuple(map(tuple, widths))


class _Border(NamedTuple):
    """One end of one axis. It spans the earlier axes' borders, so corners come from the later."""

    axis: int
    side: int
    places: range  # along the axis, counted from the first element that is not padding
    target: Index
    inside: Index  # what lies between this border and the opposite one
    edge: Index  # the nearest layer of that


@lru_cache(maxsize=256)
def _padding(sizes: Shape, widths: Widths) -> tuple[Shape, Index, list[_Border]]:
    """The result's shape, where the elements go in it, and its borders in filling order."""
    middle = [slice(pair[0], pair[0] + size) for size, pair in zip(sizes, widths, strict=True)]

    def layers(axis: int, start: int, stop: int) -> Index:
        along = slice(widths[axis][0] + start, widths[axis][0] + stop)
        return (*[slice(None)] * axis, along, *middle[axis + 1 :])

    borders = []
    for axis, (size, (before, after)) in enumerate(zip(sizes, widths, strict=True)):
        for side, (start, stop, edge) in enumerate(
            [(-before, 0, 0), (size, size + after, size - 1)]
        ):
            if start < stop:
                indices = (
                    layers(axis, start, stop),
                    layers(axis, 0, size),
                    layers(axis, edge, edge + 1),
                )
                borders.append(_Border(axis, side, range(start, stop), *indices))
    shape = tuple(size + sum(pair) for size, pair in zip(sizes, widths, strict=True))
    return shape, (*middle, ...), borders


@composite(
    'pad(Tensor array, Any pad_width, str mode="constant", *, Any constant_values=None) -> Tensor'
)
def pad(array: Tensor, pad_width: Any, mode: str, *, constant_values: Any) -> Any:
    """A copy with more elements before and after each axis.

    `pad_width` is one width, one (before, after) pair, a pair for each axis, or a dict by axis.
    The modes are "constant", "edge", "reflect", "symmetric" and "wrap". `constant_values`, 0 by
    default, is one value or pairs likewise, and gradients flow to it.
    """
    if mode not in _MODES:
        raise ValueError(f"core::pad has no mode {mode!r}. It has {', '.join(_MODES)}")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f"core::pad: mode {mode!r} takes no constant_values")
    sizes = array.shape
    shape, middle, borders = _padding(sizes, _widths(pad_width, array.ndim))
    if constant_values is not None:
        values = core.asarray(constant_values, device=array.device)
        _check_pairs("constant_values", values.shape, array.ndim)
        values = core.broadcast_to(values, (max(array.ndim, 1), 2))
    padded = core.empty(shape, array.dtype, device=array.device)
    padded[middle] = array
    for axis, side, places, target, inside, edge in borders:
        if mode == "constant":
            padded[target] = 0 if constant_values is None else values[axis, side]
        elif sizes[axis] == 0:
            raise ValueError(f"core::pad: axis {axis} is empty, so mode {mode!r} can't pad it")
        elif mode == "edge":
            padded[target] = core.copy(padded[edge])
        else:
            sources = _SOURCES[mode](np.arange(places.start, places.stop), sizes[axis])
            padded[target] = core.take(padded[inside], sources, axis)
    return padded
