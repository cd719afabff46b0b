"""What a traced function gets for a float, so that a new value needs no new program.

It is no subclass of float, since `math.exp` would read one unseen. Arithmetic gives another
stand-in and a step. Any other use goes through `_read`, which guards the value's bits.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.base.observers import StandIn, current_observer, unobserved
from tdispatch._core.jit import scalar_steps
from tdispatch._core.jit.tracer import Tracer
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import map_leaves

Function = Callable[..., Any]
_EXACT = 1 << 53  # a float holds every int up to this
_REALS = (float, np.float64, int, bool)
_ARITHMETIC: dict[str, np.ufunc | None] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": None,  # Python's and NumPy's own differ from the ufunc, so these stay calls
    "floordiv": None,
    "mod": None,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_READERS: dict[str, Any] = {
    "float": float,
    "int": int,
    "complex": complex,
    "repr": repr,
    "str": str,
    "hash": hash,
    "format": format,
    "round": round,
    "divmod": divmod,
    "rdivmod": lambda value, other: divmod(other, value),
    **{name: operator.methodcaller(f"__{name}__") for name in ("trunc", "floor", "ceil")},
}


class Float(StandIn):
    __slots__ = ("__weakref__", "_cell", "_tracer")
    _cell: Tensor

    def __init__(self, value: float, cell: Tensor, tracer: Tracer) -> None:
        self._value, self._cell, self._tracer = type(value)(value * 1.0), cell, tracer
        tracer.add_stand_in(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def _is_traced(self) -> bool:
        if not self._tracer.stopped and current_observer() is not self._tracer:
            self._tracer.stop("no path")  # in a kernel, or in another thread
        return not self._tracer.stopped

    def _read(self) -> Any:
        if self._is_traced():
            self._tracer.guard(self._cell)
        return self._plain()

    def _plain(self) -> Any:
        """The value, in an object that the tracer does not take for this one."""
        return type(self._value)(self._value * 1.0)

    def _as_tensor(self, dtype: Any) -> Any:
        if self._is_traced() and (dtype is None or dtype.kind in "fc"):
            return clone(self._cell)
        return ops.core.asarray(self._read(), dtype)

    def _another(self, tensor: Tensor) -> Any:
        """A stand-in for the np.float64 that a 0-d tensor holds."""
        return Float(np.float64(unobserved(tensor.item)), clone(tensor), self._tracer)

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    __iter__ = None

    def __getattr__(self, name: str) -> Any:
        getattr(type(self._value), name)  # asking for what a float lacks reads nothing
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self._value, name)
        return self if name == "real" else getattr(self._read(), name)

    def __bool__(self) -> bool:
        return bool(_apply(operator.ne, np.not_equal, self, 0))

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return _apply(operator.neg, np.negative, self)

    def __abs__(self) -> Any:
        return _apply(operator.abs, np.absolute, self)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, _memo: object) -> Any:
        return self

    def __reduce_ex__(self, _protocol: object) -> Any:
        return type(self._value), (float(self._read()),)

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(self._read(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(type(value) is Tensor for value in (*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        if method == "__call__" and not kwargs:
            is_quick = ufunc in _ARITHMETIC.values() or ufunc in _COMPARISONS.values()
            return _apply(ufunc, ufunc if is_quick else None, *inputs)
        return _call_read(getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, fn: Function, types: Any, args: Any, kwargs: Any) -> Any:
        return NotImplemented if Tensor in types else _call_read(fn, args, kwargs)


def _call_read(fn: Function, args: Any, kwargs: Any) -> Any:
    args, kwargs = map_leaves(_read, (tuple(args), kwargs))
    return fn(*args, **kwargs)


def _read(value: Any) -> Any:
    return value._read() if type(value) is Float else value


def plain(value: Any) -> Any:
    """With no guard: for what leaves the function."""
    return value._plain() if type(value) is Float else value


def _is_real(value: Any) -> bool:
    if type(value) is Float:
        return value._is_traced()
    return type(value) in _REALS and (type(value) is not int or abs(value) <= _EXACT)


def _apply(function: Function, ufunc: np.ufunc | None, *operands: Any) -> Any:
    """`function(*operands)`. `ufunc` computes the same, if any does."""
    if not all(map(_is_real, operands)):
        return function(*map(_read, operands))
    tracer = next(operand._tracer for operand in operands if type(operand) is Float)
    try:
        value = function(*map(plain, operands))
    except (ArithmeticError, Warning):
        tracer.stop("raised", "arithmetic on a float")
        raise
    if ufunc is not None and type(value) in (bool, np.bool_):
        tracer.guard(scalar_steps.computed_cell(tracer, ufunc, operands, bool(value)))
        return value
    if type(value) not in (float, np.float64):
        for operand in operands:
            _read(operand)
        return value
    if ufunc is None:
        return Float(value, scalar_steps.called_cell(tracer, function, operands, value), tracer)
    if ufunc is np.divide and type(value) is float and type(operands[1]) is Float:
        tracer.check(scalar_steps.computed_cell(tracer, np.equal, (operands[1], 0), False))
    return Float(value, scalar_steps.computed_cell(tracer, ufunc, operands, value), tracer)


def _binary(function: Function, ufunc: np.ufunc | None, is_reflected: bool) -> Function:
    def method(self: Float, other: Any) -> Any:
        if type(other) is Tensor:
            return NotImplemented
        return _apply(function, ufunc, *((other, self) if is_reflected else (self, other)))

    return method


def _reading(function: Function) -> Function:
    return lambda self, *args: function(self._read(), *map(_read, args))


for _name, _ufunc in (_ARITHMETIC | _COMPARISONS).items():
    setattr(Float, f"__{_name}__", _binary(getattr(operator, _name), _ufunc, False))
    if _name in _ARITHMETIC:
        setattr(Float, f"__r{_name}__", _binary(getattr(operator, _name), _ufunc, True))
for _name, _function in _READERS.items():
    setattr(Float, f"__{_name}__", _reading(_function))
