from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.kernels.numpy_backed import FastPath

vector_norm: FastPath
norm: FastPath
trace: Kernel
