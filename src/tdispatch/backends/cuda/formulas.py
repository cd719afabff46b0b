"""Each elementwise operator as CUDA C++.

NumPy's functions are written out here. CuPy's own are not NumPy's for some values (`x % inf`,
`1 // 0.1`, a long shift), and as separate kernels they could not be joined into one.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np

from tdispatch.backends.scipy_ufuncs import name_in_scipy, takes_complex
from tdispatch.errors import MissingFunctionError

DType = np.dtype[Any]
_BOOL, _HALF, _SINGLE = map(np.dtype, ("bool", "float16", "float32"))


class Operand(NamedTuple):
    """Its dtype in NumPy's loop, and whether it is one number for all elements."""

    dtype: DType
    is_number: bool


class Code(NamedTuple):
    """Statements that set `out0`, ... from `in0`, ..., whose types are `in0_type` and so on."""

    body: str
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]


Operands = tuple[Operand | None, ...]  # None for an optional one that is left out
Results = tuple[DType, ...]


class Formula(NamedTuple):
    """Two can share a kernel unless they have different preambles, whose names may clash."""

    name: str
    code: Callable[[Operands, Results], Code]
    preamble: str = ""


def _log_of_sum(exp: str, scale: float, log_of_two: float) -> str:
    rest = f"log1p({exp}(-fabs(a - b))) * T({scale!r})"
    return f"a == b ? a + T({log_of_two!r}) : (a > b ? a : b) + {rest}"


_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_AS_IN_C = ("exp", "log", "log2", "log10", "sqrt", "cbrt", "rint", "fabs")
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_COMPARISONS |= {"equal": "==", "not_equal": "!="}

# By ufunc, and then by the kinds of dtype. The operands `a` and `b` have the type `T`.
_EXPRESSIONS: dict[str, dict[str, str]] = {
    **{name: {"fc": f"{name}(a)"} for name in (*_TRIGONOMETRIC, *_AS_IN_C)},
    **{f"arc{name}": {"fc": f"a{name}(a)"} for name in _TRIGONOMETRIC},
    **{name: {"biu": "a", "f": f"{name}(a)"} for name in ("ceil", "floor", "trunc")},
    **{name: {"f": f"{name}(a, b)"} for name in ("copysign", "hypot", "nextafter")},
    **{name: {"biu": "false", "fc": f"{name}(a)"} for name in ("isinf", "isnan")},
    "isfinite": {"biu": "true", "fc": "isfinite(a)"},
    "signbit": {"f": "signbit(a)"},
    "arctan2": {"f": "atan2(a, b)"},
    "expm1": {"f": "expm1(a)", "c": "td::exp_less_one(a)"},
    "log1p": {"f": "log1p(a)", "c": "td::log_of_one_more(a)"},
    "exp2": {"f": "exp2(a)", "c": f"exp(a * T::value_type({math.log(2)!r}))"},
    "deg2rad": {"f": f"a * T({math.pi / 180!r})"},
    "rad2deg": {"f": f"a * T({180 / math.pi!r})"},
    "heaviside": {"f": "a == 0 ? b : a != a ? a : T(a > 0)"},
    "ldexp": {"f": "ldexp(a, int(b < -9999 ? -9999 : b > 9999 ? 9999 : b))"},
    "logaddexp": {"f": _log_of_sum("exp", 1.0, math.log(2))},
    "logaddexp2": {"f": _log_of_sum("exp2", 1 / math.log(2), 1.0)},
    "add": {"b": "a || b", "iu": "td::bits(a) + td::bits(b)", "fc": "a + b"},
    "subtract": {"iu": "td::bits(a) - td::bits(b)", "fc": "a - b"},
    "multiply": {"b": "a && b", "iu": "td::bits(a) * td::bits(b)", "fc": "a * b"},
    "square": {"iu": "td::bits(a) * td::bits(a)", "fc": "a * a"},
    "divide": {"f": "a / b", "c": "td::quotient(a, b)"},
    "reciprocal": {
        "iu": "a == 1 || td::is_minus_one(a) ? a : 0",
        "f": "1 / a",
        "c": "td::quotient(T(1), a)",
    },
    "floor_divide": {"iu": "td::whole_quotient(a, b)", "f": "td::float_quotient(a, b)"},
    "remainder": {"iu": "td::whole_rest(a, b)", "f": "td::float_rest(a, b)"},
    "fmod": {"iu": "td::truncated_rest(a, b)", "f": "fmod(a, b)"},
    "power": {"iu": "td::whole_power(a, b)", "f": "pow(a, b)", "c": "td::complex_power(a, b)"},
    "negative": {"iu": "0 - td::bits(a)", "fc": "-a"},
    "positive": {"iufc": "a"},
    "conjugate": {"iuf": "a", "c": "conj(a)"},
    "absolute": {
        "bu": "a",
        "i": "a < 0 ? 0 - td::bits(a) : td::bits(a)",
        "f": "fabs(a)",
        "c": "hypot(a.real(), a.imag())",
    },
    "sign": {"iuf": "a != a ? a : T((a > 0) - (a < 0))", "c": "td::direction(a)"},
    "maximum": {"biufc": "td::larger(a, b)"},
    "minimum": {"biufc": "td::smaller(a, b)"},
    "fmax": {"biufc": "b != b || td::is_below(b, a) ? a : b"},
    "fmin": {"biufc": "b != b || td::is_below(a, b) ? a : b"},
    "less": {"biufc": "td::is_below(a, b)"},
    "greater": {"biufc": "td::is_below(b, a)"},
    "less_equal": {"biufc": "td::is_below(a, b) || a == b"},
    "greater_equal": {"biufc": "td::is_below(b, a) || a == b"},
    "equal": {"biufc": "a == b"},
    "not_equal": {"biufc": "a != b"},
    "logical_and": {"b": "a && b"},
    "logical_or": {"b": "a || b"},
    "logical_xor": {"b": "a != b"},
    "logical_not": {"b": "!a"},
    "bitwise_and": {"biu": "a & b"},
    "bitwise_or": {"biu": "a | b"},
    "bitwise_xor": {"biu": "a ^ b"},
    "invert": {"b": "!a", "iu": "~a"},
    "left_shift": {"iu": "td::shifts_all(b) ? 0 : td::bits(a) << b"},
    "right_shift": {"iu": "td::shifts_all(b) ? T(-(a < 0)) : T(a >> b)"},
}


