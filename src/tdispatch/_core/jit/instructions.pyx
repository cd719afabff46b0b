"""A step as the executor reads it, and the choice between NumPy's loop and one of our own."""

from libc.stdint cimport uint64_t

import numpy as np

from tdispatch._core.base.dtypes cimport FLOAT32, FLOAT64
from tdispatch._core.base.observers cimport COPY, UFUNC, Work
from tdispatch._core.jit.executor cimport (
    TD_ADD,
    TD_DIVIDE,
    TD_MOST_OWN_AXES,
    TD_MOVE,
    TD_MOVE_NEST,
    TD_MOVE_ONE,
    TD_MULTIPLY,
    TD_NEGATIVE,
    TD_NEST,
    TD_NUMPYS,
    TD_OFFSET_BITS,
    TD_SINGLE_PRECISION,
    TD_SUBTRACT,
    watched_in,
)
from tdispatch._core.jit.steps cimport Buffer, buffer_of
from tdispatch._core.loops.inner_loops cimport find_loop

cdef enum:
    SHORT = 16  # elements of a line. For more, NumPy's vector code makes up for the call


cdef dict own_loops():
    """By the address of NumPy's loop, which a user's ufunc of the same name would not have."""
    found = {<size_t>find_loop(np.negative, [FLOAT64] * 2).function: TD_NEGATIVE}
    for ufunc, opcode in (
        (np.add, TD_ADD), (np.subtract, TD_SUBTRACT), (np.multiply, TD_MULTIPLY),
        (np.divide, TD_DIVIDE),
    ):
        found[<size_t>find_loop(ufunc, [FLOAT64] * 3).function] = opcode
        found[<size_t>find_loop(ufunc, [FLOAT32] * 3).function] = opcode + TD_SINGLE_PRECISION
    return found


cdef dict OWN = own_loops()


cdef int opcode_of(Work* work) noexcept:
    cdef bint is_one = work.sizes[0] == 1 and not work.outer
    cdef bint is_short = work.sizes[0] <= SHORT and work.outer <= TD_MOST_OWN_AXES
    if work.kind == COPY:
        if is_one and work.high[0] == 8:
            return TD_MOVE_ONE
        if is_one or (not work.outer and work.steps[0] == work.steps[1] == work.high[0]):
            return TD_MOVE
        return TD_MOVE_NEST if is_short and work.high[0] == 8 else TD_NUMPYS
    if work.kind != UFUNC or not is_short:
        return TD_NUMPYS
    if work.sizes[0] > 1 and not work.steps[work.operands - 1]:  # a sum, in NumPy's own order
        return TD_NUMPYS
    cdef int opcode = OWN.get(<size_t>work.function, TD_NUMPYS)
    return opcode if is_one or opcode == TD_NUMPYS else opcode + TD_NEST


cdef void encode(Instruction* instruction, Step step) noexcept:
    cdef Buffer buffer
    cdef int i
    instruction.work, instruction.opcode = step.form.work, opcode_of(step.form.work)
    instruction.watched = watched_in(step.form)
    for i in range(4):
        instruction.places[i] = 0
    for i in range(step.form.work.operands):
        buffer = buffer_of(step, i)
        instruction.places[i] = (
            <uint64_t>buffer.slot << TD_OFFSET_BITS | <uint64_t>(buffer.offset + step.offsets[i])
        )
