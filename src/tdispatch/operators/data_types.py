"""The dtypes, which are NumPy's own objects, and the questions that can be asked about them."""

import builtins
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy import (
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from tdispatch._core.base.dtypes import as_dtype
from tdispatch._core.base.messages import describe
from tdispatch._core.cpu.joining import common_dtype
from tdispatch._core.tensors.tensor import Tensor

__all__ = [
    "bool",
    "can_cast",
    "complex64",
    "complex128",
    "finfo",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

_NUMBERS = (int, float, complex)
_DTYPES = (np.dtype, type)
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    """The limits of a floating dtype. `tiny` is NumPy's name for `smallest_normal`."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    dtype: np.dtype[Any]


class IntegerInfo(NamedTuple):
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: np.dtype[Any]


def _dtype_of(name: str, value: Any) -> np.dtype[Any]:
    """The dtype that a value is, or has."""
    if type(value) is Tensor:
        return value.dtype
    if isinstance(value, _DTYPES):
        return _known_dtype(name, value)
    return _read_dtype(name, value)


def _read_dtype(name: str, value: Any) -> np.dtype[Any]:
    try:
        if value is not None:  # which NumPy would take for float64
            return as_dtype(value if isinstance(value, type) else getattr(value, "dtype", value))
        reason = "None is no dtype"
    except TypeError as error:
        reason = str(error)
    raise TypeError(f"{name} expects a dtype or a tensor, got {describe(value)}: {reason}")


_known_dtype = lru_cache(maxsize=256)(_read_dtype)
_can_cast = cache(np.can_cast)


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> builtins.bool:
    """Whether NumPy's rule `casting` lets a dtype, or a tensor's, be cast to another."""
    return _can_cast(_dtype_of("can_cast", from_), _dtype_of("can_cast", to), casting)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating dtype, or of a tensor's, as Python's numbers.

    For a complex dtype they are those of its parts.
    """
    return _float_info(_dtype_of("finfo", type))


@cache
def _float_info(dtype: np.dtype[Any]) -> FloatInfo:
    if dtype.kind not in "fc":
        raise ValueError(f"finfo expects a floating dtype, got {dtype}. For integers, use iinfo")
    info = np.finfo(dtype)
    limits: Any = (float(getattr(info, field)) for field in FloatInfo._fields[1:-1])
    return FloatInfo._make((info.bits, *limits, info.dtype))


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype, or of a tensor's."""
    return _integer_info(_dtype_of("iinfo", type))


@cache
def _integer_info(dtype: np.dtype[Any]) -> IntegerInfo:
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo expects an integer dtype, got {dtype}. For floats, use finfo")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether a dtype is of a kind: a dtype, a name such as "real floating", or a tuple of them."""
    if not isinstance(dtype, _DTYPES):
        raise TypeError(f"isdtype expects a dtype, got {describe(dtype)}")
    dtype = np.dtype(dtype)
    if not isinstance(kind, tuple):
        return _is_of(dtype, kind)
    matches = [_is_of(dtype, one) for one in kind]  # all, so that a wrong kind is always refused
    return any(matches)


def _is_of(dtype: np.dtype[Any], kind: Any) -> builtins.bool:
    if isinstance(kind, _DTYPES):
        return dtype == kind
    if not isinstance(kind, str):
        raise TypeError(f"isdtype: a kind is a dtype, a str or a tuple, got {describe(kind)}")
    if kind not in _KINDS:
        raise ValueError(f"isdtype: unknown kind {kind!r}. The kinds are {', '.join(_KINDS)}")
    return dtype.kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The dtype that NumPy promotes these tensors, dtypes and numbers to.

    A Python number counts by its kind alone, not by its width or its value.
    """
    if (dtype := common_dtype(arrays_and_dtypes)) is not None:
        return dtype
    if not arrays_and_dtypes:
        raise ValueError("result_type needs at least one tensor, dtype or number")
    operands = [
        value if isinstance(value, _NUMBERS) else _dtype_of("result_type", value)
        for value in arrays_and_dtypes
    ]
    return as_dtype(np.result_type(*operands))
