"""The `linalg` extension of the Array API standard, NumPy's `norm`, and a part of SciPy's."""

from numpy.linalg import LinAlgError

from tdispatch.operators.linalg._determinants import det, slogdet
from tdispatch.operators.linalg._eigen import eig, eigh, eigvals, eigvalsh
from tdispatch.operators.linalg._factors import cholesky, qr
from tdispatch.operators.linalg._norms import matrix_norm, norm, vector_norm
from tdispatch.operators.linalg._patterns import block_diag, circulant, hankel, toeplitz
from tdispatch.operators.linalg._products import cross, diagonal, matrix_power, outer, trace
from tdispatch.operators.linalg._scipy_signatures import (
    cho_factor,
    cho_solve,
    expm,
    lstsq,
    solve_banded,
    solve_triangular,
)
from tdispatch.operators.linalg._singular import matrix_rank, pinv, svd, svdvals
from tdispatch.operators.linalg._solving import inv, solve
from tdispatch.operators.products import matmul, tensordot, vecdot
from tdispatch.operators.views import matrix_transpose

__all__ = [
    "LinAlgError", "block_diag", "cho_factor", "cho_solve", "cholesky", "circulant", "cross", "det",
    "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "expm", "hankel", "inv", "lstsq", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm", "outer", "pinv", "qr",
    "slogdet", "solve", "solve_banded", "solve_triangular", "svd", "svdvals", "tensordot",
    "toeplitz", "trace", "vecdot", "vector_norm",
]  # fmt: skip
