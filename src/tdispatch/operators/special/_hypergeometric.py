"""Hypergeometric functions. Their derivatives by the parameters have no closed form."""

from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._declare import core
from tdispatch.operators.special._loops import by_scipy


def _slope(op: OverloadPacket, top: Tensor, parameters: list[Tensor], x: Tensor) -> Any:
    """Each parameter rises by 1. If `top` is 0 the series has ended, wherever the next diverges."""
    has_ended = top == 0
    raised = op(
        *(core.where(has_ended, 1, each + 1) for each in parameters), core.where(has_ended, 0, x)
    )
    return top / core.where(has_ended, 1, parameters[-1]) * raised


hyp1f1 = by_scipy(
    "hyp1f1(a, b, x)",
    "Kummer's confluent hypergeometric function.",
    x=lambda a, b, x: _slope(hyp1f1, a, [a, b], x),
)
hyp2f1 = by_scipy(
    "hyp2f1(a, b, c, x)",
    "Gauss's hypergeometric function.",
    x=lambda a, b, c, x: _slope(hyp2f1, a * b, [a, b, c], x),
)
