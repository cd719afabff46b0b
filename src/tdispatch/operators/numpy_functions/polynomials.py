"""Polynomials as vectors of coefficients, the highest power first."""

import warnings
from typing import Any

import numpy as np

from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.operators import linalg
from tdispatch.operators._declare import core
from tdispatch.operators._rules import inexact
from tdispatch.operators.numpy_functions._table import NotOurs, Weak, implements
from tdispatch.operators.numpy_functions._tools import cast, read, with_ndim
from tdispatch.operators.numpy_functions.convolution import convolve
from tdispatch.operators.numpy_functions.linalg import are_real, eigvals, lstsq
from tdispatch.operators.numpy_functions.order_statistics import sort_complex


@implements()
def polyval(p: Tensor, x: Tensor) -> Any:
    value = core.zeros_like(x)
    for coefficient in p:
        value = value * x + coefficient
    return value


@implements()
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Any:
    count = x.size if N is None else N
    if x.ndim != 1 or count < 0:
        raise ValueError(f"vander needs a vector and N >= 0, got shape {x.shape} and {N}")
    x = cast(x, np.result_type(x.dtype, np.int64))
    powers = [core.ones_like(x)]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return core.stack(powers if increasing else powers[::-1], 1)[:, :count]


def _padded(a1: Tensor, a2: Tensor) -> list[Any]:
    pair = with_ndim(a1, 1), with_ndim(a2, 1)
    return [core.pad(x, {0: (max(map(len, pair)) - len(x), 0)}) for x in pair]


@implements()
def polyadd(a1: Tensor, a2: Tensor) -> Any:
    return core.add(*_padded(a1, a2))


@implements()
def polysub(a1: Tensor, a2: Tensor) -> Any:
    return core.subtract(*_padded(a1, a2))


def _without_leading_zeros(p: Tensor) -> Any:
    """Not for one that has a gradient, of which a coefficient that is 0 has its share."""
    p = with_ndim(p, 1)
    if p.requires_grad or peek_any(p[:1] == 0) is False:
        return p
    return p[min([*np.flatnonzero(read(p)), p.size - 1]) :]


@implements()
def polymul(a1: Tensor, a2: Tensor) -> Any:
    return convolve(_without_leading_zeros(a1), _without_leading_zeros(a2))


@implements()
def polydiv(u: Tensor, v: Tensor) -> Any:
    u, v = with_ndim(u, 1) + 0.0, with_ndim(v, 1) + 0.0
    rest = core.cast(u, np.result_type(u.dtype, v.dtype))
    quotient = core.zeros(max(u.size - v.size + 1, 1), rest.dtype, device=u.device)
    for i in range(u.size - v.size + 1):
        quotient[i] = 1 / v[0] * rest[i]
        rest[i : i + v.size] -= quotient[i] * v
    # NumPy drops leading coefficients below 1e-8, though those of the remainder have gradients.
    if rest.requires_grad or v.size == 1:
        return quotient, rest[-max(v.size - 1, 1) :]
    return quotient, rest[min([*np.flatnonzero(abs(read(rest)) > 1e-8), rest.size - 1]) :]


def _powers(count: int, like: Tensor) -> Any:
    return core.arange(count, 0, -1, device=like.device)


@implements()
def polyder(p: Tensor, m: int = 1) -> Any:
    if m < 0:
        raise ValueError(f"the order of a derivative must not be negative, got {m}")
    for _ in range(int(m)):
        p = p[:-1] * _powers(len(p) - 1, p)
    return p


@implements()
def polyint(p: Tensor, m: int = 1, k: Tensor | None = None) -> Any:
    constants = core.zeros(1, device=p.device) if k is None else with_ndim(k, 1)
    if m < 0 or 1 != len(constants) < m:
        raise ValueError("polyint needs an order m >= 0, and one constant or m of them")
    for i in range(int(m)):
        p = core.concat([p / _powers(len(p), p), constants[i % len(constants)][None]])
    return p


@implements()
def poly(seq_of_zeros: Tensor) -> Any:
    zeros = with_ndim(seq_of_zeros, 1)
    if not zeros.size or zeros.ndim > 2 or len(set(zeros.shape)) > 1:
        return NotImplemented
    # Complex roots that have a gradient may move apart, though they are in pairs now.
    may_be_real = not (zeros.dtype.kind == "c" and zeros.requires_grad)
    zeros = eigvals(zeros) if zeros.ndim == 2 else inexact(zeros)
    p = one = core.ones(1, zeros.dtype, device=zeros.device)
    for zero in zeros:
        p = convolve(p, core.concat([one, -zero[None]]))
    if zeros.dtype.kind != "c" or not may_be_real:
        return p
    is_paired = peek_any(sort_complex(zeros) != sort_complex(zeros.conj())) is False
    return core.real(p) if is_paired else p


@implements()
def roots(p: Tensor) -> Any:
    if with_ndim(p, 1).ndim != 1:
        raise ValueError(f"roots takes a vector of coefficients, got shape {p.shape}")
    p = inexact(_without_leading_zeros(p))
    if p.size < 2:
        return p[:0]
    if peek_any((p[0] == 0) | (p[-1] == 0)):
        if p.requires_grad or level_of(p):
            raise NotOurs  # NumPy would drop that coefficient, and its gradient
        count = int(np.flatnonzero(read(p))[-1]) + 1
        return core.pad(roots(p[:count]), (0, p.size - count))
    shift = core.eye(p.size - 2, p.size - 1, dtype=p.dtype, device=p.device)
    found = linalg.eigvals(core.concat([(-p[1:] / p[0])[None], shift]))
    return core.real(found) if are_real(p, found) else found


@implements()
def polyfit(
    x: Tensor,
    y: Tensor,
    deg: int,
    rcond: Weak = None,
    full: bool = False,
    w: Tensor | None = None,
    cov: bool | str = False,
) -> Any:
    if deg < 0:
        raise ValueError(f"the degree must not be negative, got {deg}")
    if x.ndim != 1 or not x.size or y.shape[:1] != x.shape or y.ndim > 2:
        raise TypeError(f"polyfit can't fit points of shape {x.shape} to values of shape {y.shape}")
    if w is not None and w.shape != x.shape:
        raise TypeError(f"{x.size} points need as many weights, got shape {w.shape}")
    x, y, count = inexact(x), inexact(y), int(deg) + 1
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    powers, each = vander(x, count), (..., None) if y.ndim == 2 else ...
    if w is not None:
        powers, y = powers * w[:, None], y * w[each]
    lengths = core.sqrt(core.sum(powers * powers, 0))
    powers = powers / lengths
    scaled, residuals, rank, values = lstsq(powers, y, float(rcond))
    coefficients = scaled / lengths[each]
    if full:
        return coefficients, residuals, rank, values, core.asarray(rcond)
    if peek_any(rank != count):
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return coefficients
    if cov != "unscaled" and x.size <= count:
        raise ValueError(f"scaling the covariance needs more than {count} points")
    spread = linalg.inv(powers.T @ powers) / (lengths[:, None] * lengths)
    return coefficients, spread[each] * (1 if cov == "unscaled" else residuals / (x.size - count))
