# The operators' schemas, as a type checker reads them. `make interface` writes this file.

from typing import NamedTuple, SupportsFloat, SupportsIndex

from numpy.linalg import LinAlgError as LinAlgError
from numpy.typing import DTypeLike

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.static_types import Ints, Operand, operator
from tdispatch.operators._signatures import matmul as matmul
from tdispatch.operators._signatures import matrix_transpose as matrix_transpose
from tdispatch.operators._signatures import tensordot as tensordot
from tdispatch.operators._signatures import vecdot as vecdot
from tdispatch.operators.linalg._patterns import block_diag as block_diag
from tdispatch.operators.linalg._patterns import circulant as circulant
from tdispatch.operators.linalg._patterns import hankel as hankel
from tdispatch.operators.linalg._patterns import toeplitz as toeplitz
from tdispatch.operators.linalg._scipy_signatures import cho_factor as cho_factor
from tdispatch.operators.linalg._scipy_signatures import cho_solve as cho_solve
from tdispatch.operators.linalg._scipy_signatures import expm as expm
from tdispatch.operators.linalg._scipy_signatures import lstsq as lstsq
from tdispatch.operators.linalg._scipy_signatures import solve_banded as solve_banded
from tdispatch.operators.linalg._scipy_signatures import solve_triangular as solve_triangular

@operator
def cholesky(x: Operand, *, upper: bool = False) -> Tensor: ...
@operator
def cross(x1: Operand, x2: Operand, *, axis: SupportsIndex = -1) -> Tensor: ...
@operator
def det(x: Operand) -> Tensor: ...
@operator
def diagonal(x: Operand, *, offset: SupportsIndex = 0) -> Tensor: ...

class _EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor

@operator
def eig(x: Operand) -> _EigResult: ...

class _EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor

@operator
def eigh(x: Operand) -> _EighResult: ...
@operator
def eigvals(x: Operand) -> Tensor: ...
@operator
def eigvalsh(x: Operand) -> Tensor: ...
@operator
def inv(x: Operand) -> Tensor: ...
@operator
def matrix_norm(
    x: Operand, *, keepdims: bool = False, ord: str | SupportsFloat | None = "fro"
) -> Tensor: ...
@operator
def matrix_power(x: Operand, n: SupportsIndex) -> Tensor: ...
@operator
def matrix_rank(x: Operand, *, rtol: Operand | None = None) -> Tensor: ...
@operator
def norm(
    x: Operand,
    ord: SupportsFloat | str | None = None,
    axis: Ints | None = None,
    keepdims: bool = False,
) -> Tensor: ...
@operator
def outer(x1: Operand, x2: Operand) -> Tensor: ...
@operator
def pinv(x: Operand, rtol: Operand | None = None) -> Tensor: ...

class _QrResult(NamedTuple):
    Q: Tensor
    R: Tensor

@operator
def qr(x: Operand, mode: str = "reduced") -> _QrResult: ...

class _SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor

@operator
def slogdet(x: Operand) -> _SlogdetResult: ...
@operator
def solve(x1: Operand, x2: Operand) -> Tensor: ...

class _SvdResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor

@operator
def svd(x: Operand, full_matrices: bool = True) -> _SvdResult: ...
@operator
def svdvals(x: Operand) -> Tensor: ...
@operator
def trace(x: Operand, *, offset: SupportsIndex = 0, dtype: DTypeLike | None = None) -> Tensor: ...
@operator
def vector_norm(
    x: Operand, *, axis: Ints | None = None, keepdims: bool = False, ord: SupportsFloat = 2
) -> Tensor: ...
