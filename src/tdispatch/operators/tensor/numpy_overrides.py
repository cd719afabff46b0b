"""NumPy's functions on tensors: `__array_function__`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.protocols.numpy_overrides import PlainCall
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.trees import map_leaves
from tdispatch.operators._declare import Function, core
from tdispatch.operators._einsum import einsum
from tdispatch.operators._numpy_counterparts import operand
from tdispatch.operators.tensor.numpy_calls import Args, Call, Kwargs
from tdispatch.operators.tensor.numpy_routes import MAKERS, ROUTES, call_by_route, route_of

# These read no value, so they lose no gradient and work on every device.
DESCRIPTIONS = {
    "can_cast", "common_type", "iscomplexobj", "isrealobj", "ndim", "result_type", "shape", "size",
}  # fmt: skip

_plain_calls: dict[Function, PlainCall] = {}  # the short ways, found as each is first met


def name_of(fn: Function) -> str:
    """As under `numpy`, such as "linalg.inv"."""
    return f"{fn.__module__}.{fn.__name__}".removeprefix("numpy.")


def call_function(call: Call, x: Tensor | None) -> Any:
    """Lists go to the device of `x`, which is among the arguments."""
    name, fn, args, kwargs, _ = call
    if name in DESCRIPTIONS:
        return fn(*map_leaves(_stand_in, args), **map_leaves(_stand_in, kwargs))
    if name in VARIADIC and args:
        return call.answer(partial(VARIADIC[name], x, args, kwargs))
    return call.answer(partial(call_by_route, name, x, args, kwargs) if name in ROUTES else None)


def _array_function(x: Tensor, fn: Function, _types: object, args: Args, kwargs: Kwargs) -> Any:
    plain = _plain_calls.get(fn)
    if plain is not None and (result := plain.attempt(args, kwargs)) is not NotImplemented:
        return result
    call = Call(name_of(fn), fn, args, kwargs)
    if call.name in MAKERS:
        return call.answer()
    if not any(found is x for found in call.tensors()) and not call.is_beyond_numpy():
        # It came as `like=`, or from a container that only NumPy looks into, and would come again.
        return np.empty(0).__array_function__(fn, (), args, kwargs)
    if plain is None and call.name in ROUTES:
        _plain_calls[fn] = route_of(call.name).plain_call()
    return call_function(call, x)


def _stand_in(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return np.broadcast_to(np.empty((), value.dtype), value.shape)


def _where(x: Tensor | None, args: Args, kwargs: Kwargs) -> Any:
    return call_by_route("nonzero" if len(args) == 1 else "where", x, args, kwargs)


def _einsum(x: Tensor | None, args: Args, kwargs: Kwargs) -> Any:
    if (
        kwargs.keys() - {"optimize", "dtype", "casting", "out"}
        or type(kwargs.get("out")) is np.ndarray
    ):
        return NotImplemented
    if isinstance(args[0], str):
        args = (args[0], *operand(args[1:], x, "*"))
    return einsum(*args, **kwargs)


def _meshgrid(x: Tensor | None, args: Args, kwargs: Kwargs) -> Any:
    return core.meshgrid(operand(args, x, "*"), **kwargs)


def _broadcast_arrays(x: Tensor | None, args: Args, kwargs: Kwargs) -> Any:
    return NotImplemented if kwargs else core.broadcast_arrays(operand(args, x, "*"))


VARIADIC: dict[str, Callable[[Tensor | None, Args, Kwargs], Any]] = {
    "where": _where,
    "einsum": _einsum,
    "meshgrid": _meshgrid,
    "broadcast_arrays": _broadcast_arrays,
}

set_attribute("__array_function__", _array_function)
