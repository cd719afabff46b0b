# The operators' schemas, as a type checker reads them. `make interface` writes this file.

from tdispatch.operators.stats._counts import bernoulli as bernoulli
from tdispatch.operators.stats._counts import binom as binom
from tdispatch.operators.stats._counts import geom as geom
from tdispatch.operators.stats._counts import nbinom as nbinom
from tdispatch.operators.stats._counts import poisson as poisson
from tdispatch.operators.stats._half_line import chi2 as chi2
from tdispatch.operators.stats._half_line import expon as expon
from tdispatch.operators.stats._half_line import gamma as gamma
from tdispatch.operators.stats._half_line import invgamma as invgamma
from tdispatch.operators.stats._half_line import lognorm as lognorm
from tdispatch.operators.stats._interval import beta as beta
from tdispatch.operators.stats._interval import uniform as uniform
from tdispatch.operators.stats._multivariate_normal import (
    multivariate_normal as multivariate_normal,
)
from tdispatch.operators.stats._simplex import dirichlet as dirichlet
from tdispatch.operators.stats._simplex import multinomial as multinomial
from tdispatch.operators.stats._whole_line import cauchy as cauchy
from tdispatch.operators.stats._whole_line import gumbel_r as gumbel_r
from tdispatch.operators.stats._whole_line import laplace as laplace
from tdispatch.operators.stats._whole_line import logistic as logistic
from tdispatch.operators.stats._whole_line import norm as norm
from tdispatch.operators.stats._whole_line import t as t
