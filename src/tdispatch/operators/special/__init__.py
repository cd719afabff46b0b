"""`tdispatch.special`: SciPy's special functions, with derivatives of any order."""

# isort: off
from tdispatch.operators.special._bessel import (
    i0, i0e, i1, i1e, iv, ive, j0, j1, jn, jv, k0, k0e, k1, k1e, kv, kve, y0, y1, yn, yv,
)  # fmt: skip
from tdispatch.operators.special._error import (
    dawsn, erf, erfc, erfcinv, erfcx, erfi, erfinv, log_ndtr, ndtr, ndtri, ndtri_exp, owens_t, wofz,
)  # fmt: skip
from tdispatch.operators.special._gamma import (
    digamma, factorial, gamma, gammaln, gammasgn, loggamma, multigammaln, polygamma, psi, rgamma,
)  # fmt: skip
from tdispatch.operators.special._gamma_ratios import beta, betaln, binom, comb, poch
from tdispatch.operators.special._hypergeometric import hyp1f1, hyp2f1
from tdispatch.operators.special._incomplete import (
    betainc, betaincc, betainccinv, betaincinv, gammainc, gammaincc, gammainccinv, gammaincinv,
    stdtr, stdtrit,
)  # fmt: skip
from tdispatch.operators.special._integrals import exp1, expi, expn, fresnel, sici, spence
from tdispatch.operators.special._logistic import expit, log_softmax, logsumexp, softmax, softplus
from tdispatch.operators.special._losses import (
    entr, huber, kl_div, log_expit, logit, rel_entr, xlog1py, xlogy,
)  # fmt: skip
from tdispatch.operators.special._powers import boxcox, boxcox1p, exprel
from tdispatch.operators.special._zeta import zeta

__all__ = [
    "beta", "betainc", "betaincc", "betainccinv", "betaincinv", "betaln", "binom", "boxcox",
    "boxcox1p", "comb", "dawsn", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfi",
    "erfinv", "exp1", "expi", "expit", "expn", "exprel", "factorial", "fresnel", "gamma",
    "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "gammaln", "gammasgn", "huber",
    "hyp1f1", "hyp2f1", "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv", "k0", "k0e",
    "k1", "k1e", "kl_div", "kv", "kve", "log_expit", "log_ndtr", "log_softmax", "loggamma", "logit",
    "logsumexp", "multigammaln", "ndtr", "ndtri", "ndtri_exp", "owens_t", "poch", "polygamma",
    "psi", "rel_entr", "rgamma", "sici", "softmax", "softplus", "spence", "stdtr", "stdtrit",
    "wofz", "xlog1py", "xlogy", "y0", "y1", "yn", "yv", "zeta",
]  # fmt: skip
