from tdispatch._core.calls.dispatch import Kernel
from tdispatch._core.kernels.numpy_backed import FastPath

def check_inner_sizes(
    name: str, shape1: tuple[int, ...], axis1: int, shape2: tuple[int, ...], axis2: int
) -> int: ...

matmul: FastPath
dot: FastPath
vecdot: FastPath
outer: Kernel
