"""Values that have no gradient: infinite logarithms, counts, and arguments that SciPy refuses."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.base.context import GradMode
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core
from tdispatch.operators.special._pieces import guarded


def flat_if_infinite(value: Tensor) -> Tensor:
    """An infinite log-density has no slope, whatever those of its finite terms."""
    if value.requires_grad:
        value = core.where(core.isinf(value), value.detach(), value)
    return value


def _weighted(weight: Any, x: Any, pole: float, logarithm: Callable[[Any, Any], Any]) -> Any:
    if not (weight.requires_grad or x.requires_grad):
        return logarithm(weight, x)
    is_infinite = (x == pole) & (abs(weight) > 0)
    finite = logarithm(weight, core.where(is_infinite, 1, x))
    return core.where(is_infinite, core.copysign(math.inf, -weight.detach()), finite)


def xlogy(weight: Tensor, x: Tensor) -> Any:
    """`special.xlogy`, but constant where it is infinite, so that a later mask leaves no NaN."""
    return _weighted(weight, x, 0, core.special_xlogy)


def xlog1py(weight: Tensor, x: Tensor) -> Any:
    """The same for `special.xlog1py`."""
    return _weighted(weight, x, -1, core.special_xlog1py)


def steep_edge(is_edge: Tensor, a: Tensor) -> tuple[Any, Any]:
    """Where `x ** (a - 1)` has an infinite slope at its edge, and its value there as a constant.

    The slope from outside the support is 0, which leaves no NaN in the gradient of a `scale`.
    """
    return is_edge & (a < 2) & (a != 1), core.where(a < 1, math.inf, core.zeros_like(a))


def as_count(count: Tensor, name: str) -> Tensor:
    """A function of whole numbers has no derivative, though its formula has one."""
    if not count.requires_grad:
        return count
    message = f"td.stats has no derivative for '{name}', which is a count. Pass {name}.detach()"
    return guarded(count, message)


def snapshot(value: Any, *, of_arrays: bool = True) -> Any:
    """An argument as it is now, for a frozen distribution that must not follow later writes.

    A copy leads back to its tensor even under `no_grad`, since the call that counts comes later.
    """
    if isinstance(value, list | tuple):
        return [snapshot(each) for each in value]
    if not (of_arrays and isinstance(value, Tensor | np.ndarray)):
        return value
    with GradMode(True):
        return value.copy()


def checked(value: Tensor, is_wrong: Tensor, message: str) -> Any:
    """`value`, or a ValueError if anything is wrong. Where that isn't known yet, it becomes NaN."""
    found = peek_any(is_wrong)
    if found:
        raise ValueError(message)
    return value if found is False else core.where(core.any(is_wrong), math.nan, value)
