from tdispatch._core.dtypes cimport COMPLEX64, FLOAT32, FLOAT64
from tdispatch._core.tensor cimport Tensor

# Views for a kernel's own use, on the CPU or on meta. None of this is dispatched or recorded.
cdef Tensor as_vector(Tensor x)
cdef Tensor with_axis_last(Tensor x, int axis)
cdef Tensor narrowed(Tensor tensor, int axis, Py_ssize_t start, Py_ssize_t length)
cdef Tensor part(Tensor x, bint imaginary)


cdef inline int real_code(int code) noexcept:
    return code if code < COMPLEX64 else FLOAT32 if code == COMPLEX64 else FLOAT64
