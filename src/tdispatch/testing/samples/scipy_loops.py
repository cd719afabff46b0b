"""The built-ins that run SciPy's loops, on arguments within their domains.

Beyond those, and at infinities, the libraries that have their own versions differ from SciPy.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdispatch.operators._scipy import from_scipy
from tdispatch.operators.special._loops import ufunc_named
from tdispatch.testing.draws import Draw, Shape
from tdispatch.testing.samples import Call, call, samples


class Domain(NamedTuple):
    low: float
    high: float
    has_derivative: bool = True
    is_whole: bool = False


ANY, POSITIVE, UNIT = Domain(-3, 3), Domain(0.3, 3), Domain(0.1, 0.9)
ORDER, WHOLE = Domain(1, 3, has_derivative=False), Domain(1, 3, False, is_whole=True)

_DOMAINS = {
    "dawsn erf erfc erfcx erfi exprel i0 i0e i1 i1e j0 j1 log_expit rgamma wofz": [ANY],
    "fresnel log_ndtr ndtr": [Domain(-1.5, 1.5)],
    "entr exp1 expi gamma gammaln gammasgn k0 k0e k1 k1e loggamma psi sici spence y0 y1": [
        POSITIVE
    ],
    "erfcinv erfinv logit ndtri": [UNIT],
    "ndtri_exp": [Domain(-3, -0.3)],
    "riemann_zeta": [Domain(1.5, 4)],
    "zeta": [Domain(2, 4), POSITIVE],
    "beta betaln binom huber kl_div poch rel_entr": [POSITIVE, POSITIVE],
    "boxcox boxcox1p": [POSITIVE, ANY],
    "xlog1py xlogy": [ANY, POSITIVE],
    "owens_t": [ANY, ANY],
    "gammainc gammaincc iv ive jv kv kve yv": [ORDER, POSITIVE],
    "gammainccinv gammaincinv stdtrit": [ORDER, UNIT],
    "stdtr": [ORDER, ANY],
    "expn polygamma yn": [WHOLE, POSITIVE],
    "betainc betaincc betainccinv betaincinv": [ORDER, ORDER, UNIT],
    "hyp1f1": [ORDER, ORDER, ANY],
    "hyp2f1": [ORDER, ORDER, ORDER, Domain(-0.5, 0.5)],
}
DOMAINS = {name: domains for names, domains in _DOMAINS.items() for name in names.split()}


def _operand(draw: Draw, domain: Domain, shape: Shape, dtype: np.dtype[Any]) -> Any:
    """In a check of gradients, what has none is a number or holds integers."""
    low, high = domain.low, domain.high
    if domain.is_whole or (draw.smooth and not domain.has_derivative):
        if draw.flag():
            return draw.integer(int(low), int(high)) if domain.is_whole else draw.choice((1.3, 2))
        dtype = np.dtype(np.int64)
    elif not domain.has_derivative and dtype.kind == "c":
        dtype = np.finfo(dtype).dtype
    if dtype.kind in "biu":
        is_held = np.ceil(low) <= np.floor(high) and (dtype.kind == "i" or low <= 0)
        dtype, low = (dtype, np.ceil(low)) if is_held else (np.dtype(np.float32), low)
    return draw.array(shape, dtype, low=low, high=high, special=False)


def _sample(name: str, draw: Draw) -> Call:
    *others, last = DOMAINS[name]
    shape = draw.shape()
    kinds = [(domain, draw.broadcastable(shape), draw.other_dtype()) for domain in others]
    operands = [_operand(draw, *kind) for kind in (*kinds, (last, shape, draw.dtype))]
    if draw.smooth and name.endswith("zeta"):  # which has no derivative for a complex exponent
        operands = [x.real for x in operands]
    return call(*operands)


def _reference(name: str) -> Any:
    """None without SciPy, when no call gets as far as a reference."""
    try:
        return from_scipy("special", name).polygamma if name == "polygamma" else ufunc_named(name)
    except ModuleNotFoundError:
        return None


for _name in DOMAINS:
    samples(
        f"special_{_name}", reference=_reference(_name), exact=_name != "polygamma", by_scipy=True
    )(partial(_sample, _name))
