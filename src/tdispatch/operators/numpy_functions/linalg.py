"""What `numpy.linalg` has beyond the standard."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators import linalg
from tdispatch.operators._declare import core
from tdispatch.operators._rules import inexact
from tdispatch.operators.numpy_functions._table import Weak, implements
from tdispatch.operators.numpy_functions._tools import cast, flat

_SAMPLE: Any = np.linalg.eig(np.eye(1))
_IS_EVER_REAL = _SAMPLE.eigenvalues.dtype.kind == "f"  # later NumPy's are always complex


def are_real(a: Tensor, values: Tensor) -> bool:
    """Whether these eigenvalues or roots of `a` are known to be."""
    return a.dtype.kind != "c" and peek_any(values.imag != 0) is False


@implements("linalg.eig")
def eig(a: Tensor) -> Any:
    found = linalg.eig(a)
    return _SAMPLE._make(
        map(core.real, found) if _IS_EVER_REAL and are_real(a, found[0]) else found
    )


@implements("linalg.eigvals")
def eigvals(a: Tensor) -> Any:
    values = linalg.eigvals(a)
    return core.real(values) if _IS_EVER_REAL and are_real(a, values) else values


def _from_triangle(a: Tensor, side: str) -> Any:
    if side.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', got {side!r}")
    return a.mT.conj() if side.upper() == "U" else a


@implements("linalg.eigh")
def eigh(a: Tensor, UPLO: str = "L") -> Any:
    return linalg.eigh(_from_triangle(a, UPLO))


@implements("linalg.eigvalsh")
def eigvalsh(a: Tensor, UPLO: str = "L") -> Any:
    return linalg.eigvalsh(_from_triangle(a, UPLO))


@implements("linalg.svd")
def svd(
    a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        return NotImplemented
    return linalg.svd(a, bool(full_matrices)) if compute_uv else linalg.svdvals(a)


@implements("linalg.qr")
def qr(a: Tensor, mode: str = "reduced") -> Any:
    return linalg.qr(a)[1] if mode == "r" else NotImplemented


@implements("linalg.pinv")
def pinv(a: Tensor, rcond: Weak = None, hermitian: bool = False) -> Any:
    return NotImplemented if hermitian or rcond is None else linalg.pinv(a, rcond)


@implements("linalg.matrix_rank")
def matrix_rank(A: Tensor, tol: Weak = None, hermitian: bool = False) -> Any:
    if hermitian or tol is None or A.ndim < 2:
        return NotImplemented
    bound = tol[..., None] if type(tol) is Tensor else tol
    return core.count_nonzero(linalg.svdvals(A.detach()) > bound, -1)


@implements("linalg.cond")
def cond(x: Tensor, p: Any = None) -> Any:
    if x.ndim < 2 or 0 in x.shape[-2:]:
        raise LinAlgError(f"cond needs matrices that have elements, got shape {x.shape}")
    if p in (None, 2, -2):
        values = linalg.svdvals(x)
        ends = values[..., 0], values[..., -1]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = ends[1] / ends[0] if p == -2 else ends[0] / ends[1]
        return core.where(ends[0] == 0, math.inf, ratio)
    is_singular = linalg.slogdet(x.detach())[0] == 0
    identity = core.eye(x.shape[-1], dtype=x.dtype, device=x.device)
    x = core.where(is_singular[..., None, None], identity, x)
    ratio = linalg.matrix_norm(x, ord=p) * linalg.matrix_norm(linalg.inv(x), ord=p)
    return core.where(is_singular, math.inf, ratio)


@implements("linalg.lstsq")
def lstsq(a: Tensor, b: Tensor, rcond: float | None = None) -> Any:
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq can't fit a matrix of shape {a.shape} to shape {b.shape}")
    dtype = np.result_type(inexact(a).dtype, inexact(b).dtype)
    precise = np.result_type(dtype, np.float64)  # NumPy computes in this
    eps = float(np.finfo(precise).eps)
    cutoff = eps * max(a.shape) if rcond is None else rcond if 0 <= rcond < 1 else eps / 2
    x, residuals, rank, values = linalg.lstsq(
        cast(a, precise), cast(b, precise), cutoff, check_finite=False
    )
    real = np.finfo(dtype).dtype
    return (
        cast(x, dtype),
        cast(flat(residuals), real),
        core.asarray(rank, np.int32),
        cast(values, real),
    )


@implements("linalg.tensorinv")
def tensorinv(a: Tensor, ind: int = 2) -> Any:
    if ind <= 0:
        raise ValueError(f"ind must be positive, got {ind}")
    inverse = linalg.inv(core.reshape(a, (math.prod(a.shape[ind:]), -1)))
    return core.reshape(inverse, a.shape[ind:] + a.shape[:ind])


@implements("linalg.tensorsolve")
def tensorsolve(a: Tensor, b: Tensor, axes: Any = None) -> Any:
    a = a if axes is None else core.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise LinAlgError(f"tensorsolve: shape {a.shape} is not square for shape {b.shape}")
    return core.reshape(linalg.solve(core.reshape(a, (math.prod(shape),) * 2), flat(b)), shape)
