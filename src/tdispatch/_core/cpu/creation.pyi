from tdispatch._core.dispatch import Kernel

empty: Kernel
zeros: Kernel
ones: Kernel
constant: Kernel
cast: Kernel
copy: Kernel