def _assigning(expression: str, inputs: Results, output: DType) -> Code:
    names = "".join(f"const auto {name} = in{i}; " for i, name in enumerate("abc"[: len(inputs)]))
    return Code(f"typedef in0_type T; {names}out0 = {expression};", inputs, (output,))


def _widened(dtype: DType) -> DType:
    """NumPy computes with float16 as float32, and rounds the result."""
    return _SINGLE if dtype == _HALF else dtype


def _dtypes(operands: Operands) -> Results:
    return tuple(operand.dtype for operand in operands if operand is not None)


def _written_out(name: str, operands: Operands, results: Results) -> Code:
    given = _dtypes(operands)
    inputs = tuple(_BOOL if name.startswith("logical_") else _widened(dtype) for dtype in given)
    kind = inputs[0].kind
    if name in _COMPARISONS and kind != inputs[1].kind:  # int64 and uint64, which no dtype holds
        sign, below = _COMPARISONS[name], ("a < 0 ? -1 {} 0", "b < 0 ? 0 {} -1")[kind == "u"]
        expression = f"{below.format(sign)} : td::bits(a) {sign} td::bits(b)"
    elif name == "nextafter" and given[0] == _HALF:
        expression = "td::next_half(a, b)"
    elif name == "power" and kind == "f" and operands[1] is not None and operands[1].is_number:
        expression = "td::power_by_number(a, b)"
    else:
        (expression,) = (text for kinds, text in _EXPRESSIONS[name].items() if kind in kinds)
    return _assigning(expression, inputs, _widened(results[0]))


def _as_in_cupy(function: Any, ufunc: np.ufunc, operands: Operands, results: Results) -> Code:
    """The text of a ufunc's loop, from where `cupy.fuse` takes it."""
    given = _dtypes(operands)
    if any(dtype.kind == "c" for dtype in given) and not takes_complex(function):
        name = name_in_scipy(ufunc) or ufunc.__name__
        raise MissingFunctionError(f"CuPy has no {name} for complex numbers")
    loop = function._ops._guess_routine_from_in_types(given)
    if loop is None or loop.routine is None:
        raise MissingFunctionError(f"CuPy has no {ufunc.__name__} for {given[0]}")
    return Code(f"{function._loop_prep}; {loop.routine};", loop.in_types, loop.out_types)


def function_for(ufunc: np.ufunc) -> Any:
    """CuPy has most of NumPy's ufuncs and of SciPy's special functions, under the same names."""
    found = None
    if getattr(np, ufunc.__name__, None) is ufunc:
        found = getattr(cupy, ufunc.__name__, None)
    elif name := name_in_scipy(ufunc):
        from cupyx.scipy import special

        found = getattr(special, name, None)
    if isinstance(found, cupy.ufunc) and (found.nin, found.nout) == (ufunc.nin, ufunc.nout):
        return found
    raise MissingFunctionError(f"CuPy has no function for the ufunc {ufunc.__name__}")


def for_ufunc(ufunc: np.ufunc) -> Formula | None:
    name = ufunc.__name__
    if name in _EXPRESSIONS and getattr(np, name) is ufunc:
        return Formula(name, partial(_written_out, name))
    try:
        function = function_for(ufunc)
    except MissingFunctionError:
        return None
    return Formula(name, partial(_as_in_cupy, function, ufunc), function._preamble)


def _copy(_operands: Operands, results: Results) -> Code:
    return _assigning("a", results, results[0])


def _where(_operands: Operands, results: Results) -> Code:
    return _assigning("a ? b : c", (_BOOL, *results, *results), results[0])


def _clip(operands: Operands, results: Results) -> Code:
    expression, names, dtype = "a", iter("bc"), _widened(results[0])
    for function, bound in zip(("larger", "smaller"), operands[1:], strict=True):
        expression = expression if bound is None else f"td::{function}({expression}, {next(names)})"
    return _assigning(expression, (dtype,) * len(_dtypes(operands)), dtype)


def _expit(_operands: Operands, results: Results) -> Code:
    return _assigning("(a < 0 ? exp(a) : T(1)) / (1 + exp(-fabs(a)))", results, results[0])


COPY = Formula("copy", _copy)
BY_OPERATOR = {
    "core::cast": COPY._replace(name="cast"),
    "core::copy": COPY,
    "core::where": Formula("where", _where),
    "core::clip": Formula("clip", _clip),
    "core::special_expit": Formula("expit", _expit),
}
