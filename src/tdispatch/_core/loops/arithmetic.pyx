"""Our own loops for the commonest arithmetic. `arithmetic.h` says why."""

import numpy as np

from tdispatch._core.base.dtypes cimport FLOAT32, FLOAT64, INT32, INT64

cdef extern from "arithmetic.h":
    void* td_arithmetic(const char* ufunc, const char* type)

cdef dict TYPES = {FLOAT32: b"float", FLOAT64: b"double", INT32: b"int32_t", INT64: b"int64_t"}
cdef set ORDERING = {np.minimum, np.maximum}
cdef set ARITHMETIC = {np.add, np.subtract, np.multiply, np.divide}


cdef InnerLoop own_arithmetic(object ufunc, int code) except? NULL:
    """For operands and a result of this dtype, or NULL."""
    if code not in TYPES or not (ufunc in ARITHMETIC or ufunc in ORDERING):
        return NULL
    cdef bytes name = ufunc.__name__.encode(), c_type = TYPES[code]
    if ufunc in ARITHMETIC and code in (INT32, INT64):
        c_type = b"u" + c_type
    return <InnerLoop>td_arithmetic(name, c_type)
