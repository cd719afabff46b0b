"""The `linalg` extension of the Array API standard, and NumPy's `norm`."""

from tdispatch.operators import _lazy_families

_lazy_families.on_first_use("linalg", globals())
