from tdispatch._core.tensors.strided cimport Walk
from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    MOST_PARTS = 256

cdef struct Masked:
    # The rows of x that a mask selects. A row is what x's axes after the mask's span.
    Walk places  # over the mask's axes: the mask, then x
    Py_ssize_t size  # of the mask
    Py_ssize_t row_bytes
    Py_ssize_t count  # of the selected rows
    Py_ssize_t parts
    Py_ssize_t part_size
    Py_ssize_t before[MOST_PARTS + 1]  # how many rows are selected ahead of each part

cdef int count_rows(Masked* rows, Tensor x, Tensor mask, bint in_any_order) except -1
cdef int move_rows(Masked* rows, Walk* row, Tensor x, Py_ssize_t step, bint into_x) except -1
