"""Factorizations in place, in the packed forms of LAPACK that NumPy does not give out."""

import numpy as np

from .libraries import Matrix


def factor_lu(a: Matrix, swaps: Matrix) -> int:
    """Returns the first pivot that is 0, counted from 1 as the swaps are, or else 0."""
    first_zero = 0
    for k in range(len(swaps)):
        best = k + np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag))
        a[[k, best]], swaps[k] = a[[best, k]], best + 1
        if a[k, k] == 0:
            first_zero = first_zero or k + 1
        else:
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return first_zero


def solve_lu(lu: Matrix, swaps: Matrix, b: Matrix, op: int) -> None:
    """With `op` 1 for the transpose of the matrix, and 2 for its adjoint."""
    order = list(range(len(lu)))
    for k, other in enumerate(swaps - 1):
        order[k], order[other] = order[other], order[k]
    lu = lu if not op else lu.T if op == 1 else lu.T.conj()
    x = b.copy() if op else b[order]
    for k in range(len(lu)):
        x[k] -= lu[k, :k] @ x[:k]
        x[k] = x[k] / lu[k, k] if op else x[k]
    for k in reversed(range(len(lu))):
        x[k] -= lu[k, k + 1 :] @ x[k + 1 :]
        x[k] = x[k] if op else x[k] / lu[k, k]
    b[order if op else slice(None)] = x


def factor_cholesky(a: Matrix) -> int:
    """Of the lower triangle. It stops at a pivot that is not positive, and returns its number."""
    for k in range(len(a)):
        column = a[k:, k] - a[k:, :k] @ a[k, :k].conj()
        if not column[0].real > 0:
            return k + 1
        column[0] = column[0].real
        a[k:, k] = column / np.sqrt(column[0].real)
    return 0


def expand_reflectors(a: Matrix, scales: Matrix) -> None:
    """From the reflectors that a QR factorization leaves beneath the diagonal, to Q."""
    q = np.eye(*a.shape, dtype=a.dtype)
    for k in reversed(range(len(scales))):
        v = np.concatenate([[1], a[k + 1 :, k]])
        q[k:] -= scales[k] * np.outer(v, v.conj() @ q[k:])
    a[...] = q
