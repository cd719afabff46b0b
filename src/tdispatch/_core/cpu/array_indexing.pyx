"""Reading and writing by integer arrays for the leading axes.

A small selection is a list of byte offsets, each to one row: what the other axes span.
"""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from tdispatch._core.base.capi cimport fp_clear, fp_errors, tuple_items
from tdispatch._core.base.dtypes cimport (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    is_inexact,
    itemsizes,
    report_fp_errors,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.cpu.noted_rows cimport note_offsets, note_rows
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport noted, operand
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.noting cimport note_zeros
from tdispatch._core.tensors.strided cimport SMALL, InnerLoop, broadcast, may_overlap
from tdispatch._core.tensors.tensor cimport (
    MAX_DIMS,
    NOT_FLAT,
    Shape,
    Tensor,
    allocate,
    has_shape,
    is_tensor,
    on_cpu,
    shape_tuple,
)
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray, scalar_tensor

cdef extern from "../tensors/copying.h":
    InnerLoop copy_loop "td_copy_loop"(Py_ssize_t itemsize) nogil

cnp.import_array()

cdef enum:
    AT_DIMS = 32  # with more, NumPy's `add.at` crashes
    MAX_ROWS = 1024  # beyond these, NumPy's fixed cost no longer shows

ctypedef fused Real:
    float
    double

cdef struct Selection:
    Shape shape  # the indices' own axes, and then those of a row
    int index_ndim
    Py_ssize_t rows
    Py_ssize_t row_size
    Py_ssize_t row_step  # or NOT_FLAT
    Py_ssize_t offsets[MAX_ROWS]


cdef tuple select(Operator op, Tensor x, tuple given, Selection* selection):
    """Check all but the bounds, and fill in all but the offsets. Returns the indices as tensors."""
    cdef Shape* shape = &selection.shape
    cdef Tensor index
    cdef tuple indices = given
    cdef int axis
    if not 0 < len(given) <= x.ndim:
        raise IndexError(f"{op.name}: {len(given)} indices for a tensor of shape {x.shape}")
    for item in given:
        if type(item) is not Tensor:
            indices = tuple([operand(<PyObject*>number, 0) for number in given])
            break
    shape.ndim = 0
    for index in indices:
        if index.code == BOOL or is_inexact(index.code):
            raise IndexError(f"{op.name}: indices must be integers, got {index.dtype}")
        if not broadcast(shape, index):
            shapes = " and ".join([str(other.shape) for other in indices])
            raise IndexError(f"{op.name}: indices of shapes {shapes} do not broadcast")
    if shape.ndim + x.ndim - len(indices) > MAX_DIMS:
        raise IndexError(f"{op.name}: the result would have more than {MAX_DIMS} dimensions")
    selection.index_ndim, selection.rows = shape.ndim, 1
    for axis in range(shape.ndim):  # only whether it is 0 or above MAX_ROWS matters from there on
        selection.rows = min(selection.rows * min(shape.dims[axis], MAX_ROWS + 1), MAX_ROWS + 1)
    for axis in range(len(indices), x.ndim):
        shape.dims[shape.ndim] = x.dims[axis]
        shape.ndim += 1
    measure_row(x, len(indices), selection)
    return indices


cdef inline void measure_row(Tensor x, int first_axis, Selection* selection) noexcept:
    cdef Py_ssize_t size = 1, step = 0
    cdef int axis
    for axis in range(x.ndim - 1, first_axis - 1, -1):
        if size == 1:
            step = x.strides[axis]
        elif x.dims[axis] != 1 and step != NOT_FLAT and x.strides[axis] != step * size:
            step = NOT_FLAT
        size *= x.dims[axis]
    selection.row_size, selection.row_step = size, step


cdef inline bint is_small(Selection* selection) noexcept:
    return (
        selection.rows <= MAX_ROWS
        and selection.row_size <= SMALL
        and selection.rows * selection.row_size <= SMALL
        and selection.row_step != NOT_FLAT
    )


cdef object out_of_bounds(Operator op, object index, int axis, Py_ssize_t size):
    return IndexError(f"{op.name}: index {index} is out of bounds for axis {axis} with size {size}")


cdef int check_bounds(Operator op, Tensor x, tuple indices, Selection* selection) except -1:
    """As far as the host can know. Of an empty selection, NumPy checks only the 0-d indices."""
    cdef Tensor index
    cdef int axis
    for axis, index in enumerate(indices):
        if selection.rows == 0 and index.ndim:
            continue
        if on_cpu(index):
            values = as_ndarray(index).astype(np.int64, copy=False)
            for extreme in (values.min(), values.max()):
                if not -x.dims[axis] <= extreme < x.dims[axis]:
                    raise out_of_bounds(op, extreme, axis, x.dims[axis])
        elif x.dims[axis] == 0:
            raise IndexError(f"{op.name}: axis {axis} is empty, so no index is within it")
    return 0


cdef Tensor as_line(Tensor tensor, int code, int ndim, Py_ssize_t* dims):
    """A tensor whose `step` walks the elements of `tensor`, cast and broadcast. 0-d if it is."""
    if tensor.code == code and tensor.step != NOT_FLAT:
        if tensor.ndim == 0 or has_shape(tensor, ndim, dims):
            return tensor
    cdef Tensor line = allocate(0, code, ndim if tensor.ndim else 0, dims)
    copy_into(line, tensor)
    return line


cdef int locate(Operator op, Tensor x, tuple indices, Selection* selection) except -1:
    """Fill in the offsets. Each index is read once, so no offset can lie outside `x`."""
    cdef Tensor index
    cdef Py_ssize_t row, step, size, stride, rows = selection.rows
    cdef Py_ssize_t* offsets = selection.offsets
    cdef char* data
    cdef int64_t position
    cdef int axis
    if selection.rows == 0:
        return check_bounds(op, x, indices, selection)
    memset(selection.offsets, 0, selection.rows * sizeof(Py_ssize_t))
    if is_observed():
        note_zeros(<char*>offsets, rows * sizeof(Py_ssize_t))
    for axis in range(len(indices)):
        index = <Tensor>tuple_items(indices)[axis]
        index = as_line(index, INT64, selection.index_ndim, selection.shape.dims)
        data, step = index.data, index.step if index.ndim else 0
        size, stride = x.dims[axis], x.strides[axis]
        if is_observed():
            note_offsets(offsets, rows, data, step, size, stride)
        for row in range(rows):
            position = (<int64_t*>(data + row * step))[0]
            if <size_t>position >= <size_t>size:
                if not -size <= position < 0:
                    raise out_of_bounds(op, position, axis, size)
                position += size
            offsets[row] += position * stride
    return 0


cdef inline void move_items(
    char* x, Py_ssize_t* offsets, Py_ssize_t count, char* line, Py_ssize_t step, size_t itemsize,
    bint into_x,
) noexcept:
    """Inlined with a constant `itemsize`, each memcpy is one move."""
    cdef Py_ssize_t i
    if into_x:
        for i in range(count):
            memcpy(x + offsets[i], line + i * step, itemsize)
    else:
        for i in range(count):
            memcpy(line + i * step, x + offsets[i], itemsize)


cdef void move_rows(Tensor x, Selection* selection, Tensor line, bint into_x) noexcept:
    """Copy between the selected rows and a line of as many elements, or of one."""
    cdef InnerLoop loop = copy_loop(itemsizes[x.code])
    cdef Py_ssize_t row, step = line.step if line.ndim else 0
    cdef cnp.npy_intp count = selection.row_size
    cdef cnp.npy_intp steps[2]
    cdef char* data[2]
    if count == 1 and itemsizes[x.code] == 8:
        move_items(x.data, selection.offsets, selection.rows, line.data, step, 8, into_x)
    elif count == 1 and itemsizes[x.code] == 4:
        move_items(x.data, selection.offsets, selection.rows, line.data, step, 4, into_x)
    elif count:
        steps[into_x], steps[not into_x] = selection.row_step, step
        for row in range(selection.rows):
            data[into_x] = x.data + selection.offsets[row]
            data[not into_x] = line.data + row * count * step
            loop(data, &count, steps, NULL)


cdef void add_rows(Real* x, Selection* selection, Tensor line) noexcept:
    cdef Py_ssize_t row, i, step = line.step if line.ndim else 0
    cdef char* source = line.data
    cdef char* target
    for row in range(selection.rows):
        target = <char*>x + selection.offsets[row]
        for i in range(selection.row_size):
            (<Real*>(target + i * selection.row_step))[0] += (<Real*>source)[0]
            source += step


cdef int note_selection(Tensor x, Selection* of, Tensor line, bint into_x, bint adds) except -1:
    return note_rows(x, of.offsets, of.rows, of.row_size, of.row_step, line, into_x, adds)


cdef tuple as_ndarrays(tuple indices):
    return tuple([as_ndarray(<Tensor>index) for index in indices])


cdef inline Py_ssize_t pick_items(Tensor x, Tensor index, Tensor out, size_t itemsize) noexcept:
    """Returns how many it picked: all, unless an index is out of bounds."""
    cdef Py_ssize_t i, count = out.size, step = index.step, size = x.dims[0], stride = x.strides[0]
    cdef char* source = x.data
    cdef char* positions = index.data
    cdef char* target = out.data
    cdef int64_t position
    for i in range(count):
        position = (<int64_t*>(positions + i * step))[0]
        if <size_t>position >= <size_t>size:
            if not -size <= position < 0:
                return i
            position += size
        memcpy(target + i * itemsize, source + position * stride, itemsize)
    return count


cdef Tensor pick(Operator op, Keys keys, Tensor x, Tensor index, Selection* selection):
    """Single elements by one index, in one pass: a new tensor may be left half filled."""
    cdef Tensor out = allocate(keys, x.code, selection.shape.ndim, selection.shape.dims)
    cdef Py_ssize_t done, itemsize = itemsizes[x.code]
    index = as_line(index, INT64, selection.index_ndim, selection.shape.dims)
    if itemsize == 8:
        done = pick_items(x, index, out, 8)
    elif itemsize == 4:
        done = pick_items(x, index, out, 4)
    else:
        done = pick_items(x, index, out, itemsize)
    if done < out.size:
        raise out_of_bounds(op, (<int64_t*>(index.data + done * index.step))[0], 0, x.dims[0])
    return out


cdef object run_gather(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Selection selection
    cdef Tensor result, x = operand(args[0], keys)
    cdef tuple indices = select(op, x, <tuple>args[1], &selection)
    if device_id(keys) != CPU_ID:
        check_bounds(op, x, indices, &selection)
        return allocate(keys, x.code, selection.shape.ndim, selection.shape.dims)
    if len(indices) == 1 and selection.row_size == 1 and 0 < selection.rows <= MAX_ROWS:
        if not is_observed():
            return pick(op, keys, x, <Tensor>indices[0], &selection)
    if not is_small(&selection):
        try:
            return from_ndarray(np.asarray(as_ndarray(x)[as_ndarrays(indices)]))
        except IndexError:
            check_bounds(op, x, indices, &selection)
            raise
    locate(op, x, indices, &selection)
    result = allocate(keys, x.code, selection.shape.ndim, selection.shape.dims)
    if is_observed():
        note_selection(x, &selection, result, False, False)
    move_rows(x, &selection, result, False)
    return result


cdef inline bint takes_rows(Tensor x, Tensor indices, object axis) except -1:
    """Whether `gather` gives the same, in the same layout."""
    is_first = x.ndim == 1 if axis is None else x.ndim > 0 and axis == 0
    return is_first and indices.ndim <= 1 and indices.code != BOOL and x.size and indices.size


cdef object try_take(Kernel self, Operator op, Keys keys, PyObject** args):
    if device_id(keys) != CPU_ID or not (is_tensor(args[0]) and is_tensor(args[1])):
        return None
    cdef Tensor x = <Tensor>args[0], indices = <Tensor>args[1]
    if x.step != itemsizes[x.code] or is_inexact(indices.code):  # NumPy would copy all of x first
        return None
    if x.ndim + indices.ndim > MAX_DIMS:  # NumPy's `take` would overrun the room for its shape
        return None
    cdef PyObject* gathering[2]
    try:
        if is_observed() and takes_rows(x, indices, <object>args[2]):
            lists = (indices,)
            gathering[0], gathering[1] = args[0], <PyObject*>lists
            return run_gather(self, op, keys, gathering)
        return from_ndarray(cnp.PyArray_FROM_O(
            as_ndarray(x).take(as_ndarray(indices), <object>args[2])
        ))
    except (IndexError, OverflowError, TypeError, ValueError):
        return None


cdef int check_value(Operator op, Tensor value, Shape* shape) except -1:
    """As in NumPy, a value may have more axes than the selection if they have size 1."""
    cdef int axis, extra = value.ndim - shape.ndim
    for axis in range(value.ndim):
        if value.dims[axis] != 1 and (axis < extra or value.dims[axis] != shape.dims[axis - extra]):
            raise ValueError(
                f"{op.name}: can't assign a value of shape {value.shape} "
                f"to a selection of shape {shape_tuple(shape.ndim, shape.dims)}"
            )
    return 0


cdef object scatter_rows(Operator op, Keys keys, PyObject** args, bint adds):
    cdef Selection selection
    cdef Shape* shape = &selection.shape
    cdef Tensor x = <Tensor>args[0]
    # First, since a warning can run Python code, and that can resize a tensor without elements.
    cdef Tensor value = (
        <Tensor>args[2] if is_tensor(args[2]) else scalar_tensor(<object>args[2], x.code, 0)
    )
    cdef tuple indices = select(op, x, <tuple>args[1], &selection)
    cdef int errors
    check_value(op, value, shape)
    if device_id(keys) != CPU_ID:
        check_bounds(op, x, indices, &selection)
        return None
    if may_overlap(x, value):
        value = converted(value, value.code, False)
    if not is_small(&selection) or (adds and x.code != FLOAT32 and x.code != FLOAT64):
        return scatter_on_numpy(op, x, indices, &selection, value, adds)
    locate(op, x, indices, &selection)
    value = as_line(value, x.code, shape.ndim, shape.dims)
    if is_observed():
        note_selection(x, &selection, value, True, adds)
    if not adds:
        move_rows(x, &selection, value, True)
        return None
    fp_clear()
    if x.code == FLOAT32:
        add_rows(<float*>x.data, &selection, value)
    else:
        add_rows(<double*>x.data, &selection, value)
    errors = fp_errors()
    if errors:
        report_fp_errors("add", errors)
    return None


cdef object add_row_by_row(object x, tuple indices, object values, Selection* selection):
    shape = values.shape[:selection.index_ndim]
    indices = tuple([np.broadcast_to(index, shape) for index in indices])
    for place in np.ndindex(shape) if values.size else ():
        row = x[(*[int(index[place]) for index in indices], ...)]
        row += values[place]


cdef object scatter_on_numpy(
    Operator op, Tensor x, tuple indices, Selection* selection, Tensor value, bint adds
):
    cdef Tensor index
    shape = shape_tuple(selection.shape.ndim, selection.shape.dims)
    values = as_ndarray(value if value.code == x.code else converted(value, x.code, False))
    values = values.reshape(values.shape[max(value.ndim - len(shape), 0):])
    # NumPy walks its operands in the order of their strides, and the last write must be C order's.
    arrays = tuple([
        np.array(as_ndarray(index), order="C", copy=may_overlap(x, index) or None)
        for index in indices
    ])
    if adds and max(x.ndim, len(shape)) > AT_DIMS:
        check_bounds(op, x, indices, selection)
        return add_row_by_row(as_ndarray(x), arrays, np.broadcast_to(values, shape), selection)
    try:
        if adds:  # NumPy 2.4's `add.at` reads past the end of a vector that it should broadcast
            np.add.at(as_ndarray(x), arrays, np.broadcast_to(values, shape))
        else:
            as_ndarray(x)[arrays] = values
    except IndexError:
        check_bounds(op, x, indices, selection)
        raise


cdef object run_scatter(Kernel _self, Operator op, Keys keys, PyObject** args):
    return scatter_rows(op, keys, args, False)


cdef object run_scatter_add(Kernel _self, Operator op, Keys keys, PyObject** args):
    return scatter_rows(op, keys, args, True)


take = fast_path(try_take, is_noted=True)  # (x, indices, axis)
gather = noted(run_gather)  # (x, indices)
scatter = noted(run_scatter)  # (x, indices, value)
scatter_add = noted(run_scatter_add)
