cimport cython

from tdispatch._core.calls.dispatch cimport Kernel, KernelFunction


@cython.final
cdef class FastPath(Kernel):
    cdef KernelFunction attempt  # returns None for a call that it leaves to `general`
    cdef Kernel general


cdef inline FastPath fast_path(KernelFunction attempt, bint is_noted=False):
    """It trusts the schema that `operators` registers it under."""
    cdef FastPath made = FastPath.__new__(FastPath)
    made.attempt, made.is_noted = attempt, is_noted
    return made
