"""Any ufunc as a kernel: the shape rule in C, and NumPy's own inner loop for the arithmetic.

Most calls are one straight line through memory, and so one call of the inner loop. Small operands
that are not are first copied into such a line, which costs less than calling the loop row by row.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from tdispatch._core.base.capi cimport fp_clear, fp_errors, is_float, is_int, small_int
from tdispatch._core.base.dtypes cimport (
    CODES,
    FLOAT64,
    INT8,
    UINT64,
    WEAK_FLOAT,
    WEAK_INT,
    Cast,
    Item,
    cast_function,
    code_of_scalar,
    itemsizes,
)
from tdispatch._core.base.keys cimport CPU_ID, Keys, device_id
from tdispatch._core.base.observers cimport ELEMENTS, Work, is_observed
from tdispatch._core.calls.dispatch cimport KernelFunction, Operator
from tdispatch._core.calls.temporaries cimport offered_for
from tdispatch._core.cpu.elementwise_general cimport run_general
from tdispatch._core.loops.inner_loops cimport (
    Loop,
    finish_loop,
    note_loop_on_line,
    run_loop_on_line,
)
from tdispatch._core.loops.ufuncs cimport (
    HOLD_GIL,
    first_written,
    is_reversed,
    may_stride_out,
    packs,
    spoils_input,
)
from tdispatch._core.tensors.noting cimport add_outer_axis, note_cast, note_pair, start_copy
from tdispatch._core.tensors.strided cimport MAX_OPERANDS
from tdispatch._core.tensors.tensor cimport (
    INLINE_DIMS,
    NOT_FLAT,
    Tensor,
    allocate,
    has_shape,
    is_contiguous,
    is_tensor,
)

cdef extern from "line_up.h":
    void line_up "td_line_up"(char* line, char* data, Py_ssize_t itemsize, Py_ssize_t*, Py_ssize_t*)

cdef enum:
    LINE = 128  # elements
    LINED_UP = 3  # inputs

cdef struct Line:
    char* data[MAX_OPERANDS]
    cnp.npy_intp steps[MAX_OPERANDS]
    Item scalars[MAX_OPERANDS]


@cython.final
cdef class Elementwise(UfuncKernel):
    """The CPU and Meta kernel of the functional, `out=` and in-place forms of a ufunc."""

    def __cinit__(self, _name, _ufunc):
        self.function, self.is_noted = <KernelFunction>run_elementwise, True


cdef object run_elementwise(Elementwise self, Operator op, Keys keys, PyObject** args):
    cdef Line line
    cdef PyObject* widest = NULL
    cdef PyObject* operand
    cdef uint64_t signature = 1
    cdef int i
    for i in range(self.inputs):
        operand = args[i]
        signature = signature * CODES + (
            (<Tensor>operand).code if is_tensor(operand)
            else WEAK_FLOAT if is_float(operand) else WEAK_INT if is_int(operand)
            else code_of_scalar(<object>operand)
        )
    cdef Loop loop = self.last_loop if signature == self.last_signature else self.loop_for(args)
    if loop.function == NULL or self.outputs > 1 or device_id(keys) != CPU_ID:
        return run_general(self, op, keys, args, loop)
    for i in range(self.inputs):
        operand = args[i]
        if not is_tensor(operand):
            if not add_scalar(&line, i, operand, loop.codes[i]):
                return run_general(self, op, keys, args, loop)
            continue
        if (<Tensor>operand).code != loop.codes[i] or not is_plain_line(<Tensor>operand, loop):
            return run_lined_up(self, op, keys, args, loop)
        if (<Tensor>operand).size == 0:  # a later scalar may warn, and a handler resize this
            return run_general(self, op, keys, args, loop)
        line.data[i], line.steps[i] = (<Tensor>operand).data, (<Tensor>operand).step
        if (<Tensor>operand).ndim == 0:
            line.steps[i] = 0
        elif widest == NULL:
            widest = operand
        elif not has_shape(<Tensor>operand, (<Tensor>widest).ndim, (<Tensor>widest).dims):
            return run_lined_up(self, op, keys, args, loop)
    if widest == NULL:
        return run_line(self, op, keys, args, loop, &line, 0, NULL)
    return run_line(self, op, keys, args, loop, &line, (<Tensor>widest).ndim, (<Tensor>widest).dims)


cdef inline bint is_plain_line(Tensor tensor, Loop loop) noexcept:
    """NumPy too gives its loop a reversed vector as it is."""
    return tensor.step >= 0 or tensor.ndim == 1 or (
        tensor.step != NOT_FLAT and not loop.minds_direction
    )


cdef inline bint add_scalar(Line* line, int i, PyObject* value, int code) except -1:
    cdef Py_ssize_t whole
    line.data[i], line.steps[i] = <char*>&line.scalars[i], 0
    if INT8 <= code <= UINT64 and small_int(value, &whole) and not is_observed():
        if 0 <= whole < 256 >> (code == INT8):
            store_byte(line.data[i], itemsizes[code], whole)
            return True
    if code != FLOAT64 or is_observed():
        return packs(<object>value, code, &line.scalars[i])
    if is_float(value):
        line.scalars[i].real = PyFloat_AS_DOUBLE(<object>value)
    elif small_int(value, &whole):
        line.scalars[i].real = whole
    else:
        return packs(<object>value, code, &line.scalars[i])
    return True


cdef inline void store_byte(char* item, Py_ssize_t itemsize, uint8_t value) noexcept:
    if itemsize == 8:
        (<uint64_t*>item)[0] = value
    elif itemsize == 4:
        (<uint32_t*>item)[0] = value
    elif itemsize == 2:
        (<uint16_t*>item)[0] = value
    else:
        (<uint8_t*>item)[0] = value


cdef inline object run_line(
    Elementwise self, Operator op, Keys keys, PyObject** args, Loop loop, Line* line, int ndim,
    Py_ssize_t* dims,
):
    cdef Tensor out
    cdef PyObject* temporary
    if not op.written:
        temporary = offered_for(args, self.inputs, loop.codes[self.inputs], ndim, dims)
        if temporary != NULL:
            return fill_line(self, loop, line, <Tensor>temporary, False)
        out = allocate(keys, loop.codes[self.inputs], ndim, dims)
        return fill_line(self, loop, line, out, True)
    out = <Tensor>args[first_written(self, op)]
    if (
        out.code != loop.codes[self.inputs] or out.step == NOT_FLAT
        or not is_contiguous(out) and (
            not may_stride_out(self) or out.step < 0 and loop.minds_direction
        )
        or not has_shape(out, ndim, dims) or spoils_input(self, args, out)
    ):
        return run_general(self, op, keys, args, loop)
    return fill_line(self, loop, line, out, False)


cdef inline Tensor fill_line(Elementwise self, Loop loop, Line* line, Tensor out, bint is_new):
    cdef cnp.npy_intp count = out.size
    line.data[self.inputs], line.steps[self.inputs] = out.data, out.step
    if count > HOLD_GIL:
        run_loop_on_line(loop, self.ufunc_name, self.inputs, line.data, count, line.steps)
        return out
    if is_observed():
        note_loop_on_line(loop, self.ufunc_name, self.inputs, line.data, count, line.steps)
    # Reading the processor's flags costs as much as a short loop. So they are not cleared first
    # where the loop can run again: flags that it finds may be older, and the second run tells.
    if loop.is_quiet or (is_new and loop.splits == ELEMENTS):
        if count:
            loop.function(line.data, &count, line.steps, loop.data)
        if loop.is_quiet or not fp_errors():
            return out
    fp_clear()
    if count:
        loop.function(line.data, &count, line.steps, loop.data)
    cdef int errors = fp_errors()
    if errors or PyErr_Occurred() != NULL:
        finish_loop(self.ufunc_name, errors)
    return out


cdef object run_lined_up(Elementwise self, Operator op, Keys keys, PyObject** args, Loop loop):
    """Small operands that broadcast, are strided or need a cast, if the result is in C order."""
    cdef Line line
    cdef Item buffers[LINED_UP + 1][LINE]
    cdef Py_ssize_t[INLINE_DIMS] dims = [1, 1, 1, 1]
    cdef Py_ssize_t strides[LINED_UP][INLINE_DIMS]
    cdef Py_ssize_t size, count
    cdef PyObject* operand
    cdef Cast cast
    cdef int i, ndim = 0, order = 0
    if self.inputs > LINED_UP:
        return run_general(self, op, keys, args, loop)
    for i in range(self.inputs):
        if is_tensor(args[i]):
            order |= widen(dims, strides[i], <Tensor>args[i])
            ndim = max(ndim, (<Tensor>args[i]).ndim)
            if loop.minds_direction and is_reversed(<Tensor>args[i]):
                order = UNFIT
        elif not add_scalar(&line, i, args[i], loop.codes[i]):
            order = UNFIT
    size = dims[0] * dims[1] * dims[2] * dims[3]
    if order & UNFIT or size > LINE or order & OTHER_ORDER and not (order & C_ORDER and ndim == 2):
        return run_general(self, op, keys, args, loop)
    for i in range(self.inputs):
        operand = args[i]
        if not is_tensor(operand):
            continue
        line.data[i], line.steps[i] = (<Tensor>operand).data, (<Tensor>operand).step
        if (<Tensor>operand).size == 1:
            line.steps[i] = 0
        elif (<Tensor>operand).size != size or not is_line(<Tensor>operand, loop.codes[i]):
            line.data[i], line.steps[i] = <char*>buffers[i], itemsizes[(<Tensor>operand).code]
            if (<Tensor>operand).code != loop.codes[i]:
                line.data[i] = <char*>buffers[LINED_UP]
            if is_observed():
                note_lining_up(line.data[i], <Tensor>operand, dims, strides[i])
            line_up(line.data[i], (<Tensor>operand).data, line.steps[i], dims, strides[i])
        if (<Tensor>operand).code != loop.codes[i]:
            cast = cast_function((<Tensor>operand).code, loop.codes[i])
            if cast == NULL:
                return run_general(self, op, keys, args, loop)
            count = size if line.steps[i] else 1
            if is_observed():
                note_cast(
                    <char*>buffers[i], loop.codes[i], line.data[i], (<Tensor>operand).code, count
                )
            cast(line.data[i], buffers[i], count, NULL, NULL)
            line.data[i] = <char*>buffers[i]
            line.steps[i] = itemsizes[loop.codes[i]] if line.steps[i] else 0
    return run_line(self, op, keys, args, loop, &line, ndim, dims + INLINE_DIMS - ndim)


cdef int note_lining_up(char* line, Tensor tensor, Py_ssize_t* dims, Py_ssize_t* strides) except -1:
    cdef Work work
    cdef Py_ssize_t[2] steps = [0, itemsizes[tensor.code]]
    cdef int axis
    start_copy(&work, steps[1])
    for axis in range(INLINE_DIMS - 1, -1, -1):
        steps[0] = strides[axis]
        if work.sizes[0] == 1:
            work.sizes[0], work.steps[0], work.steps[1] = dims[axis], steps[0], steps[1]
        elif dims[axis] > 1:
            add_outer_axis(&work, dims[axis], steps)
        steps[1] *= dims[axis]
    return note_pair(&work, tensor.data, line)


cdef inline bint is_line(Tensor tensor, int code) noexcept:
    """A cast needs its elements side by side."""
    return tensor.step != NOT_FLAT if tensor.code == code else is_contiguous(tensor)


cdef enum:
    # What an operand says about the result's layout. If two matrices disagree, it is C order.
    C_ORDER = 1
    OTHER_ORDER = 2
    UNFIT = 4


cdef inline int widen(Py_ssize_t* dims, Py_ssize_t* strides, Tensor tensor) noexcept:
    """Broadcast four `dims` with a tensor, and give its `strides` along them."""
    cdef int axis, place, moving = 0
    cdef Py_ssize_t dim, reach, previous = 0
    cdef bint in_order = True
    if tensor.ndim > INLINE_DIMS or not 0 < tensor.size <= LINE:
        return UNFIT
    strides[0] = strides[1] = strides[2] = strides[3] = 0
    for axis in range(tensor.ndim - 1, -1, -1):
        dim, place = tensor.dims[axis], axis + INLINE_DIMS - tensor.ndim
        if dim == 1:
            continue
        if dims[place] != 1 and dims[place] != dim:
            return UNFIT
        dims[place], strides[place] = dim, tensor.strides[axis]
        if strides[place]:
            reach = max(strides[place], -strides[place])
            in_order &= reach >= previous
            previous, moving = reach, moving + 1
    if not in_order:
        return OTHER_ORDER
    return C_ORDER if moving == tensor.ndim == 2 else 0
