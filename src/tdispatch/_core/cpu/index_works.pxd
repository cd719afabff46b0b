from tdispatch._core.tensors.chains cimport CHAIN
from tdispatch._core.tensors.tensor cimport Shape, Tensor

cdef enum:
    MOST_INDICES = CHAIN - 1  # a walk has room for them, the first offset, x and a result

# The indexed axes of x have elements, and so has the selection. All indices are int64.
cdef bint gather_into(Tensor out, Tensor x, list indices, int first_axis) except -1
cdef bint scatter_lines(
    Tensor x, list indices, Shape* shape, Py_ssize_t row_size, Py_ssize_t row_step, Tensor values,
    bint adds,
) except -1
