"""The logistic function and its relatives, with SciPy's signatures."""

from tdispatch.operators import _lazy_families

_lazy_families.on_first_use("special", globals())
