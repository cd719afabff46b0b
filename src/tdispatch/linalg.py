"""The `linalg` extension of the Array API standard, and NumPy's `norm`."""

from tdispatch.operators.linalg import *
from tdispatch.operators.linalg import __all__ as __all__
