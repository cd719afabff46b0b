"""Python's operators, conversions, and the operators that are also methods."""

from collections.abc import Iterator
from typing import Any

from tdispatch._core import escapes
from tdispatch._core.slots import Method, fill_operator, set_attribute
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import core

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_OTHERS = {
    "neg": "negative",
    "pos": "positive",
    "abs": "abs",
    "matmul": "matmul",
    "invert": "bitwise_invert",
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_METHODS = ("astype", "conj", "copy", "nonzero", "round", "sum", "to_device")


def _iterate(x: Tensor) -> Iterator[Tensor]:
    if x.ndim == 0:
        raise TypeError("iteration over a 0-d tensor")
    return map(x.__getitem__, range(len(x)))


_ATTRIBUTES: dict[str, Any] = {
    **{name: Method(getattr(core, name)) for name in _METHODS},
    "reshape": Method(core.reshape, gathers=True),
    "transpose": Method(core.permute_dims, gathers=True),
    "T": property(core.permute_dims, doc="A view with the axes reversed."),
    "real": property(core.real, doc=core.real.__doc__),
    "imag": property(core.imag, doc=core.imag.__doc__),
    "array": property(escapes.get_array),
    "numpy": escapes.numpy,
    "item": escapes.item,
    "tolist": escapes.tolist,
    "__array__": escapes.to_array,
    "__array_priority__": 1000,
    "__bool__": escapes.to_bool,
    "__int__": escapes.to_int,
    "__index__": escapes.to_index,
    "__float__": escapes.to_float,
    "__complex__": escapes.to_complex,
    "__iter__": _iterate,
    "__repr__": lambda x: f"Tensor({escapes.on_host(x)})",
    "__hash__": None,  # as for an ndarray: == compares the elements
}

for name, value in _ATTRIBUTES.items():
    set_attribute(name, value)
for slot, name in _ARITHMETIC.items():
    fill_operator(slot, getattr(core, name))
    fill_operator(f"i{slot}", getattr(core, f"{name}_"))
for slot, name in _OTHERS.items():
    fill_operator(slot, getattr(core, name))
