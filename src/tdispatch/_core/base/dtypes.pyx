"""The fourteen dtypes as small codes: promotion, casts, and single elements."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

from tdispatch._core.base.observers cimport is_observed, of_thread

cdef extern from "numpy/arrayobject.h":
    int PyArray_Pack(cnp.dtype, void*, object) except -1
    object PyArray_Scalar(void*, cnp.dtype, void*)

cdef extern from "casts.h":
    Cast casts "td_casts"[14][14]

cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_GiveFloatingpointErrors(const char*, int) except -1

cnp.import_array()
cnp.import_umath()

NAMES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64", "complex64", "complex128",
)
dtypes = tuple([np.dtype(name) for name in NAMES])

cdef enum:
    TYPE_NUMBERS = 24  # NumPy's built-in ones

cdef int codes[TYPE_NUMBERS]
cdef int promoted[DTYPES][DTYPES]
cdef dict scalar_codes = {}


cdef int fill_tables() except -1:
    cdef int number, code, other
    cdef cnp.dtype dtype
    for number in range(TYPE_NUMBERS):
        codes[number] = UNSUPPORTED
    # `long` and `long long` have two type numbers even where they are one dtype.
    for letter in "?bhilqBHILQefdFD":
        dtype = np.dtype(letter)
        codes[dtype.type_num] = scalar_codes[<object>dtype.typeobj] = dtypes.index(dtype)
    for code, dtype in enumerate(dtypes):
        itemsizes[code] = dtype.itemsize
        for other in range(DTYPES):
            promoted[code][other] = code_of(np.promote_types(dtype, dtypes[other]))
    return 0


fill_tables()


cdef int code_of_number(int type_number) noexcept:
    return codes[type_number] if 0 <= type_number < TYPE_NUMBERS else UNSUPPORTED


cdef int code_of(cnp.dtype dtype) except -1:
    cdef int code = UNSUPPORTED if dtype is None else code_of_number(dtype.type_num)
    if code == UNSUPPORTED:
        raise TypeError(
            f"dtype {dtype} is not supported. Tensors hold bool, signed and unsigned integers, "
            "float16, float32, float64, complex64 or complex128"
        )
    return code


cdef int code_of_scalar(object value) noexcept:
    """The code of a Python number or a NumPy scalar; UNSUPPORTED for anything else."""
    if type(value) is float:
        return WEAK_FLOAT
    if type(value) is int:
        return WEAK_INT
    if type(value) is bool:
        return BOOL
    if type(value) is complex:
        return WEAK_COMPLEX
    if isinstance(value, cnp.generic):
        return scalar_codes.get(type(value), UNSUPPORTED)
    return UNSUPPORTED


cdef int strong(int code) noexcept:
    """The dtype that a Python number has when it meets no other."""
    if code < DTYPES:
        return code
    return INT64 if code == WEAK_INT else FLOAT64 if code == WEAK_FLOAT else COMPLEX128


cdef int promote(int first, int second) noexcept:
    """NumPy 2's promotion. Two weak codes give a weak one."""
    if first > second:
        first, second = second, first
    if second < DTYPES:
        return promoted[first][second]
    if first >= DTYPES:
        return second
    if second == WEAK_INT:
        return INT64 if first == BOOL else first
    if not is_inexact(first):
        return strong(second)
    return first if second == WEAK_FLOAT else promoted[first][COMPLEX64]


cdef inline int kind_rank(int code) noexcept:
    if code == BOOL:
        return 0
    return 2 if code < UINT8 else 1 if code < FLOAT16 else 3 if code < COMPLEX64 else 4


cdef bint casts_within_kind(int source, int target) noexcept:
    """NumPy's `same_kind` rule."""
    return kind_rank(source) <= kind_rank(target)


cdef Cast cast_function(int source, int target) noexcept:
    """The loop from one contiguous buffer to another, or NULL if NumPy must be asked."""
    return casts[source][target]


cdef int pack(object value, int code, void* item) except -1:
    """Store a number as an element, with NumPy's errors and warnings."""
    store(value, code, item)
    return of_thread().packed(value, code, item) if is_observed() else 0


cdef inline int store(object value, int code, void* item) except -1:
    cdef double real
    cdef long long whole
    cdef int overflow
    if type(value) is float:
        real = <double>value
        if code == FLOAT64:
            (<double*>item)[0] = real
            return 0
        if code == FLOAT32 and fabs(real) < 3e38:
            (<float*>item)[0] = <float>real
            return 0
    elif type(value) is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow and code == INT64:
            (<int64_t*>item)[0] = whole
            return 0
        if not overflow and code == FLOAT64:
            (<double*>item)[0] = <double>whole
            return 0
        if not overflow and stores_whole(whole, code, item):
            return 0
    return PyArray_Pack(<cnp.dtype>dtypes[code], item, value)


cdef inline bint stores_whole(long long whole, int code, void* item) noexcept:
    """Whether this is an integer dtype other than int64 that holds it. If not, nothing is done."""
    if code == INT32 and whole == <int32_t>whole or code == UINT32 and whole == <uint32_t>whole:
        (<uint32_t*>item)[0] = <uint32_t>whole
    elif code == INT8 and whole == <int8_t>whole or code == UINT8 and whole == <uint8_t>whole:
        (<uint8_t*>item)[0] = <uint8_t>whole
    elif code == INT16 and whole == <int16_t>whole or code == UINT16 and whole == <uint16_t>whole:
        (<uint16_t*>item)[0] = <uint16_t>whole
    elif code == UINT64 and whole >= 0:
        (<uint64_t*>item)[0] = whole
    else:
        return False
    return True


cdef object unpack(const char* item, int code):
    """An element as a Python number."""
    if code == FLOAT64:
        return (<double*>item)[0]
    if code == FLOAT32:
        return (<float*>item)[0]
    if code == INT64:
        return (<int64_t*>item)[0]
    if code == BOOL:
        return item[0] != 0
    if code == INT8:
        return (<int8_t*>item)[0]
    if code == INT16:
        return (<int16_t*>item)[0]
    if code == INT32:
        return (<int32_t*>item)[0]
    if code == UINT8:
        return (<uint8_t*>item)[0]
    if code == UINT16:
        return (<uint16_t*>item)[0]
    if code == UINT32:
        return (<uint32_t*>item)[0]
    if code == UINT64:
        return (<uint64_t*>item)[0]
    return PyArray_Scalar(<void*>item, <cnp.dtype>dtypes[code], NULL).item()


cdef int report_fp_errors(const char* name, int errors) except -1:
    """Warn, raise or do nothing, as `np.errstate` says."""
    if is_observed():
        of_thread().warned(errors)
    return PyUFunc_GiveFloatingpointErrors(name, errors)


def as_dtype(value):
    """The supported dtype, in native byte order, that `value` stands for."""
    return dtypes[code_of(np.dtype(value))]
