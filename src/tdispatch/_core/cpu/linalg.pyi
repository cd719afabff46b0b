from typing import Any

import numpy as np

from tdispatch._core.kernels.numpy_backed import FastPath
from tdispatch._core.tensors.tensor import Tensor

def check_matrices(name: str, x: Tensor, *, square: bool = False) -> None: ...
def lapack_dtype(name: str, x: Tensor) -> np.dtype[Any]: ...
def check_sides(
    name: str, a_shape: tuple[int, ...], b_shape: tuple[int, ...], rows: int
) -> int: ...

qr: FastPath
solve: FastPath
solve_triangular: FastPath
inv: FastPath
cholesky: FastPath
det: FastPath
slogdet: FastPath
eigh: FastPath
eigvalsh: FastPath
svd: FastPath
svdvals: FastPath
