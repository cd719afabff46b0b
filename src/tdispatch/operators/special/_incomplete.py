"""The regularized incomplete gamma and beta functions, Student's distribution, and their inverses.

Their derivatives by the parameters have no closed form.
"""

from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.operators import OverloadPacket
from tdispatch.operators._declare import core
from tdispatch.operators.special._densities import beta_density, gamma_density, log_t_density
from tdispatch.operators.special._loops import by_scipy

gammainc = by_scipy(
    "gammainc(a, x)", "The regularized lower incomplete gamma function.", x=gamma_density
)
gammaincc = by_scipy(
    "gammaincc(a, x)",
    "1 - gammainc(a, x), accurate where it is small.",
    x=lambda a, x: -gamma_density(a, x),
)
gammaincinv = by_scipy(
    "gammaincinv(a, y)",
    "The x for which gammainc(a, x) is y.",
    y=lambda a, result: 1 / gamma_density(a, result),
)
gammainccinv = by_scipy(
    "gammainccinv(a, y)",
    "The x for which gammaincc(a, x) is y.",
    y=lambda a, result: -1 / gamma_density(a, result),
)

betainc = by_scipy("betainc(a, b, x)", "The regularized incomplete beta function.", x=beta_density)
betaincc = by_scipy(
    "betaincc(a, b, x)",
    "1 - betainc(a, b, x), accurate where it is small.",
    x=lambda a, b, x: -beta_density(a, b, x),
)


def _inverse_slope(a: Tensor, b: Tensor, x: Tensor, mirrored: OverloadPacket, y: Tensor) -> Any:
    """Near 1, x has lost the digits that the density depends on. `mirrored` gives 1 - x afresh."""
    is_low = x < 0.5
    rest = mirrored(b, a, core.where(is_low, 0.5, y))
    first, second = core.where(is_low, a, b), core.where(is_low, b, a)
    return 1 / beta_density(first, second, core.where(is_low, x, rest))


betaincinv = by_scipy(
    "betaincinv(a, b, y)",
    "The x for which betainc(a, b, x) is y.",
    y=lambda a, b, y, result: _inverse_slope(a, b, result, betainccinv, y),
)
betainccinv = by_scipy(
    "betainccinv(a, b, y)",
    "The x for which betaincc(a, b, x) is y.",
    y=lambda a, b, y, result: -_inverse_slope(a, b, result, betaincinv, y),
)

stdtr = by_scipy(
    "stdtr(df, t)",
    "The distribution function of Student's t.",
    t=lambda df, t: core.exp(log_t_density(df, t)),
)
stdtrit = by_scipy(
    "stdtrit(df, p)",
    "The t for which stdtr(df, t) is p.",
    p=lambda df, result: core.exp(-log_t_density(df, result)),
)
