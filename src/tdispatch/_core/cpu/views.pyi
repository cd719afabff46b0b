from tdispatch._core.dispatch import Kernel
from tdispatch._core.shortcuts import Shortcut

real: Shortcut
imag: Shortcut
permute: Kernel
broadcast_to: Kernel
reshape: Kernel
