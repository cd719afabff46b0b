"""What likelihoods and losses are made of: log-odds, entropies and Huber's function."""

from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.special._logistic import expit
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import log_ratio


def _over(x: Tensor, y: Tensor) -> Any:
    """x / y, and 0 for 0 / 0: with x = 0 these functions do not depend on log(y)."""
    return x / core.where((x == 0) & (y == 0), 1, y)


logit = by_scipy("logit(p)", "log(p / (1 - p)), the inverse of expit.", p=lambda p: 1 / p / (1 - p))
log_expit = by_scipy(
    "log_expit(x)", "log(expit(x)), accurate in both tails.", x=lambda x: expit(-x)
)

xlogy = by_scipy("xlogy(x, y)", "x * log(y), and 0 where x is.", x=lambda y: core.log(y), y=_over)
xlog1py = by_scipy(
    "xlog1py(x, y)",
    "x * log1p(y), and 0 where x is.",
    # NumPy's complex log1p is no more accurate than log(1 + y).
    x=lambda y: xlog1py(1, y) if y.dtype.kind == "c" else core.log1p(y),
    y=lambda x, y: _over(x, 1 + y),
)
entr = by_scipy("entr(x)", "-x * log(x), which is 0 at 0.", x=lambda x: -1 - core.log(x))
rel_entr = by_scipy(
    "rel_entr(x, y)",
    "x * log(x / y), and 0 where x is.",
    x=lambda x, y: 1 + log_ratio(x, y),
    y=lambda x, y: -_over(x, y),
)
kl_div = by_scipy(
    "kl_div(x, y)", "rel_entr(x, y) - x + y.", x=log_ratio, y=lambda x, y: 1 - _over(x, y)
)
huber = by_scipy(
    "huber(delta, r)",
    "r ** 2 / 2 up to abs(r) = delta, and from there on linear.",
    delta=lambda delta, r: core.where(abs(r) <= delta, 0, abs(r) - delta),
    r=lambda delta, r: core.where(abs(r) <= delta, r, delta * core.sign(r)),
)
