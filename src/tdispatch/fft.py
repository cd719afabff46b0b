"""The discrete Fourier transforms of the Array API standard."""

from tdispatch.operators.fft import *
from tdispatch.operators.fft import __all__ as __all__
