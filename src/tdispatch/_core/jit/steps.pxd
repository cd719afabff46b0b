cimport cython

from tdispatch._core.base.context cimport State
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.base.observers cimport Work
from tdispatch._core.jit.errstates cimport Errstate

cdef enum Origin:
    TEMPORARY  # made by the run
    CONSTANT
    INPUT  # an argument's or a captured tensor's
    RETURNED  # by a whole kernel

cdef enum:
    # A replay's slots. One for each input follows, and then those of the program's own.
    CONSTANTS_SLOT, ARENA_SLOT, NUMBERS_SLOT, FIRST_INPUT


@cython.final
cdef class Buffer:
    cdef Origin origin
    cdef readonly Py_ssize_t nbytes
    cdef char* start  # where it was in the traced run
    cdef bytearray content  # of a constant
    cdef bint boxed  # a replay needs a Tensor on it, so it is not in the arena
    cdef bint escapes  # code other than the program's may look at it, or change it
    cdef list exposures  # see `exposures`
    cdef Py_ssize_t number  # in the order of first use
    cdef readonly Py_ssize_t slot, offset  # where a replay has it
    # The passes' notes.
    cdef Py_ssize_t writers, first, last, version
    cdef bint marked
    cdef object note


@cython.final
cdef class Form:
    cdef bytes data
    cdef Work* work  # in `data`, and so without the axes that it does not use
    cdef Errstate errstate
    cdef Py_ssize_t number
    cdef Py_ssize_t low[4]  # the bytes that an operand spans, from its pointer
    cdef Py_ssize_t high[4]
    cdef Py_ssize_t cost
    # How the executor runs it, once `instructions` has chosen.
    cdef int opcode
    cdef Py_ssize_t count
    cdef bytearray table


@cython.final
cdef class Step:
    cdef readonly Form form
    cdef void* buffers[4]  # borrowed from the trace
    cdef Py_ssize_t offsets[4]


@cython.final
cdef class Call:
    cdef readonly object function  # a Kernel if there is an operator
    cdef readonly object op
    cdef Keys keys
    cdef State state  # None for that of the jitted call, as is the next
    cdef Errstate errstate
    cdef readonly bint is_users
    cdef readonly object arguments, results  # templates. The results: (returned, written)
    cdef readonly list reads  # the buffers of both
    cdef list writes  # (buffer, from, to)
    # For a user's kernel; see `outcomes`.
    cdef list aliases
    cdef bint keeps_copies  # steps write its results
    cdef bint has_company  # the program calls users' kernels more than once

    cdef object run(self, tuple arguments)
    cdef list written(self, tuple arguments)


@cython.final
cdef class Trace:
    cdef readonly list steps
    cdef list buffers
    cdef dict forms, constants
    cdef readonly object result  # a template
    cdef readonly list result_buffers
    cdef Py_ssize_t slots, first_own_slot
    cdef dict groups  # by the slot of an input's buffer: those of all the inputs on it
    cdef list starts  # (slot, the distance from that input's data to its buffer)
    cdef bint writes_elsewhere  # than on the CPU
    cdef set written_inputs  # the slots of those that are not on the CPU
    cdef dict elsewhere  # by the slot of a tensor off the CPU: its model, its storage's first slot
    cdef readonly bint warns

    cdef Buffer new_buffer(self, Origin origin, char* start, Py_ssize_t nbytes)
    cdef Buffer constant(self, const char* start, Py_ssize_t nbytes)
    cdef Form form_of(self, Work* work, Errstate errstate)
    cdef Py_ssize_t new_slot(self) noexcept
    cdef int clear_notes(self) except -1


cdef inline Buffer buffer_of(Step step, int operand):
    return <Buffer>step.buffers[operand]


cdef inline bint reads(Step step, int operand) noexcept:
    return step.form.work.reads >> operand & 1


cdef inline bint writes(Step step, int operand) noexcept:
    return step.form.work.writes >> operand & 1


cdef inline bint has_several_results(Step step) noexcept:
    return step.form.work.writes & (step.form.work.writes - 1) != 0


cdef inline bint is_private(Buffer buffer) noexcept:
    """Whether only the program's steps reach it, and by no other buffer."""
    return buffer.origin <= CONSTANT and not buffer.escapes
