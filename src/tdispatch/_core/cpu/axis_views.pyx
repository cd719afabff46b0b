"""Views that add, drop, move, reverse or merge axes."""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.messages import brief

from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.arguments cimport axis_index, noted, operand
from tdispatch._core.tensors.copying cimport converted, copy_into
from tdispatch._core.tensors.tensor cimport (
    MAX_DIMS,
    Tensor,
    allocate,
    finish_layout,
    is_contiguous,
    new_view,
    on_cpu,
)


cdef int read_axes(Operator op, tuple axes, int ndim, uint64_t* mask) except -1:
    """One bit for each of these axes."""
    cdef int axis
    mask[0] = 0
    for item in axes:
        axis = axis_index(op, item, ndim)
        if mask[0] >> axis & 1:
            raise ValueError(f"{op.name}: axis {axis} is repeated in {brief(axes)}")
        mask[0] |= 1ULL << axis
    return 0


cdef inline void copy_axis(Tensor view, int axis, Tensor base, int source) noexcept:
    view.dims[axis], view.strides[axis] = base.dims[source], base.strides[source]


cdef Tensor without_axes(Tensor base, uint64_t mask, int ndim):
    """A view of `ndim` axes, the first of which are those of `base` that are not in the mask."""
    cdef Tensor view = new_view(base, ndim)
    cdef int source, axis = 0
    for source in range(base.ndim):
        if not mask >> source & 1:
            copy_axis(view, axis, base, source)
            axis += 1
    return view


cdef object run_expand_dims(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys)
    cdef Py_ssize_t ndim = base.ndim + len(<tuple>args[1])
    cdef uint64_t added
    cdef int axis, source = 0
    if ndim > MAX_DIMS:
        raise ValueError(f"{op.name}: a tensor has at most {MAX_DIMS} dimensions, got {ndim}")
    read_axes(op, <tuple>args[1], ndim, &added)
    cdef Tensor view = new_view(base, ndim)
    for axis in range(ndim):
        if added >> axis & 1:
            view.dims[axis], view.strides[axis] = 1, 0
        else:
            copy_axis(view, axis, base, source)
            source += 1
    view.size, view.step = base.size, base.step
    return view


cdef object run_squeeze(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys)
    cdef tuple axes = <tuple>args[1]
    cdef uint64_t dropped = 0
    cdef int axis, ndim = base.ndim
    if axes is not None:
        read_axes(op, axes, base.ndim, &dropped)
    for axis in range(base.ndim):
        if base.dims[axis] == 1 if axes is None else dropped >> axis & 1:
            if base.dims[axis] != 1:
                raise ValueError(
                    f"{op.name} drops only axes of size 1, and axis {axis} of shape {base.shape} "
                    f"has size {base.dims[axis]}"
                )
            dropped |= 1ULL << axis
            ndim -= 1
    cdef Tensor view = without_axes(base, dropped, ndim)
    view.size, view.step = base.size, base.step
    return view


cdef object run_moveaxis(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys), view = new_view(base, base.ndim)
    cdef tuple sources = <tuple>args[1], destinations = <tuple>args[2]
    cdef uint64_t moved, taken
    cdef int axis, source = 0
    read_axes(op, sources, base.ndim, &moved)
    read_axes(op, destinations, base.ndim, &taken)
    if len(sources) != len(destinations):
        raise ValueError(
            f"{op.name}: source {brief(sources)} and destination {brief(destinations)} "
            "differ in length"
        )
    for axis in range(len(sources)):
        copy_axis(
            view, axis_index(op, destinations[axis], base.ndim),
            base, axis_index(op, sources[axis], base.ndim),
        )
    for axis in range(base.ndim):
        if not taken >> axis & 1:
            while moved >> source & 1:
                source += 1
            copy_axis(view, axis, base, source)
            source += 1
    finish_layout(view)
    return view


cdef int check_matrix(Operator op, Tensor x) except -1:
    if x.ndim < 2:
        raise ValueError(f"{op.name} needs at least 2 dimensions, got shape {x.shape}")
    return 0


cdef object run_matrix_transpose(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys)
    check_matrix(op, base)
    cdef Tensor view = without_axes(base, 0, base.ndim)
    copy_axis(view, base.ndim - 1, base, base.ndim - 2)
    copy_axis(view, base.ndim - 2, base, base.ndim - 1)
    finish_layout(view)
    return view


