"""What Numba's decorators make, known by class name so that Numba is never imported.

None of these functions can compute with a Tensor. `@njit` makes a dispatcher, which compiles for
the types that it meets. `@vectorize` and `@guvectorize` make an object around a ufunc, or for the
parallel target a plain ufunc.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from tdispatch._core.base.packages import package_of
from tdispatch._core.loops.ufuncs import compile_with
from tdispatch.library.trees import map_leaves
from tdispatch.schema import Schema
from tdispatch.schema.annotations import written_signature
from tdispatch.schema.model import out_names

Function = Callable[..., Any]
_NUMBERS = (bool, int, float, complex)


def _kind(fn: object) -> str | None:
    for cls in type(fn).__mro__:
        if cls.__name__ in ("Dispatcher", "DUFunc", "GUFunc") and (
            package_of(cls.__module__) == "numba"
        ):
            return cls.__name__
    return None


def is_numbas(fn: object) -> bool:
    return _kind(fn) is not None


def takes_arrays(fn: object) -> bool:
    """Whether it is one of Numba's, also with some of its arguments given."""
    return is_numbas(fn.func if isinstance(fn, partial) else fn)


def python_function(fn: Any) -> Any:
    """What one of Numba's was compiled from. One that was unpickled has no `__wrapped__`."""
    return getattr(fn, "_dispatcher", fn).py_func


def may_draw(fn: Any, names: Iterable[str]) -> bool:
    """Whether one of the names in its code is of a module or a function for random numbers."""
    scope = python_function(fn).__globals__
    for name in names:
        value = scope.get(name)
        owner = type(getattr(value, "__self__", None))  # such a function is a generator's method
        module = value.__name__ if isinstance(value, ModuleType) else owner.__module__
        if "random" in (name, *module.split(".")):
            return True
    return False


# As ufuncs


def ufunc_within(fn: Any) -> Any:
    """The ufunc that runs a vectorized function. Kernels of it will compile the loops it lacks."""
    kind = _kind(fn)
    if kind == "Dispatcher":
        raise TypeError(
            f"elementwise expects a ufunc, and {fn.__name__} is compiled by numba.jit. Decorate "
            "it with numba.vectorize instead, or use custom_op if it takes whole arrays"
        )
    if kind == "GUFunc" and (fn.signature is not None or fn.is_dynamic):
        raise TypeError(
            f"elementwise expects a ufunc, and the guvectorize function {fn.__name__} has core "
            "dimensions or no list of types. Make it the kernel of a structured operator instead"
        )
    if kind == "DUFunc":
        compile_with(fn.ufunc, partial(_compile, fn))
    return fn.ufunc


def call_on_tensors(fn: Any, inputs: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Numba hands `__array_ufunc__` a call as it was written. By the ufunc it comes as NumPy's."""
    given = [getattr(value, "dtype", value.__class__) for value in inputs[: fn.nin]]
    is_plain = len(given) == fn.nin and kwargs.keys() <= {"out"}  # or Numba would compile nothing
    if is_plain and all(isinstance(item, np.dtype) or item in _NUMBERS for item in given):
        _compile(fn, given)
    return fn.ufunc(*inputs, **kwargs)


def _compile(fn: Any, given: list[Any]) -> None:
    """Let Numba choose between a new loop and a cast to an old one, by a call on no elements.

    `given` has a dtype for each array, and the class of each Python number.
    """
    is_weak = [not isinstance(item, np.dtype) for item in given]
    samples = [
        item() if weak and not all(is_weak) else np.empty(0, item)
        for item, weak in zip(given, is_weak, strict=True)
    ]
    try:
        fn(*samples)
    except Exception as error:
        names = " and ".join(getattr(item, "__name__", str(item)) for item in given)
        error.add_note(f"Numba has no loop of {fn.__name__} for {names}")
        raise


# As kernels


def fills_out(fn: Any, out_schema: Schema) -> bool:
    """Whether it is known to take the arguments of an `out` form, under whatever names."""
    if _kind(fn) == "Dispatcher":
        return len(_required(fn)) == len(out_schema.arguments)
    return is_numbas(fn)


def checkable(fn: Any, schema: Schema) -> Any:
    """The Python function whose parameters must fit the schema, if there is one. Else `fn`."""
    is_plain = _kind(fn) == "Dispatcher" and not _names_of_outs(fn, schema)
    return fn.py_func if is_plain else fn


def as_kernel(fn: Any, schema: Schema) -> Any:
    """What to call with a schema's arguments. Anything that is not Numba's stays as it is."""
    if not takes_arrays(fn):
        return fn
    if isinstance(fn, partial):
        return partial(as_kernel(fn.func, schema), *fn.args, **fn.keywords)
    if _kind(fn) != "Dispatcher":
        return lambda *args, **named: fn(*args, *named.values())  # a ufunc knows no names
    tensors = [result.type in ("Tensor", "Tensor?") for result in schema.returns]
    call = _taking_read_only(fn, _with_typed_numbers(fn, tensors) if any(tensors) else fn)
    if any(a.type.base == "Tensor" and "[" in a.type for a in schema.arguments):
        call = partial(_converting, _as_tuple, call)
    names = _names_of_outs(fn, schema)
    return partial(_renamed, call, names) if names else call


def _required(fn: Any) -> list[str]:
    parameters = written_signature(fn.py_func).parameters.values()
    return [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_POSITIONAL]


def _names_of_outs(fn: Any, schema: Schema) -> dict[str, str]:
    """The last parameters stand for the outs, if they are called otherwise."""
    outs, required = out_names(schema), _required(fn)
    if not outs or not fills_out(fn, schema) or set(outs) & set(required):
        return {}
    return dict(zip(outs, required[-len(outs) :], strict=True))


def _renamed(call: Function, names: dict[str, str], /, *args: Any, **named: Any) -> Any:
    return call(*args, **{names.get(name, name): value for name, value in named.items()})


def _converting(convert: Function, call: Function, /, *args: Any, **named: Any) -> Any:
    return call(*map(convert, args), **{name: convert(value) for name, value in named.items()})


def _as_tuple(value: Any) -> Any:
    """Numba warns of a list, and refuses one whose arrays differ in layout."""
    is_tensors = type(value) is list and not any(type(item) in _NUMBERS for item in value)
    return tuple(value) if is_tensors else value


def _with_typed_numbers(fn: Any, tensors: list[bool]) -> Function:
    """Numba returns any scalar as Python's. For a Tensor it gets back the dtype that it had."""
    known: dict[object, Any] = {}

    def typed(*args: Any, **named: Any) -> Any:
        returned = fn(*args, **named)
        if type(returned) is np.ndarray:
            return returned
        several = len(tensors) > 1 and isinstance(returned, tuple)
        values = returned if several else (returned,)
        if len(values) != len(tensors) or not any(type(value) in _NUMBERS for value in values):
            return returned
        key = _outline((*args, *named.values()))
        if key not in known:
            result = _result_type(fn, args, named)
            known[key] = [*map(_dtype, getattr(result, "types", [result] * len(values)))]
        values = [
            np.array(value, dtype)[()] if is_tensor and type(value) in _NUMBERS else value
            for value, dtype, is_tensor in zip(values, known[key], tensors, strict=True)
        ]
        return tuple(values) if several else values[0]

    return typed


def _outline(value: Any) -> object:
    """All that a result's type may reasonably go by. Asking Numba takes many times a call."""
    if type(value) is np.ndarray:
        return value.dtype, value.ndim
    return tuple(map(_outline, value)) if isinstance(value, tuple | list) else type(value)


def _result_type(fn: Any, args: Sequence[Any], named: dict[str, Any]) -> Any:
    if not fn.nopython_signatures:  # in object mode, a Python number is one
        return None
    typeof = fn.typeof_pyval
    if fn.py_func.__code__.co_kwonlyargcount:  # Numba's typing wants those by position
        bound = written_signature(fn.py_func).bind(*args, **named)
        bound.apply_defaults()
        args, named = [*bound.args, *bound.kwargs.values()], {}
    types = {name: typeof(value) for name, value in named.items()}
    signature = fn.typingctx.resolve_function_type(typeof(fn), tuple(map(typeof, args)), types)
    return signature and signature.return_type


def _dtype(numba_type: Any) -> Any:
    """None leaves it to the value. An optional type has its number's as `type`."""
    return np.sctypeDict.get(str(getattr(numba_type, "type", numba_type)))


def _taking_read_only(fn: Any, call: Function) -> Function:
    """With listed signatures it may refuse a read-only array, as `grad` is. That gets a copy."""
    if getattr(fn, "_can_compile", True):
        return call
    if any(hasattr(t, "ndim") and not t.mutable for types in fn.signatures for t in types):
        return call
    return partial(_converting, _writable, call)


def _writable(value: Any) -> Any:
    return value.copy("K") if type(value) is np.ndarray and not value.flags.writeable else value


# As derivatives


def as_formula(fn: Any) -> Any:
    """What to call for gradients. Anything but a dispatcher stays as it is."""
    if isinstance(fn, partial) and takes_arrays(fn):
        return partial(as_formula(fn.func), *fn.args, **fn.keywords)
    if _kind(fn) != "Dispatcher":
        return fn
    call = _taking_read_only(fn, fn)
    return lambda *args, **named: map_leaves(_strong, call(*args, **named))


def _strong(value: Any) -> Any:
    """To `jit`, a Python number would be a constant of the trace."""
    return np.array(value)[()] if type(value) in (float, complex) else value
