"""`xp` as a portable kernel gets it: a library, its backend's overrides, and a few additions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tdispatch.backends import scattering
from tdispatch.errors import MissingKernelError

if TYPE_CHECKING:
    from tdispatch.backends.backend import Backend

Array = Any


class MissingFunctionError(MissingKernelError, AttributeError):
    """A library lacks a function of the standard."""


class _Functions:
    def __init__(self, backend: Backend, module: Any, prefix: str) -> None:
        self._backend, self._module, self._prefix = backend, module, prefix

    def __getattr__(self, name: str) -> Any:
        path = self._prefix + name
        found = self._backend.overrides.get(path, getattr(self._module, name, None))
        if path in ("linalg", "fft"):
            found = _Functions(self._backend, found, f"{path}.")
        if found is None:
            raise MissingFunctionError(
                f"the backend {self._backend.name} can't run this: its library has no {path}. "
                "Register a kernel for it, or move the tensors with .to_device('cpu')"
            )
        setattr(self, name, found)
        return found


class Namespace(_Functions):
    """The standard's functions, and those below. A backend's `overrides` replace either kind."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, backend.xp, "")
        self.set_at, self.can_peek = backend.set_at, backend.can_peek
        self.numpy_dtype, self.own_dtype = backend.numpy_dtype, backend.own_dtype
        for name, fn in backend.overrides.items():
            if fn is not None and hasattr(Namespace, name):
                setattr(self, name, fn)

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
        return getattr(self, f"ufunc {ufunc.__name__}")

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
