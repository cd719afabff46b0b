"""A function or a ufunc of NumPy's as one that runs operators and returns tensors."""

from functools import update_wrapper
from operator import attrgetter
from typing import Any

import numpy as np

from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.protocols.numpy_overrides import NumPyFunction, PlainCall
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap
from tdispatch.library.operators import OverloadPacket
from tdispatch.library.trees import leaves_of, sequence_like
from tdispatch.operators._declare import Function, core
from tdispatch.operators.numpy_functions import FUNCTIONS, built_in_of
from tdispatch.operators.numpy_functions._table import DTYPES
from tdispatch.operators.tensor.numpy_calls import Args, Call, Kwargs
from tdispatch.operators.tensor.numpy_fallback import run_on_numpy
from tdispatch.operators.tensor.numpy_overrides import VARIADIC, call_function, name_of
from tdispatch.operators.tensor.numpy_routes import ROUTES, route_of
from tdispatch.operators.tensor.numpy_ufuncs import call_ufunc

_REDUCTION = ("axis", "dtype", "out", "keepdims", "initial", "where")
# For each method of a ufunc, how many of its arguments are inputs, and the names of the rest.
_METHODS = {
    "reduce": (1, _REDUCTION),
    "accumulate": (1, _REDUCTION[:3]),
    "reduceat": (2, _REDUCTION[:3]),
    "outer": (2, ()),
    "at": (3, ()),
}
_ATTRIBUTES = ("identity", "nargs", "nin", "nout", "ntypes", "resolve_dtypes", "signature", "types")


def with_tensors(result: Any) -> Any:
    """What NumPy returned, with tensors for its arrays. One of strings or of dates stays."""
    if type(result) is Tensor:
        return result
    if isinstance(result, list | tuple):
        return sequence_like(result, map(with_tensors, result))
    is_array = type(result) is np.ndarray or isinstance(result, np.generic)
    return core.asarray(result) if is_array and result.dtype in DTYPES else result


def _from_numpy(result: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
    """`with_tensors`, but not of a view of a tensor, which would have none of its history."""
    if type(result) is not Tensor:
        arrays = [x for x in leaves_of(result) if type(x) is np.ndarray and not x.flags.writeable]
        for x in tensors_in([args, *kwargs.values()]) if arrays else ():
            if x.device == "cpu" and any(np.may_share_memory(unwrap(x), y) for y in arrays):
                raise TypeError(
                    f"tdispatch.numpy.{name} has no operator for these arguments, and autograd "
                    f"could not follow NumPy's view. For an ndarray, call numpy.{name} itself"
                )
    return with_tensors(result)


def _first_tensor(args: Args, kwargs: Kwargs) -> Tensor | None:
    return next(iter(tensors_in([args, *kwargs.values()])), None)


def _named(general: Function, plain: PlainCall | None, original: Any, module: str) -> Any:
    function = update_wrapper(NumPyFunction(general, plain), original, updated=())
    function.__module__ = module
    return function


def function_for(fn: Function, module: str) -> Any:
    name = name_of(fn)
    has_route = name in ROUTES and name != "argsort"  # the operator is stable, and so slower
    written = None if has_route or name in VARIADIC else FUNCTIONS.get(name)

    def general(*args: Any, **kwargs: Any) -> Any:
        if written is None:
            call = Call(name, fn, args, kwargs, prefers_operators=True)
            return _from_numpy(call_function(call, _first_tensor(args, kwargs)), name, args, kwargs)
        if (result := written.attempt(args, kwargs)) is not NotImplemented:
            return result
        return _from_numpy(run_on_numpy(fn, args, kwargs), name, args, kwargs)

    if name in ("shape", "ndim", "size"):
        return _named(general, PlainCall(attrgetter(name), ("a",), ("",), {}), fn, module)
    return _named(general, route_of(name).plain_call() if has_route else None, fn, module)


def _method(ufunc: np.ufunc, method: str, inputs: int, options: tuple[str, ...]) -> Function:
    """It hands the arguments on as NumPy would to `__array_ufunc__`."""
    fn = getattr(ufunc, method)

    def general(*args: Any, **kwargs: Any) -> Any:
        if method in ("outer", "at") and not kwargs and len(args) == inputs:  # these have no route
            result = FUNCTIONS[f"ufunc.{method}"].attempt((ufunc, *args), kwargs)
            return (
                with_tensors(run_on_numpy(fn, args, kwargs)) if result is NotImplemented else result
            )
        rest = args[inputs:]
        if method == "__call__" and 0 < len(rest) <= ufunc.nout:
            rest = (rest + (None,) * (ufunc.nout - len(rest)),)
        named = dict(zip(options, rest, strict=False), **kwargs)
        if len(named) != len(rest) + len(kwargs) or len(args) < inputs - (method == "at"):
            return with_tensors(fn(*args, **kwargs))
        if (out := named.pop("out", None)) is not None and out is not ...:
            named["out"] = out if type(out) is tuple else (out,)
        call = Call(f"ufunc.{method}", fn, args[:inputs], named, prefers_operators=True)
        return with_tensors(call_ufunc(call, _first_tensor(args, kwargs)))

    return general


def ufunc_for(ufunc: np.ufunc, module: str) -> Any:
    op, marks = built_in_of(ufunc), ("~",) * ufunc.nin
    plain = (
        PlainCall(op, (*marks, "out"), marks, {"out": "out"})
        if isinstance(op, OverloadPacket)
        else None
    )
    function = _named(_method(ufunc, "__call__", ufunc.nin, ("out",)), plain, ufunc, module)
    vars(function).update({name: getattr(ufunc, name) for name in _ATTRIBUTES})
    vars(function).update({name: _method(ufunc, name, *form) for name, form in _METHODS.items()})
    return function
