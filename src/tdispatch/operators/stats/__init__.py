"""`tdispatch.stats`: SciPy's distributions, as plain functions of other operators."""

# isort: off
from tdispatch.operators.stats._counts import bernoulli, binom, geom, nbinom, poisson
from tdispatch.operators.stats._half_line import chi2, expon, gamma, invgamma, lognorm
from tdispatch.operators.stats._interval import beta, uniform
from tdispatch.operators.stats._multivariate_normal import multivariate_normal
from tdispatch.operators.stats._simplex import dirichlet, multinomial
from tdispatch.operators.stats._whole_line import cauchy, gumbel_r, laplace, logistic, norm, t

__all__ = [
    "bernoulli", "beta", "binom", "cauchy", "chi2", "dirichlet", "expon", "gamma", "geom",
    "gumbel_r", "invgamma", "laplace", "logistic", "lognorm", "multinomial", "multivariate_normal",
    "nbinom", "norm", "poisson", "t", "uniform",
]  # fmt: skip
