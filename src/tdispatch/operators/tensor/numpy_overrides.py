"""NumPy's functions and ufuncs on tensors.

A call keeps NumPy's meaning. It runs an operator where that means the same, and else NumPy itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.autograd.python_nodes import tensors_in
from tdispatch._core.base.context import is_recording
from tdispatch._core.calls.refusals import is_refusal
from tdispatch._core.protocols.numpy_overrides import ArrayUfunc, PlainCall
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators._einsum import einsum
from tdispatch.operators._rules import broadcast_shapes
from tdispatch.operators.tensor.numpy_fallback import run_on_numpy
from tdispatch.operators.tensor.numpy_routes import ROUTES, operand, route_of

Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_COMPARISONS = (np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal)
_REDUCTIONS: dict[tuple[np.ufunc, str], str] = {
    (np.add, "reduce"): "sum",
    (np.multiply, "reduce"): "prod",
    (np.maximum, "reduce"): "max",
    (np.minimum, "reduce"): "min",
    (np.add, "accumulate"): "cumsum",
    (np.multiply, "accumulate"): "cumprod",
}
# These read no value, so they lose no gradient and work on every device.
_DESCRIPTIONS = (
    np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj
)  # fmt: skip

# The short ways, found as each function is first met.
_packets: dict[np.ufunc, Any] = {}
_plain_calls: dict[Function, PlainCall] = {}


def _ours_or_numpys(ours: Callable[[], Any], fn: Function, args: Args, kwargs: Kwargs) -> Any:
    """`ours` returns NotImplemented, or refuses, where it does not mean the same as `fn`."""
    try:
        result = ours()
    except (TypeError, ValueError) as error:
        if not is_refusal(error) or not _numpy_may_try(error, tensors_in([args, *kwargs.values()])):
            raise
        try:
            return run_on_numpy(fn, args, kwargs)
        except type(error):
            raise error from None  # NumPy agrees, and ours names the operator
    return run_on_numpy(fn, args, kwargs) if result is NotImplemented else result


def _numpy_may_try(error: Exception, tensors: list[Tensor]) -> bool:
    """Otherwise the operator's own error says more than a refusal to leave the device or graph."""
    if any(x.device != "cpu" for x in tensors):
        return False
    is_recorded = is_recording() and any(x.requires_grad for x in tensors)
    return type(error) is TypeError or not (is_recorded or any(map(level_of, tensors)))


def _call_by_route(name: str, x: Tensor, args: Args, kwargs: Kwargs) -> Any:
    route = route_of(name)
    call = route.translate(x, args, kwargs)
    return NotImplemented if call is None else route.target(*call[0], **call[1])


def call_like_numpy(name: str, fn: Function, x: Tensor, args: Args, kwargs: Kwargs) -> Any:
    """`fn(*args, **kwargs)`, where `fn` has the route `name` and `x` is among the arguments."""
    return _ours_or_numpys(lambda: _call_by_route(name, x, args, kwargs), fn, args, kwargs)


def _array_function(x: Tensor, fn: Function, _types: object, args: Args, kwargs: Kwargs) -> Any:
    plain = _plain_calls.get(fn)
    if plain is not None and (result := plain.attempt(args, kwargs)) is not NotImplemented:
        return result
    if not any(found is x for found in tensors_in([args, *kwargs.values()])):
        # It came as `like=`, or in a container that only NumPy looks into, and would come again.
        return np.empty(0).__array_function__(fn, (), args, kwargs)
    if fn in _DESCRIPTIONS:
        return fn(*map(_stand_in, args), **{key: _stand_in(v) for key, v in kwargs.items()})
    name = f"{fn.__module__}.{fn.__name__}".removeprefix("numpy.")
    if name not in ROUTES and fn not in _VARIADIC:
        return run_on_numpy(fn, args, kwargs)
    if plain is None and name in ROUTES:
        _plain_calls[fn] = route_of(name).plain_call()
    if fn in _VARIADIC:
        return _ours_or_numpys(lambda: _VARIADIC[fn](x, args, kwargs), fn, args, kwargs)
    return call_like_numpy(name, fn, x, args, kwargs)


def _stand_in(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return np.broadcast_to(np.empty((), value.dtype), value.shape)


def _where(x: Tensor, args: Args, kwargs: Kwargs) -> Any:
    return _call_by_route("nonzero" if len(args) == 1 else "where", x, args, kwargs)


def _einsum(x: Tensor, args: Args, kwargs: Kwargs) -> Any:
    if kwargs.keys() - {"optimize", "dtype", "casting"}:
        return NotImplemented
    if isinstance(args[0], str):
        args = (args[0], *operand(args[1:], x, "*"))
    return einsum(*args, **kwargs)


def _meshgrid(x: Tensor, args: Args, kwargs: Kwargs) -> Any:
    return core.meshgrid(operand(args, x, "*"), **kwargs)


def _broadcast_arrays(x: Tensor, args: Args, kwargs: Kwargs) -> Any:
    return NotImplemented if kwargs else core.broadcast_arrays(operand(args, x, "*"))


_VARIADIC: dict[Function, Callable[[Tensor, Args, Kwargs], Any]] = {
    np.where: _where,
    np.einsum: _einsum,
    np.meshgrid: _meshgrid,
    np.broadcast_arrays: _broadcast_arrays,
}


def _array_ufunc(x: Tensor, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    def ours() -> Any:
        if method == "__call__":
            return _call_ufunc(x, ufunc, inputs, kwargs)
        if (ufunc, method) in _REDUCTIONS and inputs[0] is x and x.ndim:
            options = {"axis": 0, **kwargs}
            if method == "reduce" or options["axis"] is not None:
                return _call_by_route(_REDUCTIONS[ufunc, method], x, inputs, options)
        return NotImplemented

    return _ours_or_numpys(ours, getattr(ufunc, method), inputs, kwargs)


def _call_ufunc(x: Tensor, ufunc: np.ufunc, inputs: Args, kwargs: Kwargs) -> Any:
    operands = [operand(value, x, "~") for value in inputs]
    if ufunc is np.divmod and not kwargs:
        return core.floor_divide(*operands), core.remainder(*operands)
    packet = _packet_of(ufunc)
    if packet is None or kwargs.keys() - {"out"}:
        return NotImplemented
    if ufunc in _COMPARISONS and type(inputs[0]) is np.ndarray and inputs[0].ndim == 0:
        operands[0] = inputs[0][()]  # NumPy made this of the scalar in `np.float64(0) < x`
    if not kwargs:
        return packet(*operands)
    (out,) = kwargs["out"]
    if not isinstance(out, Tensor):
        return NotImplemented
    if ufunc.signature is not None:
        result = packet(*operands)
        if (result.shape, result.dtype) != (out.shape, out.dtype):
            return NotImplemented
        out[...] = result
        return out
    # NumPy broadcasts the inputs to `out`, and never resizes it.
    shapes = [getattr(value, "shape", ()) for value in operands]
    if {*shapes} - {()} != {out.shape} and broadcast_shapes(*shapes) != out.shape:
        return NotImplemented
    return packet(*operands, out=out)


def _packet_of(ufunc: np.ufunc) -> Any:
    """A built-in that has a name of one of NumPy's ufuncs has its meaning."""
    if ufunc not in _packets and getattr(np, ufunc.__name__, None) is ufunc:
        names = (name for name in vars(core) if vars(np).get(name) is ufunc)
        _packets[ufunc] = next((getattr(core, name) for name in names), None)
    return _packets.get(ufunc)


set_attribute("__array_function__", _array_function)
set_attribute("__array_ufunc__", ArrayUfunc(_array_ufunc, _packets))
