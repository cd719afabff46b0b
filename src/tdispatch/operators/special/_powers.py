"""Powers less 1, over their exponent: smooth functions whose definitions are 0 / 0 at 0."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import outrunning, polynomial, split

_EXPREL_SLOPE = tuple((k + 1) / math.factorial(k + 2) for k in range(22))


def _exprel_slope(x: Tensor) -> Any:
    is_small = abs(x) < 1
    small, large = split(is_small, core.clip(x, None, 1000), 0, 1)
    inverse = 1 / large
    plain = (core.exp(large) * (1 - inverse) + inverse) * inverse
    return core.where(is_small, polynomial(_EXPREL_SLOPE, small), plain)


def _by_exponent(logarithm: Tensor, lmbda: Tensor) -> Any:
    """The transform is `logarithm * exprel(lmbda * logarithm)`, or -1 / lmbda if the power is 0."""
    vanishes = lmbda * logarithm == -math.inf
    logarithm, (limit, lmbda) = core.where(vanishes, 0, logarithm), split(vanishes, lmbda, 1, 0)
    plain = logarithm * logarithm * _exprel_slope(outrunning(logarithm, lmbda))
    return core.where(vanishes, 1 / limit / limit, plain)


exprel = by_scipy("exprel(x)", "(exp(x) - 1) / x, which is 1 at 0.", x=_exprel_slope)
boxcox = by_scipy(
    "boxcox(x, lmbda)",
    "(x ** lmbda - 1) / lmbda, which is log(x) at lmbda = 0.",
    x=lambda x, lmbda: x ** (lmbda - 1),
    lmbda=lambda x, lmbda: _by_exponent(core.log(x), lmbda),
)
boxcox1p = by_scipy(
    "boxcox1p(x, lmbda)",
    "boxcox(1 + x, lmbda), accurate near x = 0.",
    x=lambda x, lmbda: (1 + x) ** (lmbda - 1),
    lmbda=lambda x, lmbda: _by_exponent(core.log1p(x), lmbda),
)
