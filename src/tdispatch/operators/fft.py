"""`tdispatch.fft`."""
