"""The discrete Fourier transforms of the Array API standard."""

from tdispatch.operators import _extensions

_extensions.on_first_use("fft", globals())
