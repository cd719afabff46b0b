cimport cython
from cpython.object cimport PyObject

from tdispatch._core.dispatch cimport Kernel, Operator, Packet
from tdispatch._core.keys cimport Keys

cdef class Shortcut

# Returns the operator's result, or None for a call that it leaves to the general kernel.
ctypedef object (*Attempt)(Shortcut self, Operator op, Keys keys, PyObject** args)


@cython.final
cdef class Shortcut(Kernel):
    cdef Attempt attempt
    cdef Kernel general
    cdef Packet target


cdef inline Shortcut shortcut(Attempt attempt):
    """It trusts the schema that `operators` registers it under."""
    cdef Shortcut made = Shortcut.__new__(Shortcut)
    made.attempt = attempt
    return made
