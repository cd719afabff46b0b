"""Choosing elements by conditions and by indices, and finding them."""

from functools import reduce
from typing import Any

import numpy as np

from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._rules import broadcast_shapes
from tdispatch.operators.numpy_functions._table import Out, Weak, implements, tensor
from tdispatch.operators.numpy_functions._tools import cast, flat, promoted, refuse, size_along


def within(indices: Tensor, size: int, mode: str) -> Any:
    """Indices as NumPy's `mode` brings them into range."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if indices.dtype.kind in "fc" and indices.size:
        raise TypeError(f"indices must be integers, got {indices.dtype}")
    indices = cast(indices, np.int64)
    if mode == "raise" or not size:
        return indices
    return indices % size if mode == "wrap" else core.clip(indices, 0, size - 1)


@implements()
def take(
    a: Tensor, indices: Tensor, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Any:
    return core.take(a, within(indices, size_along(a, axis), mode), axis)


@implements()
def choose(a: Tensor, choices: Any, out: Out = None, mode: str = "raise") -> Any:
    choices = promoted(choices if isinstance(choices, list | tuple) else tensor(choices, a), a)
    a, *choices = core.broadcast_arrays([within(a, len(choices), mode), *choices])
    wrong = (a < 0) | (a >= len(choices))
    refuse(wrong, ValueError(f"an index is not that of one of the {len(choices)} choices"))
    return core.take_along_axis(core.stack(choices), a[None], 0)[0]


@implements()
def select(condlist: list[Tensor], choicelist: Any, default: Weak = 0) -> Any:
    if not condlist or len(condlist) != len(choicelist):
        raise ValueError("select needs one choice for each condition, and at least one")
    if any(condition.dtype != bool for condition in condlist):
        raise TypeError(f"conditions must be bool, got {[str(x.dtype) for x in condlist]}")
    *choices, result = promoted([*choicelist, default], condlist[0])
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = core.where(condition, choice, result)
    return result


@implements()
def piecewise(x: Tensor, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    conditions = cast(tensor(condlist, x), np.bool)
    is_one = not conditions.ndim or (conditions.ndim == 1 and x.ndim)
    masks = [conditions] if is_one else list(conditions)
    if len(funclist) == len(masks) + 1:
        masks.append(~reduce(core.logical_or, masks))
    if len(funclist) != len(masks):
        raise ValueError(f"{len(masks)} conditions need as many functions, or one more")
    result = core.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size:
            result[mask] = piece(chosen, *args, **kw)
    return result


@implements()
def compress(condition: Tensor, a: Tensor, axis: int | None = None, out: Out = None) -> Any:
    if condition.ndim != 1:
        raise ValueError(f"the condition must be a vector, got shape {condition.shape}")
    return core.take(a, flatnonzero(condition), axis)


@implements()
def extract(condition: Tensor, arr: Tensor) -> Any:
    return core.take(arr, flatnonzero(condition))


@implements()
def flatnonzero(a: Tensor) -> Any:
    return core.nonzero(flat(a))[0]


@implements()
def argwhere(a: Tensor) -> Any:
    return core.stack(core.nonzero(a), 1) if a.ndim else argwhere(a[None])[:, :0]


@implements()
def unravel_index(indices: Tensor, shape: Any, order: str = "C") -> Any:
    if order not in ("C", "F") or tensors_in(shape) or not np.size(shape):
        return NotImplemented
    sizes, rest = np.atleast_1d(shape).tolist(), within(indices, 0, "raise")
    count = int(np.prod(sizes))
    refuse((rest < 0) | (rest >= count), ValueError(f"an index is out of bounds for size {count}"))
    step, places = -1 if order == "C" else 1, []
    for size in sizes[::step]:
        rest, place = divmod(rest, size)
        places.append(place)
    return tuple(places[::step])


@implements()
def array_equal(a1: Tensor, a2: Tensor, equal_nan: bool = False) -> bool:
    if a1.shape != a2.shape:
        return False
    return bool(core.all((a1 == a2) | (core.isnan(a1) & core.isnan(a2) & bool(equal_nan))))


@implements()
def array_equiv(a1: Tensor, a2: Tensor) -> bool:
    try:
        broadcast_shapes(a1.shape, a2.shape)
    except ValueError:
        return False
    return bool(core.all(a1 == a2))
