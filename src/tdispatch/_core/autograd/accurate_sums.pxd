from tdispatch._core.base.dtypes cimport COMPLEX64, FLOAT16, FLOAT32
from tdispatch._core.tensors.tensor cimport Tensor

cpdef Tensor widened(Tensor x, Py_ssize_t terms)
cpdef Tensor wide(Tensor x)
cpdef Tensor wide_if_half(Tensor x)
cpdef Tensor summed(Tensor x, tuple axes, bint keepdims=*)
cpdef object long_product(Tensor x1, Tensor x2)
cdef int add_into(Tensor total, object term) except -1
cdef Py_ssize_t most_repeats(tuple indices, int code, bint distinct) except -1


cdef inline bint drifts(int code, Py_ssize_t terms) noexcept:
    """Whether so many roundings in this dtype could add up to more than its last digit or two."""
    return terms > 2 and (code == FLOAT16 or (terms > 64 and code in (FLOAT32, COMPLEX64)))
