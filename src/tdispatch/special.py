"""Special functions with gradients, under SciPy's names and signatures."""

from tdispatch.operators import _lazy_families

_lazy_families.on_first_use("special", globals())
