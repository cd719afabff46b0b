"""Reading and writing by a mask of the leading axes. For the CPU alone: values decide the shape."""

from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy

from tdispatch._core.base.dtypes cimport BOOL
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.cpu.masked_rows cimport Masked, count_rows, move_rows
from tdispatch._core.loops.arguments cimport check_value, compiled, operand
from tdispatch._core.tensors.copying cimport converted
from tdispatch._core.tensors.strided cimport (
    Walk,
    add_operand,
    allocate_along,
    may_overlap,
    sort_axes,
    start_walk,
)
from tdispatch._core.tensors.tensor cimport Shape, Tensor, alias, is_tensor
from tdispatch._core.tensors.wrapping cimport scalar_tensor

cdef enum:
    FEW = 256  # elements


def check_mask(str name not None, Tensor x not None, Tensor mask not None):
    """For the other devices."""
    check(name, x, mask)


cdef inline int check(str name, Tensor x, Tensor mask) except -1:
    if mask.code != BOOL:
        raise IndexError(f"{name}: the mask must be bool, got {mask.dtype}")
    if not 0 < mask.ndim <= x.ndim or memcmp(mask.dims, x.dims, mask.ndim * sizeof(Py_ssize_t)):
        raise IndexError(
            f"{name}: a mask of shape {mask.shape} does not match one or more leading axes "
            f"of a tensor of shape {x.shape}"
        )
    return 0


cdef inline Tensor fixed(Tensor tensor):
    """Other code could resize a tensor without elements, but not an alias that it can't reach."""
    return tensor if tensor.size else alias(tensor)


cdef inline bint is_scattered(Tensor mask) noexcept:
    """Whether a copy in C order costs less than reading it in that order twice."""
    return mask.size > FEW and mask.strides[mask.ndim - 1] != 1


cdef inline void start_row(Walk* row, Shape* shape, Tensor x, Tensor mask) noexcept:
    """Give the shape of a selection of one row, and begin a walk over it."""
    shape.ndim, shape.dims[0] = 1 + x.ndim - mask.ndim, 1
    memcpy(shape.dims + 1, x.dims + mask.ndim, (shape.ndim - 1) * sizeof(Py_ssize_t))
    start_walk(row, shape.ndim, shape.dims)


cdef inline void add_row(Walk* row, Tensor tensor) noexcept:
    """Add a tensor's last axes, as many as a row has, to the walk."""
    cdef int skipped = max(tensor.ndim - (row.rank - 1), 0)
    add_operand(
        row, tensor.data, tensor.ndim - skipped, tensor.dims + skipped, tensor.strides + skipped
    )


cdef object run_gather(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Masked rows
    cdef Shape shape
    cdef Walk row
    cdef Tensor result, x = fixed(operand(args[0], keys)), mask = fixed(operand(args[1], keys))
    check(op.name, x, mask)
    if is_scattered(mask):
        mask = converted(mask, BOOL, False)
    count_rows(&rows, x, mask, False)
    start_row(&row, &shape, x, mask)
    add_row(&row, x)
    sort_axes(&row)  # as in NumPy, the result's rows are laid out like x's
    shape.dims[0] = rows.count
    result = allocate_along(&row, keys, x.code, shape.ndim, shape.dims)
    if result.size:
        add_row(&row, result)
        move_rows(&rows, &row, x, result.strides[0], False)
    return result


cdef inline Py_ssize_t row_step(Tensor value, int ndim) noexcept:
    """From one row's value to the next one's, in a selection of so many axes."""
    cdef int axis = value.ndim - ndim
    return value.strides[axis] if axis >= 0 and value.dims[axis] != 1 else 0


cdef object run_scatter(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Masked rows
    cdef Shape shape
    cdef Walk row
    cdef Tensor x = fixed(<Tensor>args[0]), mask = fixed(operand(args[1], keys))
    check(op.name, x, mask)
    # All that can fail or warn comes before the first write, and so does each read of x's memory.
    cdef Tensor value = (
        <Tensor>args[2] if is_tensor(args[2]) else scalar_tensor(<object>args[2], x.code, 0)
    )
    if value.code != x.code or may_overlap(x, value):
        value = converted(value, x.code, False)
    start_row(&row, &shape, x, mask)
    cdef bint in_any_order = row_step(value, shape.ndim) == 0
    if may_overlap(x, mask) or is_scattered(mask) and not in_any_order:
        mask = converted(mask, BOOL, False)
    count_rows(&rows, x, mask, in_any_order)
    shape.dims[0] = rows.count
    check_value(op, value, &shape)
    if rows.count and x.size:
        add_row(&row, value)
        add_row(&row, x)
        sort_axes(&row)
        move_rows(&rows, &row, x, row_step(value, shape.ndim), True)


# Resize-safe: x and the mask are `fixed`, and the value is checked right before it is read.
gather = compiled(run_gather, resize_safe=True)  # (x, mask)
scatter = compiled(run_scatter, resize_safe=True)  # (x, mask, value)
