cimport cython

from tdispatch._core.jit.executor cimport Instruction
from tdispatch._core.jit.frames cimport Frame
from tdispatch._core.jit.fused_runs cimport Run
from tdispatch._core.jit.steps cimport Call
from tdispatch._core.jit.templates cimport Template

cdef struct Start:
    Py_ssize_t slot, distance  # from an input's data to its buffer


@cython.final
cdef class Stage:
    cdef list allocations  # (slot, bytes)
    cdef Py_ssize_t first, end  # its instructions
    cdef bint is_long
    cdef Run run  # it has this or a call, or neither
    cdef Call call
    cdef list releases  # slots


@cython.final
cdef class Program:
    cdef Instruction* instructions
    cdef list forms  # one for each instruction, which borrows from it
    cdef list stages
    cdef Start* starts
    cdef Py_ssize_t start_count, slots, links  # the last counts the steps of its runs
    cdef bytearray constants
    cdef char* constants_start
    cdef list writes  # to the inputs on the CPU: (slot, from, to)
    cdef list written  # the slots of all inputs that are written
    cdef Template result
    cdef Frame spare
    cdef readonly Py_ssize_t arena_bytes, undo_bytes, kept_bytes, cost
    cdef public bint warns  # it gives its steps' warnings itself, and leaves them to no real run
    cdef size_t careful_calls  # how many more replays go step by step, by NumPy's loops alone
    cdef readonly tuple guards
    cdef bytes layouts  # of the captured tensors, and how all inputs overlap
    cdef readonly size_t replays
