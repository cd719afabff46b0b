from tdispatch._core.shortcuts import Shortcut

fft: Shortcut
ifft: Shortcut
rfft: Shortcut
irfft: Shortcut
