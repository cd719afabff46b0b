"""`xp` as a portable kernel gets it: a library, its backend's overrides, and a few additions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import numpy as np

from tdispatch._core.adapter import standard_index
from tdispatch._core.base.dtypes import NAMES
from tdispatch.backends.array_api import corners, lacking, scattering, ufuncs
from tdispatch.errors import MissingFunctionError

Array = Any


class Library(Protocol):
    """The fields of a `Backend` that its namespace is made of."""

    name: str
    xp: Any
    overrides: dict[str, Any]
    is_ndarray: bool
    set_at: Callable[[Array, Any, Array], Array]
    can_peek: Callable[[Array], bool]

    @property
    def numpy_dtype(self) -> Any: ...
    def own_dtype(self, dtype: np.dtype[Any]) -> Any: ...
    def to_host(self, array: Array) -> np.ndarray[Any, Any]: ...


class _Functions:
    def __init__(self, backend: Library, module: Any, prefix: str) -> None:
        self._backend, self._module, self._prefix = backend, module, prefix

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := self._function(name))
        return found

    def _function(self, name: str) -> Any:
        path = self._prefix + name
        found = self._backend.overrides.get(path, getattr(self._module, name, None))
        if path in ("linalg", "fft"):
            found = _Functions(self._backend, found, f"{path}.")
        if found is None:
            raise MissingFunctionError(
                f"the library of the backend {self._backend.name} has no {path}"
            )
        return found


class Namespace(_Functions):
    """The standard's functions, and those below. A backend's `overrides` replace either kind."""

    def __init__(self, backend: Library) -> None:
        super().__init__(backend, backend.xp, "")
        self.set_at, self.can_peek, self.peek = backend.set_at, backend.can_peek, backend.to_host
        self.numpy_dtype, self.own_dtype = backend.numpy_dtype, backend.own_dtype
        # `x[index]` and `x[index] = value` for any basic index. The second returns x's new value.
        self.get_at = partial(standard_index.get_at, self)
        self.put_at = partial(standard_index.put_at, self, backend.set_at)
        self.duplicate = np.ndarray.copy if backend.is_ndarray else partial(self.asarray, copy=True)
        self.blame_dtype = partial(lacking.blame_dtype, backend)
        for name, fn in backend.overrides.items():
            is_addition = name in vars(self) or name in vars(Namespace)
            if fn is not None and is_addition and name not in ("sort", "argsort"):
                setattr(self, name, fn)

    def __getattr__(self, name: str) -> Any:
        if name not in NAMES:
            return super().__getattr__(name)
        if name == "int64":  # kernels count and index in it; a result in it is refused beforehand
            with suppress(TypeError):
                return self.own_dtype(np.dtype(name))
            name = "int32"
        return self.own_dtype(np.dtype(name))

    def _function(self, name: str) -> Any:
        found = super()._function(name)
        if name in corners.WRAPPERS and not self.has_numpys(name):
            return partial(corners.WRAPPERS[name], self, found)
        return found

    def has_numpys(self, name: str) -> bool:
        """Whether a function of this name is taken to do as NumPy's does, beyond the standard.

        An override is, and so is any function of a library that has NumPy's own dtypes.
        """
        own = getattr(self._module, "float32", None)
        is_numpys = isinstance(own, type | np.dtype) and np.dtype("float32") == own
        return name in self._backend.overrides or is_numpys

    def cast(self, x: Array, dtype: Any) -> Array:
        """`astype` for any two dtypes, and without a copy if there is nothing to do."""
        source, target = self.numpy_dtype(x.dtype), self.numpy_dtype(dtype)
        if source == target:
            return x
        if source.kind == "c" and target.kind != "c":
            x = x != 0 if target.kind == "b" else self.real(x)
        return self.astype(x, dtype)

    def promote(self, *arrays: Array) -> list[Array]:
        """The arrays in their common dtype, by NumPy's rules."""
        dtype = self.own_dtype(np.result_type(*(self.numpy_dtype(x.dtype) for x in arrays)))
        return [self.cast(x, dtype) for x in arrays]

    def numeric(self, x: Array) -> Array:
        """Booleans as small integers, for functions that the standard defines on numbers only."""
        return self.astype(x, self.uint8) if self.numpy_dtype(x.dtype).kind == "b" else x

    def from_ufunc(self, ufunc: np.ufunc) -> Any:
        """The function for a ufunc that is not the standard's."""
        if ufunc in ufuncs.FORMULAS:
            return partial(ufuncs.call, self, ufunc)
        return getattr(self, f"function for the ufunc {ufunc.__name__}")

    def sort(self, x: Array, **options: Any) -> Array:
        return self._ordered("sort", x, **options)

    def argsort(self, x: Array, **options: Any) -> Array:
        return self._ordered("argsort", x, **options)

    def _ordered(
        self, name: str, x: Array, axis: int = -1, descending: bool = False, stable: bool = True
    ) -> Array:
        """Libraries that follow NumPy can only ascend."""
        fn = self._function(name)
        if not descending:
            return fn(x, axis=axis, stable=stable)
        result = self.flip(fn(self.flip(x, axis=axis), axis=axis, stable=stable), axis=axis)
        return result if name == "sort" else x.shape[axis] - 1 - result

    def bounded(self, index: Array, _axis: int, _size: int) -> Array:
        """Indices that can't be looked at now. A lazy library can have them checked later."""
        return index

    def take_rows(self, x: Array, rows: Array) -> Array:
        """`x[rows]` for a vector of indices that are within bounds and not negative."""
        return self.take(x, rows, axis=0)

    def add_rows(self, x: Array, rows: Array, values: Array) -> Array:
        """`x`, or a new array, with `values[i]` added to row `rows[i]`. Rows may repeat."""
        return scattering.add_rows(self, x, rows, values)

    def put_rows(self, x: Array, rows: Array, values: Array) -> Array:
        """The same with `values[i]` put there. Of those for one row, the last wins."""
        return scattering.put_rows(self, x, rows, values)

    def last_positions(self, rows: Array, count: int) -> Array:
        """For each of `count` rows, the last position in `rows` that names it, or -1."""
        return scattering.last_positions(self, rows, count)
