"""Sorting along an axis."""

from typing import Any

import numpy as np

from tdispatch._core.outputs import TensorSpec
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import core, primitive
from tdispatch.operators._rules import Shape, axis_index

__all__ = ["argsort", "sort"]

_SORT = "(Tensor x, int? axis=-1, *, bool descending=False, bool stable=True) -> Tensor"


def _shape(name: str, x: Tensor, axis: int | None) -> Shape:
    if axis is None:
        return (x.size,)
    axis_index(name, axis, x.ndim)
    return x.shape


def _sort_on_numpy(x: Any, axis: int | None, *, descending: bool, stable: bool) -> Any:
    if descending:
        return np.flip(np.sort(np.flip(x, axis), axis, stable=stable), axis).copy()
    return np.sort(x, axis, stable=stable)


def _argsort_on_numpy(x: Any, axis: int | None, *, descending: bool, stable: bool) -> Any:
    if descending:
        order = np.flip(np.argsort(np.flip(x, axis), axis, stable=stable), axis)
        return order.shape[axis or 0] - 1 - order
    return np.argsort(x, axis, stable=stable)


def _on_library(name: str, xp: Any, x: Any, axis: int | None, **options: bool) -> Any:
    lines = xp.numeric(xp.reshape(x, (-1,)) if axis is None else x)
    return getattr(xp, name)(lines, axis=axis or 0, **options)


def _sort_derivative(grad: Tensor, x: Tensor, axis: int | None, descending: bool) -> Any:
    places = argsort(argsort(x, axis, descending=descending), axis)
    return core.take_along_axis(grad, places, axis=axis or 0).reshape(x.shape)


sort = primitive(
    f"sort{_SORT}",
    "A sorted copy, flattened if axis is None. NaN counts as the largest. Ties keep their order.",
    rule=lambda x, axis, **_: TensorSpec(_shape("sort", x, axis), x.dtype),
    cpu=_sort_on_numpy,
    kernel=lambda xp, x, axis, **options: _on_library("sort", xp, x, axis, **options),
    derivative={"x": _sort_derivative},
)
argsort = primitive(
    f"argsort{_SORT}",
    "The indices that `sort` would take. With `stable=False`, ties come in any order.",
    rule=lambda x, axis, **_: TensorSpec(_shape("argsort", x, axis), np.dtype(np.intp)),
    cpu=_argsort_on_numpy,
    kernel=lambda xp, x, axis, **options: _on_library("argsort", xp, x, axis, **options),
    derivative=None,
)
