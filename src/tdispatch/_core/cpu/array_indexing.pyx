"""Reading and writing by integer arrays for the leading axes.

A small selection is a list of byte offsets, each to one row: what the other axes span. A large
one, or one that is traced, goes to `index_works`.
"""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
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
from tdispatch._core.cpu.index_works cimport MOST_INDICES, gather_into, scatter_lines
from tdispatch._core.kernels.numpy_backed cimport fast_path
from tdispatch._core.loops.arguments cimport check_value, noted, operand
from tdispatch._core.loops.unrecorded_views cimport as_vector
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.strided cimport InnerLoop, broadcast, may_overlap
from tdispatch._core.tensors.tensor cimport (
    MAX_DIMS,
    NOT_FLAT,
    Shape,
    Tensor,
    allocate,
    has_shape,
    is_contiguous,
    is_tensor,
    on_cpu,
    shape_tuple,
)
from tdispatch._core.tensors.wrapping cimport as_ndarray, from_ndarray, scalar_tensor
from tdispatch._core.threads.sweeps cimport SMALL, SWEEP_AXES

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
    for axis in range(len(indices)):
        index = <Tensor>tuple_items(indices)[axis]
        index = as_line(index, INT64, selection.index_ndim, selection.shape.dims)
        data, step = index.data, index.step if index.ndim else 0
        size, stride = x.dims[axis], x.strides[axis]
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


cdef bint suits_works(Tensor x, tuple indices, Selection* selection) except -1:
    return (
        x.size and selection.rows and len(indices) <= MOST_INDICES
        and selection.shape.ndim <= SWEEP_AXES
    )


cdef list as_int64(tuple indices, Tensor target):
    """Apart from a `target` that is about to be written, if there is one."""
    cdef Tensor index
    return [
        index if index.code == INT64 and (target is None or not may_overlap(index, target))
        else converted(index, INT64, False)
        for index in indices
    ]


cdef bint is_in_c_order(Tensor tensor, int first_axis) noexcept:
    """Whether strides shrink from this axis on. NumPy lays a selection out as its operands are."""
    cdef Py_ssize_t outer = PY_SSIZE_T_MAX
    cdef int axis
    for axis in range(first_axis, tensor.ndim):
        if tensor.dims[axis] > 1 and tensor.strides[axis]:
            if llabs(tensor.strides[axis]) > outer:
                return False
            outer = llabs(tensor.strides[axis])
    return True


cdef int refuse_bounds(Operator op, Tensor x, tuple indices, Selection* selection) except -1:
    """After a loop has met a bad index."""
    check_bounds(op, x, indices, selection)
    raise IndexError(f"{op.name}: an index was out of bounds, and another thread has changed it")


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
    if not is_observed():
        if len(indices) == 1 and selection.row_size == 1 and 0 < selection.rows <= MAX_ROWS:
            return pick(op, keys, x, <Tensor>indices[0], &selection)
        if is_small(&selection):
            locate(op, x, indices, &selection)
            result = allocate(keys, x.code, selection.shape.ndim, selection.shape.dims)
            move_rows(x, &selection, result, False)
            return result
    return gather_large(op, keys, x, indices, &selection)


cdef Tensor gather_large(Operator op, Keys keys, Tensor x, tuple indices, Selection* selection):
    cdef Tensor result
    cdef bint in_c_order = is_small(selection) or (
        is_in_c_order(x, len(indices)) and all([is_in_c_order(index, 0) for index in indices])
    )
    if in_c_order and suits_works(x, indices, selection):
        result = allocate(keys, x.code, selection.shape.ndim, selection.shape.dims)
        if not gather_into(result, x, as_int64(indices, None), 0):
            refuse_bounds(op, x, indices, selection)
        return result
    try:
        result = from_ndarray(np.asarray(as_ndarray(x)[as_ndarrays(indices)]))
    except IndexError:
        check_bounds(op, x, indices, selection)
        raise
    return converted(result, x.code, False) if is_small(selection) else result


cdef Tensor taken(Keys keys, Tensor x, Tensor indices, object along):
    """`take` as a work, of a tensor in C order. None for a call that it does not suit."""
    cdef Shape shape
    cdef int i, axis = 0
    if along is None:
        x = as_vector(x)
    elif -x.ndim <= along < x.ndim:
        axis = along % x.ndim
    else:
        return None
    shape.ndim = x.ndim + indices.ndim - 1
    if shape.ndim > SWEEP_AXES or not (x.size and indices.size):
        return None
    for i in range(shape.ndim):
        shape.dims[i] = (
            x.dims[i] if i < axis
            else indices.dims[i - axis] if i < axis + indices.ndim else x.dims[i + 1 - indices.ndim]
        )
    cdef Tensor result = allocate(keys, x.code, shape.ndim, shape.dims)
    return result if gather_into(result, x, as_int64((indices,), None), axis) else None


cdef object try_take(Kernel _self, Operator _op, Keys keys, PyObject** args):
    if device_id(keys) != CPU_ID or not (is_tensor(args[0]) and is_tensor(args[1])):
        return None
    cdef Tensor result, x = <Tensor>args[0], indices = <Tensor>args[1]
    if not is_contiguous(x) or is_inexact(indices.code):  # NumPy would copy all of x first
        return None
    if x.ndim + indices.ndim > MAX_DIMS:  # NumPy's `take` would overrun the room for its shape
        return None
    if is_observed() or is_large_take(x, indices, <object>args[2]):
        result = taken(keys, x, indices, <object>args[2])
        if result is not None:
            return result
    try:
        return from_ndarray(cnp.PyArray_FROM_O(
            as_ndarray(x).take(as_ndarray(indices), <object>args[2])
        ))
    except (IndexError, OverflowError, TypeError, ValueError):
        return None


cdef inline bint is_large_take(Tensor x, Tensor indices, object axis) except -1:
    if axis is None or not x.size or not -x.ndim <= axis < x.ndim:
        return indices.size > SMALL
    return <double>indices.size * (x.size // x.dims[<int>(axis % x.ndim)]) > SMALL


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
    if adds and x.code != FLOAT32 and x.code != FLOAT64:
        return scatter_on_numpy(op, x, indices, &selection, value, adds)
    if not is_small(&selection) or is_observed():
        return scatter_large(op, x, indices, &selection, value, adds)
    locate(op, x, indices, &selection)
    value = as_line(value, x.code, shape.ndim, shape.dims)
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


cdef object scatter_large(
    Operator op, Tensor x, tuple indices, Selection* selection, Tensor value, bint adds
):
    cdef Shape of_indices = selection.shape
    # A value that broadcasts is copied in full. That is still sooner than NumPy's `add.at`.
    cdef bint is_worth_it = adds or is_small(selection) or value.ndim == 0 or (
        value.step != NOT_FLAT and has_shape(value, selection.shape.ndim, selection.shape.dims)
    )
    if not (is_worth_it and selection.row_step != NOT_FLAT and suits_works(x, indices, selection)):
        return scatter_on_numpy(op, x, indices, selection, value, adds)
    cdef list lines = as_int64(indices, x)
    of_indices.ndim = selection.index_ndim
    if len(lines) == 1:
        lines[0] = as_line(<Tensor>lines[0], INT64, of_indices.ndim, of_indices.dims)
    value = as_line(value, x.code, selection.shape.ndim, selection.shape.dims)
    if not scatter_lines(
        x, lines, &of_indices, selection.row_size, selection.row_step, value, adds
    ):
        refuse_bounds(op, x, indices, selection)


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
