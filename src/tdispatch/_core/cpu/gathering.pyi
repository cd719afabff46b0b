from tdispatch._core.dispatch import Kernel

gather: Kernel
scatter: Kernel
scatter_add: Kernel
