"""Sorting along an axis."""

from typing import Any

from tdispatch._core.cpu.sorting import Sort
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import along_axis_or_flat
from tdispatch.operators._declare import compiled, core

__all__ = ["argsort", "sort"]

_SORT = "(Tensor x, int? axis=-1, *, bool descending=False, bool stable=True) -> Tensor"


def _on_library(name: str, xp: Any, x: Any, axis: int | None, **options: bool) -> Any:
    lines = xp.numeric(xp.reshape(x, (-1,)) if axis is None else x)
    return getattr(xp, name)(lines, axis=axis or 0, **options)


def _sort_derivative(grad: Tensor, x: Tensor, axis: int | None, descending: bool) -> Any:
    places = argsort(argsort(x, axis, descending=descending), axis)
    return core.take_along_axis(grad, places, axis=axis or 0).reshape(x.shape)


sort = compiled(
    f"sort{_SORT}",
    "A sorted copy, flattened if axis is None. NaN counts as the largest. Ties keep their order.",
    cpu=Sort(indices=False),
    portable=lambda xp, x, axis, **options: _on_library("sort", xp, x, axis, **options),
    derivative={"x": _sort_derivative},
    batching=along_axis_or_flat,
)
argsort = compiled(
    f"argsort{_SORT}",
    "The indices that `sort` would take. With `stable=False`, ties come in any order.",
    cpu=Sort(indices=True),
    portable=lambda xp, x, axis, **options: _on_library("argsort", xp, x, axis, **options),
    derivative=None,
    batching=along_axis_or_flat,
)
