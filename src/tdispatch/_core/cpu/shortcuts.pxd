cimport cython
from cpython.object cimport PyObject

from tdispatch._core.dispatch cimport Kernel, Operator
from tdispatch._core.keys cimport Keys

# Returns the operator's result, or None for a call that it leaves to Python.
ctypedef object (*Attempt)(Operator op, Keys keys, PyObject** args)


@cython.final
cdef class Shortcut:
    cdef Attempt attempt


cdef inline Shortcut shortcut(Attempt attempt):
    cdef Shortcut made = Shortcut.__new__(Shortcut)
    made.attempt = attempt
    return made
