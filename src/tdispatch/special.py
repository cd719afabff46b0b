"""The logistic function and its relatives, with SciPy's signatures."""

from tdispatch.operators import _extensions

_extensions.on_first_use("special", globals())
