from tdispatch._core.calls.dispatch import Kernel

expand_dims: Kernel
squeeze: Kernel
moveaxis: Kernel
matrix_transpose: Kernel
flip: Kernel
ravel: Kernel
flatten: Kernel
diagonal: Kernel
diag: Kernel
