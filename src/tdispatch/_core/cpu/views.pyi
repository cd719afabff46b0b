from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.kernels.numpy_backed import FastPath

real: Kernel
imag: FastPath
permute: Kernel
broadcast_to: Kernel
reshape: Kernel
