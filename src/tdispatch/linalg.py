"""The `linalg` extension of the Array API standard, and NumPy's `norm`."""

from tdispatch.operators import _extensions

_extensions.on_first_use("linalg", globals())
