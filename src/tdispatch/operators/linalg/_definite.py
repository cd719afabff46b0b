"""Half the work for the gradients of `solve` and `slogdet`, where a matrix is positive definite.

NumPy keeps its LU factors to itself, so each formula has to factor its matrix again. Covariances,
kernels and normal equations have a Cholesky factor instead, which is as stable at half the cost,
and which the formulas of one backward pass can share.
"""

from typing import Any

from numpy.linalg import LinAlgError

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import adjoint
from tdispatch._core.autograd.engine import notes
from tdispatch._core.base.context import is_grad_enabled
from tdispatch._core.base.observers import as_one_step
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators._declare import core

_FEWEST = 100  # rows, below which the calls cost more than they save
_PANEL = 128  # rows that are compared with their mirror image at a time
_WHOLE = 64  # rows of a factor that is not halved


def _factor_or_none(x: Tensor) -> Any:
    for stop in range(_PANEL, x.shape[-1] + _PANEL, _PANEL):
        rows = slice(stop - _PANEL, stop)
        if core.any(x[..., rows, :stop] != adjoint(x[..., :stop, rows])):
            return None
    try:
        return core.linalg_cholesky(wide(x))
    except LinAlgError:
        return None


def definite_factor(x: Tensor) -> Any:
    """The lower Cholesky factor if x is exactly Hermitian and has one that pays, and else None.

    It is no use to a second derivative, which has to follow x away from the Hermitian matrices too.
    """
    if x.shape[-1] < _FEWEST or x.device.type != "cpu" or (x.requires_grad and is_grad_enabled()):
        return None
    x = x.detach()
    known, factor = notes().get(definite_factor, (None, None))
    if known is None or (known.shape, known.dtype) != (x.shape, x.dtype) or peek_any(known != x):
        factor = as_one_step(_factor_or_none, x)  # `jit` can't replay an error that was caught
        if factor is not None:
            notes()[definite_factor] = x.copy(), factor
    return factor


def _fill_inverse(lower: Tensor, out: Tensor) -> None:
    solve, size = core.linalg_solve_triangular, lower.shape[-1]
    if size <= _WHOLE:
        out[...] = solve(adjoint(lower), solve(lower, core.eye(size, dtype=out.dtype), True))
        return
    first, last = slice(size // 2), slice(size // 2, None)
    _fill_inverse(lower[..., first, first], out[..., first, first])
    _fill_inverse(lower[..., last, last], out[..., last, last])
    coupling = solve(adjoint(lower[..., first, first]), adjoint(lower[..., last, first]))
    corner = -coupling @ out[..., last, last]
    out[..., first, last], out[..., last, first] = corner, adjoint(corner)
    out[..., first, first] -= corner @ adjoint(coupling)


def inverse_from(lower: Tensor) -> Any:
    """That of `lower @ lower.H`, by halves, so as not to solve for the zeros of the identity."""
    out = core.empty(lower.shape, lower.dtype)
    _fill_inverse(lower, out)
    return out
