"""The discrete Fourier transforms of the Array API standard."""

from tdispatch.operators import _lazy_families

_lazy_families.on_first_use("fft", globals())
