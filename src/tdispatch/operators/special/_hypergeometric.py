"""Hypergeometric functions. Their derivatives by the parameters have no closed form."""

from functools import cache
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._declare import core
from tdispatch.operators._scipy import from_scipy
from tdispatch.operators.special._loops import by_scipy


def _slope(op: OverloadPacket, top: Tensor, parameters: list[Tensor], x: Tensor) -> Any:
    """Each parameter rises by 1. If `top` is 0 the series has ended, wherever the next diverges.

    If it ends one term later, the next is 1, though SciPy may take its last parameter for a pole.
    """
    has_ended = top == 0
    *upper, lower = (core.where(has_ended, 1, each + 1) for each in parameters)
    for each in upper:
        lower = core.where(each == 0, 1, lower)
    raised = op(*upper, lower, core.where(has_ended, 0, x))
    return top / core.where(has_ended, 1, parameters[-1]) * raised


@cache
def _ends_at_its_second_term() -> bool:
    """Whether a == c == -1 gives 1 + b * x, as from SciPy 1.18 on."""
    return bool(from_scipy("special", "td.special.hyp2f1").hyp2f1(-1, 1, -1, 0.5) < 1.75)


def _gauss_slope(a: Tensor, b: Tensor, c: Tensor, x: Tensor) -> Any:
    """With a == c, SciPy's real function is a power of 1 - x, though the series may end."""
    if x.dtype.kind != "c":
        is_power = (a == c) & (b != c) & (x >= -1) & (x < 1)
        if _ends_at_its_second_term():
            is_power = is_power & (a != -1)
        a, c = core.where(is_power, 1, a), core.where(is_power, 1, c)
    return _slope(hyp2f1, a * b, [a, b, c], x)


hyp1f1 = by_scipy(
    "hyp1f1(a, b, x)",
    "Kummer's confluent hypergeometric function.",
    x=lambda a, b, x: _slope(hyp1f1, a, [a, b], x),
)
hyp2f1 = by_scipy(
    "hyp2f1(a, b, c, x)",
    "Gauss's hypergeometric function.",
    x=_gauss_slope,
)
