cimport cython

from tdispatch._core.base.observers cimport Work
from tdispatch._core.tensors.strided cimport MAX_OPERANDS, InnerLoop, Walk


@cython.final
cdef class Loop:
    cdef InnerLoop function  # NULL where NumPy has to be called
    cdef void* data
    cdef int codes[MAX_OPERANDS]  # the inputs' dtypes, then the outputs'
    cdef bint minds_direction  # whether its last bit may change where a stride is negative
    cdef bint minds_strides  # or where elements are not side by side
    cdef bint minds_broadcast  # or where a later input stands still along the line
    cdef bint is_quiet  # whether it is known to raise no floating-point flag
    cdef int splits  # as a Work's
    cdef Py_ssize_t weight


cdef Loop find_loop(object ufunc, list codes)
cdef int finish_loop(const char* name, int errors) except -1
cdef void start_loop(Work* work, Loop loop, const char* name, int inputs, int operands) noexcept
cdef int run_loop_on_line(
    Loop loop, const char* name, int inputs, char** data, Py_ssize_t count, void* steps
) except -1
cdef int note_loop_on_line(
    Loop loop, const char* name, int inputs, char** data, Py_ssize_t count, void* steps
) except -1
cdef int note_loop_on_walk(Loop loop, const char* name, int inputs, Walk* walk) except -1
