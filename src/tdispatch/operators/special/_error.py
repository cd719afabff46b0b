"""The error function, the normal distribution, and their relatives."""

import math
from typing import Any

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.special._loops import by_scipy
from tdispatch.operators.special._pieces import outrunning, polynomial, split

_ERF_AT_0 = 2 / math.sqrt(math.pi)  # its slope
_ROOT_TWO = math.sqrt(2)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_FAR = 8  # from here on the asymptotic series is exact in double precision
# sqrt(pi) * x * erfcx(x) - 1 is, far out, u times this polynomial in u = -1 / (2 * x ** 2).
_TAIL = tuple(float(math.prod(range(1, 2 * k, 2))) for k in range(1, 21))


def _bell(x: Tensor, width: float = 1) -> Any:
    """exp(-x ** 2 / width). It is 0 long before x is clipped, and so stay its derivatives."""
    x = x if x.dtype.kind == "c" else core.clip(x, -64, 64)
    return core.exp(x * x / -width)


def _is_far(x: Tensor) -> Any:
    """Where erfcx(x) is its asymptotic series. To the left it has 2 * exp(x ** 2) besides."""
    if x.dtype.kind != "c":
        return x > _FAR
    return (abs(x) > _FAR) & ((core.real(x) > 0) | (core.real(x * x) < -(_FAR**2)))


def _tail(u: Tensor) -> Any:
    return u * polynomial(_TAIL, u)


def _erfcx_slope(x: Tensor, result: Tensor) -> Any:
    is_far = _is_far(x)
    far, near = split(is_far, x, _FAR, 0)
    return core.where(is_far, _ERF_AT_0 * _tail(-0.5 / far / far), 2 * near * result - _ERF_AT_0)


def _wofz_slope(x: Tensor, result: Tensor) -> Any:
    vanishes = core.isinf(x) & (result == 0)  # and an infinity times 1j would be NaN
    return core.where(vanishes, 0, -1j * _erfcx_slope(-1j * core.where(vanishes, 0, x), result))


def _dawsn_slope(x: Tensor, result: Tensor) -> Any:
    is_far = core.real(x * x) > _FAR**2
    far, near = split(is_far, x, _FAR, 0)
    return core.where(is_far, -_tail(0.5 / far / far), 1 - 2 * near * result)


def _log_ndtr_slope(x: Tensor, result: Tensor) -> Any:
    """Far left it is -x plus a small rest, kept apart since it is all of the third derivative."""
    is_far = _is_far(x / -_ROOT_TWO)
    far, near = split(is_far, x, -2 * _FAR, 0)
    u = -1 / far / far
    series = polynomial(_TAIL, u)
    near = near if x.dtype.kind == "c" else core.clip(near, None, 64)
    plain = core.exp(near * near / -2 - core.where(is_far, 0, result)) / _ROOT_TWO_PI
    return core.where(is_far, -far - series / (1 + u * series) / far, plain)


erf = by_scipy("erf(x)", "The error function.", x=lambda x: _ERF_AT_0 * _bell(x))
erfc = by_scipy(
    "erfc(x)", "1 - erf(x), accurate where it is small.", x=lambda x: -_ERF_AT_0 * _bell(x)
)
erfcx = by_scipy("erfcx(x)", "exp(x ** 2) * erfc(x), without overflow.", x=_erfcx_slope)
erfi = by_scipy("erfi(x)", "-1j * erf(1j * x).", x=lambda x: _ERF_AT_0 * core.exp(x * x))
erfinv = by_scipy(
    "erfinv(y)", "The inverse of erf.", y=lambda result: core.exp(result * result) / _ERF_AT_0
)
erfcinv = by_scipy(
    "erfcinv(y)", "The inverse of erfc.", y=lambda result: core.exp(result * result) / -_ERF_AT_0
)
dawsn = by_scipy("dawsn(x)", "Dawson's integral.", x=_dawsn_slope)
wofz = by_scipy("wofz(x)", "The Faddeeva function, erfcx(-1j * x).", x=_wofz_slope)

ndtr = by_scipy(
    "ndtr(x)",
    "The distribution function of the standard normal.",
    x=lambda x: _bell(x, 2) / _ROOT_TWO_PI,
)
log_ndtr = by_scipy("log_ndtr(x)", "log(ndtr(x)), accurate in both tails.", x=_log_ndtr_slope)
ndtri = by_scipy(
    "ndtri(p)",
    "The inverse of ndtr.",
    p=lambda result: _ROOT_TWO_PI * core.exp(result * result / 2),
)
ndtri_exp = by_scipy(
    "ndtri_exp(y)", "The inverse of log_ndtr.", y=lambda y, result: 1 / _log_ndtr_slope(result, y)
)
owens_t = by_scipy(
    "owens_t(h, a)",
    "Owen's T function.",
    h=lambda h, a: _bell(h, 2) * erf(a * h / _ROOT_TWO) / (-2 * _ROOT_TWO_PI),
    a=lambda h, a: _bell(h, 2) * _bell(outrunning(h, a), 2) / (1 + a * a) / (2 * math.pi),
)
