"""Ufuncs on tensors, be they NumPy's, SciPy's or a user's: `__array_ufunc__`."""

from typing import Any

import numpy as np

from tdispatch._core.protocols.numpy_overrides import ArrayUfunc
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library import numba_functions
from tdispatch.operators._declare import core
from tdispatch.operators._numpy_counterparts import built_in_for, operand
from tdispatch.operators._rules import broadcast_shapes
from tdispatch.operators.tensor.numpy_calls import Args, Call, Kwargs
from tdispatch.operators.tensor.numpy_routes import call_by_route

_COMPARISONS = (np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal)
_REDUCTIONS: dict[tuple[np.ufunc, str], str] = {
    (np.add, "reduce"): "sum",
    (np.multiply, "reduce"): "prod",
    (np.maximum, "reduce"): "max",
    (np.minimum, "reduce"): "min",
    (np.add, "accumulate"): "cumsum",
    (np.multiply, "accumulate"): "cumprod",
}

_packets: dict[np.ufunc, Any] = {}  # the short ways, found as each is first met


def call_ufunc(call: Call, x: Tensor | None) -> Any:
    """Lists go to the device of `x`. The inputs come by position, and all else by name."""
    bound: Any = call.fn
    ufunc, method, inputs, kwargs = bound.__self__, bound.__name__, call.args, call.kwargs

    def by_one_operator() -> Any:
        if method == "__call__":
            return _called(x, ufunc, inputs, kwargs)
        if (ufunc, method) in _REDUCTIONS and x is not None and inputs[0] is x and x.ndim:
            options = {"axis": 0, **kwargs}
            if method == "reduce" or options["axis"] is not None:
                return call_by_route(_REDUCTIONS[ufunc, method], x, inputs, options)
        return NotImplemented

    return call.answer(by_one_operator)


def _array_ufunc(x: Tensor, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    if type(ufunc) is not np.ufunc and numba_functions.is_numbas(ufunc):
        return numba_functions.call_on_tensors(ufunc, inputs, kwargs)
    return call_ufunc(Call(f"ufunc.{method}", getattr(ufunc, method), inputs, kwargs), x)


def _called(x: Tensor | None, ufunc: np.ufunc, inputs: Args, kwargs: Kwargs) -> Any:
    operands = [operand(value, x, "~") for value in inputs]
    if ufunc is np.divmod and not kwargs:
        return core.floor_divide(*operands), core.remainder(*operands)
    if ufunc not in _packets and getattr(np, ufunc.__name__, None) is ufunc:
        _packets[ufunc] = built_in_for(ufunc)
    packet = _packets.get(ufunc)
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
        return packet(*operands, out=out)
    # NumPy broadcasts the inputs to `out`, and never resizes it.
    shapes = [getattr(value, "shape", ()) for value in operands]
    if {*shapes} - {()} != {out.shape} and broadcast_shapes(*shapes) != out.shape:
        return NotImplemented
    return packet(*operands, out=out)


set_attribute("__array_ufunc__", ArrayUfunc(_array_ufunc, _packets))
