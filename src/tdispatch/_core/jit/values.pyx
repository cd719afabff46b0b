"""When two Python values are the same to a function: by type and bits, since `==` is too lax.

It takes 0.0 for -0.0 and (1,) for (1.0,), and no NaN for itself.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import PosixPath, WindowsPath
from struct import pack
from types import BuiltinMethodType, MethodType

from tdispatch._core.base.capi cimport enter_recursion, leave_recursion

cnp.import_array()

cdef frozenset BY_EQUALITY = frozenset([
    type(None), type(...), bool, int, str, bytes, Fraction, PosixPath, WindowsPath,
])
cdef frozenset BY_TEXT = frozenset([range, Decimal])


@cython.final
cdef class Identity:
    """Equal to that of the same object, which it keeps alive so that no other takes its address."""

    cdef readonly object value

    def __cinit__(self, value):
        self.value = value

    def __eq__(self, other):
        return type(other) is Identity and (<Identity>other).value is self.value

    def __hash__(self):
        return <Py_ssize_t><PyObject*>self.value >> 4


cpdef object frozen(object value):
    """A key that can be hashed, and is equal for the same values. Mutable ones go by identity."""
    cls = type(value)
    if cls in BY_EQUALITY:
        return cls, value
    if cls is float or cls is complex:
        return cls, pack("dd", value.real, value.imag)
    if cls in BY_TEXT:
        return cls, repr(value)
    if isinstance(value, cnp.generic) and not value.dtype.hasobject:
        return cls, value.dtype, value.tobytes()
    if isinstance(value, cnp.dtype):
        return cls, value
    if cls is slice:
        value = value.start, value.stop, value.step
    elif cls is MethodType:  # each look-up makes a new one
        value = value.__func__, value.__self__
    elif isinstance(value, partial) and not value.keywords:
        value = value.func, *value.args
    elif cls is BuiltinMethodType:
        return cls, value.__name__, Identity(value.__self__)
    elif cls is not tuple and cls is not frozenset:
        return Identity(value)
    enter_recursion()
    try:
        return cls, *[frozen(item) for item in value]
    finally:
        leave_recursion()


cpdef bint is_plain(object value) except -1:
    """Whether it holds nothing that could change."""
    cls = type(value)
    if cls is tuple or cls is frozenset or cls is slice:
        items = (value.start, value.stop, value.step) if cls is slice else value
        enter_recursion()
        try:
            return all([is_plain(item) for item in items])
        finally:
            leave_recursion()
    return (
        cls in BY_EQUALITY or cls in BY_TEXT or cls is float or cls is complex
        or isinstance(value, cnp.dtype)
        or (isinstance(value, cnp.generic) and value.dtype.kind not in "OV")
    )