cdef object run_flip(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys)
    cdef uint64_t flipped = ~0ULL
    cdef int axis
    if args[1] != <PyObject*>None:
        read_axes(op, <tuple>args[1], base.ndim, &flipped)
    if base.ndim == 0:
        return converted(base, base.code, False)  # one element is a copy, as in NumPy
    cdef Tensor view = without_axes(base, 0, base.ndim)
    for axis in range(base.ndim if base.size else 0):
        if flipped >> axis & 1:
            if on_cpu(view):
                view.data += (base.dims[axis] - 1) * base.strides[axis]
            view.strides[axis] = -base.strides[axis]
    finish_layout(view)
    return view


cdef Tensor flattened(Operator op, Tensor base, object order, bint copy):
    cdef Tensor view
    cdef int axis
    if order == "F":
        view = new_view(base, base.ndim)
        for axis in range(base.ndim):
            copy_axis(view, axis, base, base.ndim - 1 - axis)
        finish_layout(view)
        base = view
    elif order != "C":
        raise ValueError(
            f"{op.name}: order must be 'C' or 'F', got {order!r}. The others depend on how a "
            "tensor lies in memory, which no operator follows"
        )
    if copy or not is_contiguous(base):
        base = converted(base, base.code, False)
    view = new_view(base, 1)
    view.dims[0] = view.size = base.size
    view.strides[0] = view.step = base.step
    return view


cdef object run_ravel(Kernel _self, Operator op, Keys keys, PyObject** args):
    return flattened(op, operand(args[0], keys), <object>args[1], False)


cdef object run_flatten(Kernel _self, Operator op, Keys keys, PyObject** args):
    return flattened(op, operand(args[0], keys), <object>args[1], True)


cdef Tensor diagonal_of(Tensor base, object offset, int first, int second):
    cdef Py_ssize_t rows = base.dims[first], columns = base.dims[second]
    cdef Py_ssize_t k = max(-rows, min(offset, columns)), row = max(-k, 0), column = max(k, 0)
    cdef Tensor view = without_axes(base, 1ULL << first | 1ULL << second, base.ndim - 1)
    view.dims[view.ndim - 1] = min(rows - row, columns - column)
    view.strides[view.ndim - 1] = base.strides[first] + base.strides[second]
    finish_layout(view)
    if view.size and on_cpu(view):
        view.data += row * base.strides[first] + column * base.strides[second]
    return view


cdef object run_diagonal(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor base = operand(args[0], keys)
    check_matrix(op, base)
    cdef int first = axis_index(op, <object>args[2], base.ndim)
    cdef int second = axis_index(op, <object>args[3], base.ndim)
    if first == second:
        raise ValueError(f"{op.name}: axis1 and axis2 must differ, and both are axis {first}")
    cdef Tensor view = diagonal_of(base, <object>args[1], first, second)
    view.read_only = True
    return view


cdef object run_diag(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor result, base = operand(args[0], keys)
    cdef Py_ssize_t dims[2]
    offset = <object>args[1]
    if base.ndim == 2:
        result = diagonal_of(base, offset, 0, 1)
        result.read_only = True
        return result
    if base.ndim != 1:
        raise ValueError(f"{op.name} takes a vector or a matrix, got shape {base.shape}")
    try:
        dims[0] = dims[1] = base.size + abs(offset)
        result = allocate(keys, base.code, 2, dims, True)
    except (OverflowError, ValueError):
        raise ValueError(f"{op.name}: with k={offset} the matrix is too big for a tensor") from None
    copy_into(diagonal_of(result, offset, 0, 1), base)
    return result


expand_dims = noted(run_expand_dims)  # (x, axes)
squeeze = noted(run_squeeze)  # (x, axes or None)
moveaxis = noted(run_moveaxis)  # (x, sources, destinations)
matrix_transpose = noted(run_matrix_transpose)  # (x)
flip = noted(run_flip)  # (x, axes or None)
ravel = noted(run_ravel)  # (x, order), as is the next
flatten = noted(run_flatten)
diagonal = noted(run_diagonal)  # (x, offset, axis1, axis2)
diag = noted(run_diag)  # (x, offset)
