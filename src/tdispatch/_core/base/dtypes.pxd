cimport numpy as cnp

cdef enum:
    # A dtype is one of these codes. Their order is relied on: by kind, then by width.
    BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128
    # Python's numbers, which take the dtype of what they meet.
    WEAK_INT, WEAK_FLOAT, WEAK_COMPLEX
    CODES

cdef enum:
    DTYPES = 14
    UNSUPPORTED = -1

cdef struct Item:
    # Room for one element of any dtype.
    double real
    double imag

ctypedef void (*Cast)(void* source, void* target, cnp.npy_intp count, void*, void*) noexcept nogil

cdef tuple dtypes
cdef Py_ssize_t itemsizes[DTYPES]

cdef int code_of_number(int type_number) noexcept
cdef int code_of(cnp.dtype dtype) except -1
cdef int code_of_scalar(object value) noexcept
cdef int promote(int first, int second) noexcept
cdef int strong(int code) noexcept
cdef bint casts_within_kind(int source, int target) noexcept
cdef Cast cast_function(int source, int target) noexcept
cdef int pack(object value, int code, void* item) except -1
cdef object unpack(const char* item, int code)
cdef int report_fp_errors(const char* name, int errors) except -1


cdef inline bint is_inexact(int code) noexcept:
    return code >= FLOAT16
