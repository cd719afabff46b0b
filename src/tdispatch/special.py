"""The logistic function and its relatives, with SciPy's signatures."""

from tdispatch.operators.special import *
from tdispatch.operators.special import __all__ as __all__
