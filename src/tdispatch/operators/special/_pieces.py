"""What formulas in several pieces are made of.

A textbook derivative is often 0 / 0 at one point, or a difference of nearly equal terms in a tail.
A series takes over there. Both pieces are computed for every element, so that no value is read, and
`where` chooses. Each piece gets harmless operands in place of the other's: backward multiplies the
slope of the piece that lost by 0, and 0 times an infinity would be NaN.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.leaves import set_guard
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.batched import values_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import MissingDerivativeError
from tdispatch.operators._declare import core
from tdispatch.operators._operands import as_tensors

# B(2), B(4) and so on.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def split(chosen: Tensor, x: Tensor, first: complex, second: complex) -> tuple[Any, Any]:
    """x for the chosen piece and for the other. Each has its number where x is not its own."""
    return core.where(chosen, x, first), core.where(chosen, second, x)


def polynomial(coefficients: Sequence[float], x: Any) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def outrunning(factor: Any, other: Any) -> Any:
    """Their product, for a factor that vanishes faster than the other grows."""
    return factor * core.where((factor == 0) & core.isinf(other), 0, other)


def log_ratio(x: Tensor, y: Tensor) -> Any:
    """log(x / y), which is accurate near 0, and right where the ratio is out of range."""
    is_near = abs(x - y) < y / 2
    (x_near, x_far), (y_near, y_far) = split(is_near, x, 1, 1), split(is_near, y, 1, 1)
    return core.log1p((x_near - y_near) / y_near) + (core.log(x_far) - core.log(y_far))


def guarded(argument: Tensor, message: str) -> Tensor:
    """A copy of a tensor that requires grad. Backward raises this error if it gets there."""

    def refuse(_grad: Tensor) -> NoReturn:
        raise MissingDerivativeError(message)

    argument = argument.copy()
    set_guard(values_of(argument), refuse)
    return argument


def refusing(result: Tensor, argument: Tensor, message: str) -> Any:
    """`result`, with an error in the place of its gradient by `argument`.

    Backward comes to this step before those that made `result`, so the message is this one.
    """
    if not argument.requires_grad:
        return result
    argument = guarded(argument, message)
    return core.where(core.ones((), dtype=np.bool_, device=result.device), result, argument)


def as_doubles(name: str, *values: Any) -> list[Any]:
    """Real operands of any kind as tensors of float64, or of the nearest that their device has."""
    found = tensors_in(values)
    device = found[0].device if found else None
    dtype = wide(core.empty((), dtype=np.float32, device=device)).dtype
    tensors = as_tensors(
        [
            core.asarray(x, dtype, device) if isinstance(x, int | float | list | tuple) else x
            for x in values
        ]
    )
    if any(x.dtype.kind == "c" for x in tensors):
        raise TypeError(f"{name} is not defined for complex numbers")
    return [core.astype(x, dtype, copy=False) for x in tensors]
