"""The `linalg` extension of the Array API standard, and NumPy's `norm`."""

from numpy.linalg import LinAlgError

from tdispatch.operators.linalg._determinants import det, slogdet
from tdispatch.operators.linalg._eigen import eig, eigh, eigvals, eigvalsh
from tdispatch.operators.linalg._factors import cholesky, qr
from tdispatch.operators.linalg._norms import matrix_norm, norm, vector_norm
from tdispatch.operators.linalg._products import cross, diagonal, matrix_power, outer, trace
from tdispatch.operators.linalg._singular import matrix_rank, pinv, svd, svdvals
from tdispatch.operators.linalg._solving import inv, solve
from tdispatch.operators.products import matmul, tensordot, vecdot
from tdispatch.operators.views import matrix_transpose

__all__ = [
    "LinAlgError", "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "norm",
    "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip
