"""The ufuncs of NumPy's that the standard lacks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.autograd.formulas import unchanged
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import Derivative, core, elementwise
from tdispatch.operators._rules import flat
from tdispatch.operators.arithmetic import share
from tdispatch.operators.numpy_functions._tools import cast, in_dtypes, kind_of
from tdispatch.operators.transcendental import gap_to

_LOG_2 = math.log(2)

BY_UFUNC: dict[np.ufunc, Callable[..., Any]] = {}


def _declare(ufunc: np.ufunc, doc: str, derivative: Derivative) -> Any:
    BY_UFUNC[ufunc] = elementwise(f"numpy_{ufunc.__name__}", ufunc, doc, derivative=derivative)
    return BY_UFUNC[ufunc]


def _logaddexp2_by(x: Tensor, other: Tensor, grad: Tensor) -> Any:
    return grad * exp2(-logaddexp2(0, gap_to(other, x)))


def _share(grad: Tensor, x: Tensor, other: Tensor, result: Tensor) -> Any:
    """Where both are NaN, both get the gradient of that NaN, as in `maximum`."""
    return share(grad, (x != result) & ~core.isnan(result), x == other)


def _fmod_by_divisor(grad: Tensor, x1: Tensor, x2: Tensor) -> Any:
    return -grad * (abs(wide(x1)) // abs(wide(x2))) * core.sign(x1) * core.sign(x2)


_SHARES: Derivative = {
    "x1": lambda grad, x1, x2, result: _share(grad, x1, x2, result),
    "x2": lambda grad, x1, x2, result: _share(grad, x2, x1, result),
}

cbrt = _declare(np.cbrt, "The cube root.", {"x": lambda grad, result: grad / 3 / result / result})
exp2 = _declare(np.exp2, "2 ** x.", {"x": lambda grad, result: grad * _LOG_2 * conjugate(result)})
logaddexp2 = _declare(
    np.logaddexp2,
    "log2(2 ** x1 + 2 ** x2), without overflow.",
    {
        "x1": lambda grad, x1, x2: _logaddexp2_by(x1, x2, grad),
        "x2": lambda grad, x1, x2: _logaddexp2_by(x2, x1, grad),
    },
)
deg2rad = _declare(np.deg2rad, "Degrees in radians.", {"x": lambda grad: deg2rad(grad)})
rad2deg = _declare(np.rad2deg, "Radians in degrees.", {"x": lambda grad: rad2deg(grad)})
fabs = _declare(np.fabs, "`abs`, as a float.", {"x": lambda grad, x: grad * core.sign(x)})
fmax = _declare(np.fmax, "The larger of each pair, or the one that is not NaN.", _SHARES)
fmin = _declare(np.fmin, "The smaller of each pair, or the one that is not NaN.", _SHARES)
fmod = _declare(
    np.fmod, "The remainder with the sign of x1.", {"x1": unchanged, "x2": _fmod_by_divisor}
)
heaviside = _declare(
    np.heaviside,
    "0 where x1 is negative, 1 where it is positive, and x2 where it is 0.",
    {"x1": flat, "x2": lambda grad, x1: core.where(x1 == 0, grad, 0)},
)
ldexp = _declare(
    np.ldexp,
    "x1 * 2 ** x2, exactly.",
    {
        "x1": lambda grad, x2: ldexp(grad, cast(x2, np.int32 if x2.dtype.kind == "f" else None)),
        "x2": None,
    },
)


def _in_loop_dtypes(ufunc: np.ufunc, fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, with tensors of the dtypes that the ufunc would compute in."""

    def call(*operands: Any) -> Any:
        given = [x.dtype if type(x) is Tensor else kind_of(x) for x in operands]
        given = [np.dtype(bool) if kind is bool else kind for kind in given]
        return fn(*in_dtypes(operands, ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))))

    return call


def _float_power(x1: Tensor, x2: Tensor) -> Any:
    """`pow` takes the root for one exponent of 0.5, and that of -inf is NaN."""
    return core.where((x1 == -math.inf) & (x2 == 0.5), math.inf, x1) ** x2


def _modf(x: Tensor) -> tuple[Any, Any]:
    whole, is_infinite = core.trunc(x), core.isinf(x)
    part = core.where(is_infinite, 0, x) - core.where(is_infinite, 0, whole)
    return core.where(core.signbit(x), -(0 - part), part), whole


def _frexp(x: Tensor) -> tuple[Any, Any]:
    size = abs(x.detach())
    size = core.where(core.isfinite(size) & (size != 0), size, 0.5)
    exponent = cast(core.floor(core.log2(size)), np.int32) + 1
    exponent -= ldexp(size, -exponent) < 0.5  # the logarithm may have been rounded up to a whole
    return ldexp(x, -exponent), exponent


def _spacing(x: Tensor) -> Any:
    x = core.where(core.isinf(x), math.nan, x.detach())
    is_up = (x >= 0) | (x.dtype == np.float16)
    with np.errstate(invalid="ignore", under="ignore"):
        return core.nextafter(x, cast(core.where(is_up, math.inf, -math.inf), x.dtype)) - x


def _matvec(x1: Any, x2: Any) -> Any:
    if np.ndim(x1) < 2 or not np.ndim(x2):
        raise ValueError(f"matrices and vectors are needed, got {np.shape(x1)} and {np.shape(x2)}")
    return (x1 @ x2[..., None])[..., 0]


BY_UFUNC |= {
    np.radians: deg2rad,
    np.degrees: rad2deg,
    np.divmod: lambda x1, x2: (core.floor_divide(x1, x2), core.remainder(x1, x2)),
    np.float_power: _in_loop_dtypes(np.float_power, _float_power),
    np.frexp: _in_loop_dtypes(np.frexp, _frexp),
    np.modf: _in_loop_dtypes(np.modf, _modf),
    np.spacing: _in_loop_dtypes(np.spacing, _spacing),
    np.matvec: _matvec,
    np.vecmat: lambda x1, x2: _matvec(core.matrix_transpose(x2), core.conj(x1)),
}
