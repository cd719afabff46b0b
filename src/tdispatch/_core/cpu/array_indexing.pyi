from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.kernels.numpy_backed import FastPath

take: FastPath
gather: Kernel
scatter: Kernel
scatter_add: Kernel
