"""Python's operators and built-in functions on a tensor."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.protocols import export
from tdispatch._core.protocols.slots import allow_write, fill_operator, fill_powers, set_attribute
from tdispatch._core.tensors.tensor import Tensor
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
    "matmul": "matmul",
    "neg": "negative",
    "pos": "positive",
    "abs": "abs",
    "invert": "bitwise_invert",
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


def _divmod(x: Tensor, other: Any, /) -> Any:
    quotient = x.__floordiv__(other)
    return quotient if quotient is NotImplemented else (quotient, x.__mod__(other))


def _rdivmod(x: Tensor, other: Any, /) -> Any:
    quotient = x.__rfloordiv__(other)
    return quotient if quotient is NotImplemented else (quotient, x.__rmod__(other))


def _imatmul(x: Tensor, other: Any, /) -> Any:
    product = x.__matmul__(other)
    if product is NotImplemented:
        return product
    if product.shape != x.shape:
        raise ValueError(
            f"`@=` can't write a product of shape {product.shape} to a tensor of shape {x.shape}. "
            "Use x = x @ y"
        )
    if not np.can_cast(product.dtype, x.dtype, "same_kind"):
        raise TypeError(
            f"`@=` can't write a product of {product.dtype} to a tensor of {x.dtype}. Use x = x @ y"
        )
    allow_write(x)
    x[...] = product
    return x


def _round(x: Tensor, ndigits: int | None = None, /) -> Any:
    """As for NumPy's scalars, `round(x)` of a 0-d tensor is an int."""
    if ndigits is None and x.ndim == 0:
        return round(x.item())
    return core.round(x, ndigits or 0)


def _contains(x: Tensor, value: Any, /) -> bool:
    found = x == value
    return bool(core.any(found) if isinstance(found, Tensor) else found)


def _iterate(x: Tensor) -> Iterator[Tensor]:
    if x.ndim == 0:
        raise TypeError("iteration over a 0-d tensor")
    return map(partial(core.getitem, x), range(len(x)))


_ATTRIBUTES: dict[str, Any] = {
    "__divmod__": _divmod,
    "__rdivmod__": _rdivmod,
    "__imatmul__": _imatmul,
    "__round__": _round,
    "__contains__": _contains,
    "__iter__": _iterate,
    "__bool__": export.to_bool,
    "__int__": export.to_int,
    "__index__": export.to_index,
    "__float__": export.to_float,
    "__complex__": export.to_complex,
    "__hash__": None,  # as for an ndarray: == compares the elements
}

for name, value in _ATTRIBUTES.items():
    set_attribute(name, value)
export.fill_conversion_slots()
for slot, name in _ARITHMETIC.items():
    fill_operator(slot, getattr(core, name))
    fill_operator(f"i{slot}", getattr(core, f"{name}_"))
fill_powers(core.square, core.reciprocal, core.sqrt, in_place=False)
fill_powers(core.square_, core.reciprocal_, core.sqrt_, in_place=True)
for slot, name in _OTHERS.items():
    fill_operator(slot, getattr(core, name))
