# For kernels that work through each line along one axis.

from tdispatch._core.base.dtypes cimport itemsizes
from tdispatch._core.tensors.tensor cimport Tensor


cdef struct Lines:
    # The lines along one axis of a tensor that is in C order and not empty.
    char* data
    Py_ssize_t count
    Py_ssize_t length
    Py_ssize_t itemsize
    Py_ssize_t step  # from one element of a line to the next


cdef inline Lines lines_of(Tensor x, int axis) noexcept:
    cdef Py_ssize_t step = itemsizes[x.code]
    cdef int inner
    for inner in range(axis + 1, x.ndim):
        step *= x.dims[inner]
    return Lines(x.data, x.size // x.dims[axis], x.dims[axis], itemsizes[x.code], step)


cdef inline char* start_of(Lines* lines, Py_ssize_t line) noexcept nogil:
    cdef Py_ssize_t offset = line * lines.itemsize
    return lines.data + offset // lines.step * lines.step * lines.length + offset % lines.step
