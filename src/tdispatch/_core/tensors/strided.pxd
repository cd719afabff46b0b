cimport numpy as cnp

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.tensors.tensor cimport MAX_DIMS, Shape, Tensor

cdef enum:
    MAX_OPERANDS = 8

ctypedef void (*InnerLoop)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil

cdef struct Walk:
    # A nest of loops over several operands. Axis 0 is the innermost.
    int ndim
    int operands
    int rank  # of the shape, whose axes of size 1 are left out here
    char* data[MAX_OPERANDS]
    Py_ssize_t dims[MAX_DIMS]
    Py_ssize_t strides[MAX_DIMS][MAX_OPERANDS]
    int axes[MAX_DIMS]  # which axis of the shape each one is, until `merge_axes`

cdef bint broadcast(Shape* shape, Tensor tensor) noexcept
cdef void start_walk(Walk* walk, int ndim, const Py_ssize_t* dims) noexcept
cdef void add_operand(
    Walk* walk, char* data, int ndim, Py_ssize_t* dims, Py_ssize_t* strides
) noexcept
cdef void sort_axes(Walk* walk) noexcept
cdef Tensor allocate_along(Walk* walk, Keys keys, int code, int ndim, const Py_ssize_t* dims)
cdef void merge_axes(Walk* walk) noexcept
cdef void lengthen_inner_loop(Walk* walk) noexcept
cdef void run_walk(Walk* walk, InnerLoop loop, void* data) noexcept nogil
cdef InnerLoop copy_loop_of(Py_ssize_t itemsize) noexcept nogil
cdef void cast_loop(char** data, cnp.npy_intp* count, cnp.npy_intp*, void* cast) noexcept nogil
cdef (char*, char*) extent(Tensor tensor) noexcept
cdef bint may_overlap(Tensor first, Tensor second) noexcept
cdef bint same_elements(Tensor first, Tensor second) noexcept


cdef inline void add_tensor(Walk* walk, Tensor tensor) noexcept:
    add_operand(walk, tensor.data, tensor.ndim, tensor.dims, tensor.strides)
