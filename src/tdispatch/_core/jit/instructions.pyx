"""A step as the executor reads it, and the choice between NumPy's loop and one of our own."""

cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int32_t, uint64_t
from libc.string cimport strcmp

import numpy as np

from tdispatch._core.base.capi cimport fp_clear, fp_errors, fp_raise_invalid
from tdispatch._core.base.dtypes cimport FLOAT32, FLOAT64, dtypes, itemsizes
from tdispatch._core.base.observers cimport COPY, GUFUNC, UFUNC, Work
from tdispatch._core.jit.executor cimport (
    TD_ADD,
    TD_CLEARING,
    TD_COPY,
    TD_DIVIDE,
    TD_LINE_ONE,
    TD_LINES,
    TD_LOOP,
    TD_MOVE,
    TD_MULTIPLY,
    TD_NEGATIVE,
    TD_OFFSET_BITS,
    TD_ONE,
    TD_ONE_LINE,
    TD_SHORT_SUMS,
    TD_SINGLE_PRECISION,
    TD_SUBTRACT,
    TD_TABLE,
    watched_in,
)
from tdispatch._core.jit.steps cimport Buffer, Form, buffer_of
from tdispatch._core.loops.arithmetic cimport own_arithmetic
from tdispatch._core.loops.inner_loops cimport Loop, find_loop

cnp.import_array()

cdef enum:
    SHORT = 24  # elements of a line. For more, NumPy's wider vectors make up for the call
    LONGEST_TABLE = 512
    PAIRWISE = 8  # from so many terms on, NumPy sums in another order


cdef size_t loop_of(object ufunc, int code) except? 0:
    """Its address, which a user's ufunc of the same name would not have."""
    return <size_t>find_loop(ufunc, [code] * ufunc.nargs).function


cdef bint keeps_flags(object ufunc, int code) except -1:
    """Whether its loop leaves the floating-point flags of earlier steps as they are."""
    cdef Loop loop = find_loop(ufunc, [code] * ufunc.nargs)
    cdef Py_ssize_t count = 100
    cdef bytearray ones = bytearray(np.ones(3 * count, dtypes[code]))
    cdef Py_ssize_t[3] steps = [itemsizes[code]] * 3
    cdef char* data[3]
    cdef int i
    for i in range(3):
        data[i] = <char*>ones + i * count * steps[i]
    fp_clear()
    fp_raise_invalid()
    if loop.function != NULL:
        loop.function(data, <cnp.npy_intp*>&count, <cnp.npy_intp*>steps, loop.data)
    cdef bint keeps = fp_errors() != 0
    fp_clear()
    return keeps


cdef dict OWN = {loop_of(np.negative, FLOAT64): TD_NEGATIVE}
cdef dict ARITHMETIC = {
    np.add: TD_ADD, np.subtract: TD_SUBTRACT, np.multiply: TD_MULTIPLY, np.divide: TD_DIVIDE
}
for _ufunc, _opcode in ARITHMETIC.items():
    OWN[loop_of(_ufunc, FLOAT64)] = _opcode
    OWN[loop_of(_ufunc, FLOAT32)] = _opcode + TD_SINGLE_PRECISION
# The flags need no look before these, which are common. Many loops end by clearing them.
cdef set KEEPING = {
    loop_of(ufunc, code)
    for code, more in ((FLOAT32, ()), (FLOAT64, (np.sqrt, np.sin, np.cos)))
    for ufunc in (*ARITHMETIC, *more) if keeps_flags(ufunc, code)
}
for _ufunc in ARITHMETIC:
    for _code in (FLOAT32, FLOAT64):
        if own_arithmetic(_ufunc, _code) != NULL:
            OWN[<size_t>own_arithmetic(_ufunc, _code)] = OWN[loop_of(_ufunc, _code)]
            KEEPING.add(<size_t>own_arithmetic(_ufunc, _code))


cdef int encode(Instruction* instruction, Step step) except -1:
    cdef Form form = step.form
    cdef Buffer buffer
    cdef int i
    if not form.count:
        choose_loop(form)
    instruction.work, instruction.opcode, instruction.count = form.work, form.opcode, form.count
    instruction.table, instruction.watched = NULL, watched_in(form)
    if form.table is not None:
        instruction.table = <void*><char*>form.table
    for i in range(4):
        instruction.places[i] = 0
    for i in range(form.work.operands):
        buffer = buffer_of(step, i)
        instruction.places[i] = (
            <uint64_t>buffer.slot << TD_OFFSET_BITS | <uint64_t>(buffer.offset + step.offsets[i])
        )
    return 0


cdef int choose_loop(Form form) except -1:
    cdef Work* work = form.work
    cdef Py_ssize_t count = work.sizes[0], size = work.high[0]
    cdef int own = OWN.get(<size_t>work.function, TD_LOOP) if work.kind == UFUNC else TD_LOOP
    cdef bint clears = work.kind in (UFUNC, GUFUNC) and <size_t>work.function not in KEEPING
    form.opcode, form.count = TD_CLEARING if clears else TD_LOOP, count
    if work.kind == COPY and size == 8:
        own = TD_COPY
    if count == 1 and not work.outer and own != TD_LOOP:
        form.opcode = own + TD_ONE
    elif work.kind == COPY and not work.outer and (count == 1 or is_line(work, size, size, 0)):
        form.opcode, form.count = TD_MOVE, count * size
    elif own == TD_LOOP or count > SHORT:
        pass
    elif count > 1 and not work.steps[work.operands - 1]:  # each line is reduced
        if own == TD_ADD and count < PAIRWISE and not work.steps[0]:
            tabulate(form, TD_SHORT_SUMS, 1)
    elif work.outer or own < TD_ADD or not strcmp(work.name, "accumulate"):  # in order
        tabulate(form, own + TD_TABLE, count)
    elif is_line(work, size, size, size):
        form.opcode = own + TD_LINES
    elif is_line(work, size, 0, size):
        form.opcode = own + TD_LINE_ONE
    elif is_line(work, 0, size, size):
        form.opcode = own + TD_ONE_LINE
    else:
        tabulate(form, own + TD_TABLE, count)
    return 0


cdef inline bint is_line(Work* work, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c) noexcept:
    return work.steps[0] == a and work.steps[1] == b and work.steps[2] == c


cdef int tabulate(Form form, int opcode, Py_ssize_t of_each_line) except -1:
    """Choose this opcode, with the offsets of so many elements of each line, if those are few."""
    cdef Work* work = form.work
    cdef Py_ssize_t row, rest, rows = of_each_line
    cdef int i, axis
    for axis in range(work.outer):
        rows = min(rows * work.axes[axis].count, LONGEST_TABLE + 1)
    if rows > LONGEST_TABLE or max([form.high[i] - form.low[i] for i in range(3)]) > INT32_MAX:
        return 0
    form.opcode, form.count, form.table = opcode, rows, bytearray(3 * rows * sizeof(int32_t))
    cdef int32_t* offsets = <int32_t*><char*>form.table
    for row in range(rows):
        for i in range(work.operands):
            offsets[3 * row + i], rest = row % of_each_line * work.steps[i], row // of_each_line
            for axis in range(work.outer):
                offsets[3 * row + i] += rest % work.axes[axis].count * work.axes[axis].strides[i]
                rest //= work.axes[axis].count
    return 0
