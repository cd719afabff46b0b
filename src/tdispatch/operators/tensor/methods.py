"""An ndarray's methods and properties, with NumPy's arguments in NumPy's order."""

import operator
import sys
from collections.abc import Callable, Iterable
from functools import cache, update_wrapper
from types import ModuleType
from typing import Any

import numpy as np

from tdispatch._core.base.messages import numpy_spelling
from tdispatch._core.protocols import export
from tdispatch._core.protocols.numpy_overrides import ArrayMethod
from tdispatch._core.protocols.slots import Method, set_attribute
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import did_you_mean
from tdispatch.operators import interchange
from tdispatch.operators._declare import core
from tdispatch.operators.tensor.numpy_calls import Call
from tdispatch.operators.tensor.numpy_overrides import call_function
from tdispatch.operators.tensor.numpy_routes import ROUTES, route_of

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_MAX_DIMS = 64
# The options of an ndarray's methods that no route names. `clip` has those of a ufunc.
_NUMPYS_OWN = (
    "initial", "where", "mean", "descending", "dtype", "casting", "order", "subok", "signature",
)  # fmt: skip

# NumPy's view of a tensor would be one that autograd does not know of.
_VIEWING = ("astype", "ravel", "reshape")

# Each is the operator of its name. This many of its arguments stand where NumPy has them.
_OPERATORS = {
    "all": 1, "any": 1, "argmax": 1, "argmin": 1, "argsort": 1, "astype": 1, "clip": 2, "copy": 0,
    "diagonal": 3, "dot": 1, "flatten": 1, "max": 1, "mean": 2, "min": 1, "nonzero": 0, "prod": 2,
    "ravel": 1, "repeat": 2, "round": 1, "searchsorted": 2, "squeeze": 1, "std": 2, "sum": 2,
    "take": 2, "var": 2,
}  # fmt: skip


def _check_keywords(method: str, given: Iterable[str], routed: tuple[str, ...]) -> None:
    """Here, or the call would go on to NumPy, and be refused for its gradient or its device."""
    for keyword in given:
        if keyword not in routed and keyword not in _NUMPYS_OWN:
            hint = numpy_spelling(keyword, routed) or did_you_mean(keyword, routed[1:])
            raise TypeError(f"Tensor.{method} has no argument {keyword!r}.{hint}")


def _like_numpy(name: str) -> Callable[..., Any]:
    """The method of this name for any of NumPy's arguments. What NumPy computes is wrapped."""
    route = f"ndarray.{name}" if f"ndarray.{name}" in ROUTES else name
    fn = getattr(np.ndarray, name)
    plain_call = cache(lambda: route_of(route).plain_call())

    def method(self: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        if name == "reshape" and len(args) > 1:
            args = (args,)
        result = plain_call().attempt((self, *args), kwargs)
        if result is not NotImplemented:
            return result
        _check_keywords(name, kwargs, route_of(route).names)
        result = call_function(Call(route, fn, (self, *args), kwargs, name in _VIEWING), self)
        return core.asarray(result) if isinstance(result, np.ndarray | np.generic) else result

    method.__name__, method.__qualname__ = name, f"Tensor.{name}"
    method.__doc__ = f"As `numpy.ndarray.{name}`."
    vars(method)["__wrapped__"] = fn  # for its signature
    return method


def _shortened(name: str, target: object, positional: int) -> ArrayMethod:
    general = _like_numpy(name)
    method = ArrayMethod(general, target, positional)
    update_wrapper(method, general)
    return method


def conj(self: Tensor, /) -> Any:
    """The complex conjugate. As with an ndarray, a real tensor is its own."""
    return core.conj(self) if self.dtype.kind == "c" else self


def fill(self: Tensor, value: Any, /) -> None:
    """Set every element to one number."""
    if np.ndim(value):
        raise ValueError(f"fill expects one number, got shape {np.shape(value)}")
    self[...] = value


def sort(self: Tensor, /, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    """Sort in place, along one axis. `tdispatch.sort` makes a sorted copy."""
    if axis is None:
        raise TypeError("sorting in place needs an axis, got None")
    self[...] = np.sort(self, axis, *args, **kwargs)


def partition(self: Tensor, /, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    """Partition in place, along one axis."""
    self[...] = _by_operators(np.partition, self, kth, operator.index(axis), *args, **kwargs)


def argpartition(self: Tensor, /, kth: Any, axis: int | None = -1) -> Any:
    """As `numpy.argpartition`."""
    return _by_operators(np.argpartition, self, kth, axis)


def compress(self: Tensor, /, condition: Any, axis: int | None = None) -> Any:
    """As `numpy.compress`."""
    return _by_operators(np.compress, condition, self, axis)


def put(self: Tensor, indices: Any, values: Any, /, mode: str = "raise") -> None:
    """As `numpy.put`."""
    _by_operators(np.put, self, indices, values, mode)


def tobytes(self: Tensor, /, order: Any = "C") -> bytes:
    """The elements' bytes, from any device."""
    return bytes(export.on_host(self).tobytes(order))


def _by_operators(fn: Any, *args: Any, **kwargs: Any) -> Any:
    return Call(fn.__name__, fn, args, kwargs, prefers_operators=True).answer()


def _set_real(x: Tensor, value: Any) -> None:
    (core.real(x) if x.dtype.kind == "c" else x)[...] = value


def _set_imag(x: Tensor, value: Any) -> None:
    if x.dtype.kind != "c":
        raise TypeError(f"a {x.dtype} tensor has no imaginary part to set")
    core.imag(x)[...] = value


def _array_namespace(_x: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    """`tdispatch`, which is an Array API namespace."""
    if api_version is not None and api_version not in _API_VERSIONS:
        raise ValueError(
            f"api_version must be None or one of {', '.join(_API_VERSIONS)}, got {api_version!r}"
        )
    return sys.modules["tdispatch"]


_ATTRIBUTES: dict[str, Any] = {
    **{name: _shortened(name, getattr(core, name), count) for name, count in _OPERATORS.items()},
    **{name: _like_numpy(name) for name in ("cumprod", "cumsum", "swapaxes", "trace")},
    "reshape": _shortened("reshape", Method(core.reshape, gathers=True), _MAX_DIMS),
    "transpose": Method(core.permute_dims, gathers=True),
    "conj": conj,
    "conjugate": conj,
    "to_device": Method(core.to_device),
    "fill": fill,
    "sort": sort,
    **{method.__name__: method for method in (argpartition, compress, partition, put, tobytes)},
    "T": property(core.permute_dims, doc="A view with the axes reversed."),
    "mT": property(core.matrix_transpose, doc="A view with the last two axes swapped."),
    "real": property(core.real, _set_real, doc=core.real.__doc__),
    "imag": property(core.imag, _set_imag, doc=core.imag.__doc__),
    "itemsize": property(lambda x: x.dtype.itemsize, doc="The bytes of one element."),
    "nbytes": property(lambda x: x.size * x.dtype.itemsize, doc="The bytes of all the elements."),
    "array": property(export.get_array),
    "numpy": export.numpy,
    "item": export.item,
    "tolist": export.tolist,
    "__array__": export.to_array,
    "__array_priority__": 1000,
    "__array_namespace__": _array_namespace,
    "__dlpack__": interchange.to_dlpack,
    "__dlpack_device__": interchange.dlpack_device,
}

for name, value in _ATTRIBUTES.items():
    set_attribute(name, value)
