cimport cython

from tdispatch._core.jit.steps cimport Step

cdef enum:
    LONG_LINE = 64  # elements. Parts with shorter lines are not worth keeping apart


@cython.final
cdef class Box:
    cdef list sizes  # of the buffer's axes, from the innermost
    cdef list firsts, counts  # of the step's elements along each
    cdef list strides  # along each: those of all its operands


cdef list axes_of(Step step)
cdef set strides_of(Step step, int operand)
cdef Box box_of(Step step, int operand, set strides)
