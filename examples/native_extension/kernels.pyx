"""Two kernels in C. Calls reach them through the table, with no Python in between."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from tdispatch_abi cimport TD_CAPSULE, TD_FLOAT64, TD_OK, TD_RAISED, TD_VALUE_ERROR, TDCall


cdef int moving_average(void** data, const int64_t* sizes, TDCall* call) noexcept nogil:
    cdef const double* x = <double*>data[0]
    cdef int64_t i, j, width = (<int64_t*>data[1])[0], length = sizes[0] - width + 1
    if call.layouts[0].ndim != 1 or not 1 <= width <= sizes[0]:
        call.error = "x must be a vector, and width between 1 and its length"
        return TD_VALUE_ERROR
    cdef double* out = <double*>call.allocate(call, 0, TD_FLOAT64, 1, &length)
    if out == NULL:
        return TD_RAISED
    for i in range(length):
        out[i] = 0
        for j in range(width):
            out[i] += x[i + j] / width
    return TD_OK


cdef int rough_tanh(void** data, const int64_t* sizes, TDCall* call) noexcept nogil:
    """Within 0.03 of tanh, and without an exponential."""
    cdef const double* x = <double*>data[0]
    cdef double* out = <double*>call.allocate(
        call, 0, TD_FLOAT64, call.layouts[0].ndim, call.layouts[0].shape
    )
    cdef int64_t i
    if out == NULL:
        return TD_RAISED
    for i in range(sizes[0]):
        if fabs(x[i]) >= 3:
            out[i] = 1 if x[i] > 0 else -1
        else:
            out[i] = x[i] * (27 + x[i] * x[i]) / (27 + 9 * x[i] * x[i])
    return TD_OK


MOVING_AVERAGE = TD_CAPSULE(moving_average)
ROUGH_TANH = TD_CAPSULE(rough_tanh)
