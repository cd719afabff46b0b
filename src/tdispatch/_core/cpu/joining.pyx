"""Tensors put together from pieces: concat, stack, roll and repeat."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy, memset

from tdispatch._core.base.messages import brief

from tdispatch._core.base.capi cimport tuple_items
from tdispatch._core.base.dtypes cimport (
    BOOL,
    DTYPES,
    UNSUPPORTED,
    code_of,
    code_of_scalar,
    dtypes,
    pack,
    promote,
    strong,
)
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.base.observers cimport is_observed
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.loops.arguments cimport axis_index, noted, operand
from tdispatch._core.loops.unrecorded_views cimport as_vector, narrowed
from tdispatch._core.tensors.copying cimport copy_into
from tdispatch._core.tensors.tensor cimport (
    MAX_DIMS,
    Shape,
    Tensor,
    allocate,
    finish_layout,
    has_shape,
    is_tensor,
    new_view,
    on_cpu,
)
from tdispatch._core.tensors.wrapping cimport scalar_tensor
from tdispatch._core.threads.sweeps cimport SMALL

cnp.import_array()

cdef enum:
    # Many narrow rows are copied sooner column by column than with a memcpy for each.
    FEW_ROWS = 32
    WIDE_ROW = 64  # bytes


cdef int common_code(tuple items, bint weak) except -2:
    """NumPy's result type. Python's numbers count by their kind alone only if `weak`.

    UNSUPPORTED if there are no items, or one is no tensor, dtype or number.
    """
    cdef PyObject** values = tuple_items(items)
    cdef Py_ssize_t i
    cdef unsigned present = 0
    cdef int code, common = BOOL
    if not items:
        return UNSUPPORTED
    for i in range(len(items)):
        if is_tensor(values[i]):
            code = (<Tensor>values[i]).code
        elif isinstance(<object>values[i], cnp.dtype):
            code = code_of(<cnp.dtype>values[i])
        else:
            code = code_of_scalar(<object>values[i])
            if code == UNSUPPORTED:
                return code
            code = code if weak else strong(code)
        present |= 1u << code
    if present == 1u << code:
        return strong(code)
    # Promotion is not associative: float16 holds int8 and uint8, but not their own promotion.
    for code in range(DTYPES - 1, BOOL, -1):
        if present >> code & 1:
            common = promote(common, code)
    code = DTYPES
    while present >> code:
        if present >> code & 1:
            common = promote(common, code)
        code += 1
    return common


def common_dtype(tuple items not None):
    """What these tensors, dtypes and numbers promote to. None if there is anything else."""
    cdef int code = common_code(items, True)
    return None if code == UNSUPPORTED else dtypes[code]


cdef inline int joined_code(Operator op, tuple items, bint weak) except -1:
    cdef int code = common_code(items, weak)
    if code == UNSUPPORTED:
        raise ValueError(f"{op.name} needs at least one tensor")
    return code


cdef Tensor new_result(Operator op, Keys keys, int code, Shape* shape):
    try:
        return allocate(keys, code, shape.ndim, shape.dims)
    except ValueError as error:
        raise ValueError(f"{op.name}: {error}") from None


cdef int lay(Tensor result, char* start, Py_ssize_t pitch, Tensor piece, int axis) except -1:
    """Copy `piece` in as rows that begin `pitch` bytes apart. A row is its axes from `axis` on."""
    cdef Py_ssize_t rows = 1, stride = result.step
    cdef int i
    for i in range(axis):
        rows *= piece.dims[i]
    cdef Py_ssize_t width = stride * (piece.size // rows)
    if piece.code == result.code and piece.step == stride and piece.size <= SMALL:
        if (rows <= FEW_ROWS or width >= WIDE_ROW) and not is_observed():
            for i in range(rows):
                memcpy(start + i * pitch, piece.data + i * width, width)
            return 0
    cdef Tensor part = new_view(result, piece.ndim)
    for i in range(piece.ndim - 1, -1, -1):
        if i == axis - 1:
            stride = pitch
        part.dims[i], part.strides[i] = piece.dims[i], stride
        stride *= piece.dims[i]
    part.data = start
    finish_layout(part)
    return copy_into(part, piece)


cdef inline Py_ssize_t pitch_of(Tensor result, int axis) noexcept:
    return result.strides[axis - 1] if axis else 0


cdef object run_stack(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef tuple items = <tuple>args[0]
    cdef PyObject** values = tuple_items(items)
    cdef int code = joined_code(op, items, False), ndim = 0, axis
    cdef Py_ssize_t i, count = len(items)
    cdef Py_ssize_t* dims = NULL
    cdef Shape shape
    if is_tensor(values[0]):
        ndim, dims = (<Tensor>values[0]).ndim, (<Tensor>values[0]).dims
    for i in range(1, count):
        if not (has_shape(<Tensor>values[i], ndim, dims) if is_tensor(values[i]) else ndim == 0):
            raise ValueError(
                f"{op.name} needs tensors of one shape, but item 0 has "
                f"{getattr(items[0], 'shape', ())} and item {i} has "
                f"{getattr(items[i], 'shape', ())}"
            )
    if ndim == MAX_DIMS:
        raise ValueError(f"{op.name}: a tensor has at most {MAX_DIMS} dimensions, got {ndim + 1}")
    axis = axis_index(op, <object>args[1], ndim + 1)
    shape.ndim, shape.dims[axis] = ndim + 1, count
    for i in range(ndim):
        shape.dims[i + (i >= axis)] = dims[i]
    cdef Tensor result = new_result(op, keys, code, &shape)
    cdef char* start = result.data
    for i in range(count if on_cpu(result) and result.size else 0):
        if not is_tensor(values[i]):
            pack(<object>values[i], code, start)
        elif ndim == 0 and (<Tensor>values[i]).code == code and not is_observed():
            memcpy(start, (<Tensor>values[i]).data, result.step)
        else:
            lay(result, start, pitch_of(result, axis), <Tensor>values[i], axis)
        start += result.strides[axis]
    return result


cdef int check_fit(Operator op, tuple items, Py_ssize_t index, Shape* shape, int axis) except -1:
    """Refuse an item that does not have this shape along the other axes."""
    cdef PyObject* item = tuple_items(items)[index]
    cdef bint fits = is_tensor(item) and (<Tensor>item).ndim == shape.ndim
    cdef int i
    for i in range(shape.ndim if fits else 0):
        fits &= i == axis or (<Tensor>item).dims[i] == shape.dims[i]
    if not fits:
        raise ValueError(
            f"{op.name}: shapes may differ only along axis {axis}, but item 0 has "
            f"{items[0].shape} and item {index} has {getattr(<object>item, 'shape', ())}"
        )
    return 0


cdef object run_concat(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef tuple items = <tuple>args[0]
    cdef bint flat = args[1] == <PyObject*>None
    cdef int code = joined_code(op, items, True), axis = 0
    cdef Py_ssize_t i, length
    cdef Shape shape
    cdef Tensor piece
    cdef list pieces = []  # those with elements, which no other thread can resize meanwhile
    shape.ndim = 1
    if not flat:
        piece = operand(tuple_items(items)[0], keys)
        if piece.ndim == 0:
            raise ValueError(f"{op.name} can't join 0-d tensors. Use stack, or axis=None")
        axis, shape.ndim = axis_index(op, <object>args[1], piece.ndim), piece.ndim
        memcpy(shape.dims, piece.dims, piece.ndim * sizeof(Py_ssize_t))
    shape.dims[axis] = 0
    for i in range(len(items)):
        if not flat:
            check_fit(op, items, i, &shape, axis)
        item = items[i]
        piece = <Tensor>item if type(item) is Tensor else scalar_tensor(item, code, keys)
        length = piece.size if flat else piece.dims[axis]
        if length > PY_SSIZE_T_MAX - shape.dims[axis]:
            raise ValueError(f"{op.name}: the result is too big for a tensor")
        shape.dims[axis] += length
        if piece.size:
            pieces.append(piece)
    cdef Tensor result = new_result(op, keys, code, &shape)
    cdef char* start = result.data
    if on_cpu(result):
        for piece in pieces:
            lay(result, start, pitch_of(result, axis), piece, axis)
            start += (piece.size if flat else piece.dims[axis]) * result.strides[axis]
    return result


cdef int roll_into(Tensor target, Tensor source, Py_ssize_t* shifts, int axis) except -1:
    """Swap the two parts of each shifted axis from this one on."""
    while axis < source.ndim and not shifts[axis]:
        axis += 1
    if axis == source.ndim:
        return copy_into(target, source)
    cdef Py_ssize_t tail = shifts[axis], head = source.dims[axis] - tail
    roll_into(narrowed(target, axis, tail, head), narrowed(source, axis, 0, head), shifts, axis + 1)
    return roll_into(
        narrowed(target, axis, 0, tail), narrowed(source, axis, head, tail), shifts, axis + 1
    )


cdef object run_roll(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor x = operand(args[0], keys)
    cdef tuple steps = <tuple>args[1], axes = <tuple>args[2]
    cdef Py_ssize_t shifts[MAX_DIMS]
    cdef Py_ssize_t i, count = len(steps)
    cdef int axis
    cdef Tensor result = allocate(keys, x.code, x.ndim, x.dims)
    cdef bint has_data = on_cpu(result) and result.size
    if axes is None:
        if has_data:
            shifts[0] = sum(steps) % x.size
            roll_into(as_vector(result), as_vector(x), shifts, 0)
        return result
    if count == 1:
        count = len(axes)
    elif len(axes) not in (1, count):
        raise ValueError(f"{op.name}: shift {brief(steps)} and axis {brief(axes)} differ in length")
    memset(shifts, 0, result.ndim * sizeof(Py_ssize_t))
    for i in range(count):
        axis = axis_index(op, axes[i % len(axes)], result.ndim)
        if has_data:
            shifts[axis] = (steps[i % len(steps)] + shifts[axis]) % x.dims[axis]
    if has_data:
        roll_into(result, x, shifts, 0)
    return result


cdef Tensor with_repeats(Tensor x, int axis, Py_ssize_t count):
    """A view in which this axis is two, and the inner one has this size."""
    cdef Tensor view = new_view(x, x.ndim + 1)
    cdef int i
    for i in range(x.ndim + 1):
        view.dims[i], view.strides[i] = x.dims[i - (i > axis)], x.strides[i - (i > axis)]
    view.dims[axis], view.dims[axis + 1] = x.dims[axis] // count, count
    view.strides[axis] *= count
    finish_layout(view)
    return view


cdef object run_repeat(Kernel _self, Operator op, Keys keys, PyObject** args):
    cdef Tensor x = operand(args[0], keys)
    cdef Shape shape
    cdef int axis = 0
    repeats = <object>args[1]
    if x.ndim == 0 or args[2] == <PyObject*>None:
        x = as_vector(x)
    if args[2] != <PyObject*>None:
        axis = axis_index(op, <object>args[2], x.ndim)
    if repeats < 0:
        raise ValueError(f"{op.name}: repeats must not be negative, got {repeats}")
    shape.ndim = x.ndim
    memcpy(shape.dims, x.dims, x.ndim * sizeof(Py_ssize_t))
    try:
        shape.dims[axis] = repeats * x.dims[axis]
    except OverflowError:
        raise ValueError(f"{op.name}: the result is too big for a tensor") from None
    cdef Tensor result = new_result(op, keys, x.code, &shape)
    if on_cpu(x) and result.size > SMALL and x.ndim < MAX_DIMS:
        copy_into(with_repeats(result, axis, repeats), with_repeats(x, axis, 1))
        return result
    cdef Py_ssize_t i, count = repeats if result.size else 0, width = result.strides[axis]
    for i in range(count if on_cpu(result) else 0):
        lay(result, result.data + i * width, count * width, x, axis + 1)
    return result


stack = noted(run_stack)  # (arrays, axis)
concat = noted(run_concat)  # (arrays, axis or None)
roll = noted(run_roll)  # (x, shifts, axes or None)
repeat = noted(run_repeat)  # (x, one count, axis or None)
