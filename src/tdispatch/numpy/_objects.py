"""The names of NumPy's that are neither plain functions nor the same here."""

from typing import Any

import numpy as np

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.numpy._functions import with_tensors
from tdispatch.operators.numpy_functions._table import NotOurs
from tdispatch.operators.numpy_functions.joining import side_by_side


class _ArrayType(type):
    def __instancecheck__(cls, value: object) -> bool:
        if cls is ndarray:
            return isinstance(value, Tensor | np.ndarray)
        return super().__instancecheck__(value)

    def __subclasscheck__(cls, other: type) -> bool:
        if cls is ndarray:
            return issubclass(other, Tensor | np.ndarray)
        return super().__subclasscheck__(other)


class ndarray(np.ndarray[Any, Any], metaclass=_ArrayType):
    """Tensors and ndarrays are its instances. Calling it makes a Tensor."""

    __module__ = "tdispatch.numpy"

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is ndarray:
            return with_tensors(np.ndarray(*args, **kwargs))
        return super().__new__(cls, *args, **kwargs)


class vectorize(np.vectorize):
    """As `numpy.vectorize`. The function gets numbers, so no gradient can flow through it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return with_tensors(super().__call__(*args, **kwargs))


def isscalar(element: Any) -> bool:
    """As `numpy.isscalar`. A 0-d tensor stands for one of NumPy's scalars."""
    return not element.ndim if type(element) is Tensor else np.isscalar(element)


class _Grid:
    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def __getitem__(self, key: Any) -> Any:
        def number(bound: Any) -> Any:
            return bound.numpy()[()] if type(bound) is Tensor else bound

        def plain(part: Any) -> Any:
            is_slice = type(part) is slice
            return slice(*map(number, (part.start, part.stop, part.step))) if is_slice else part

        return with_tensors(
            self._theirs[tuple(map(plain, key)) if type(key) is tuple else plain(key)]
        )


class _Joiner(_Grid):
    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        parts = [_Grid(np.r_)[item] if type(item) is slice else item for item in items]
        try:
            return side_by_side(parts, as_columns=self._theirs is np.c_)
        except NotOurs:  # as for a string that says how to join
            return super().__getitem__(key)


OBJECTS = {
    "c_": _Joiner(np.c_),
    "isscalar": isscalar,
    "mgrid": _Grid(np.mgrid),
    "ndarray": ndarray,
    "ogrid": _Grid(np.ogrid),
    "r_": _Joiner(np.r_),
    "vectorize": vectorize,
}
