from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint64_t

cdef enum:
    MAX_ARGUMENTS = 64

cdef enum Problem:
    BOUND, TOO_MANY, UNKNOWN_KEYWORD, GIVEN_TWICE, MISSING, WRONG_TYPE

cdef struct Binding:
    # The arguments in schema order: owned references once `problem` is BOUND.
    PyObject* stack[MAX_ARGUMENTS]
    Problem problem
    # Where it went wrong: the argument's position, and the value or keyword that came (borrowed).
    int position
    PyObject* culprit


cdef class Signature:
    cdef readonly object schema
    cdef readonly str name
    cdef int count
    cdef int positional
    cdef tuple names
    cdef tuple keywords  # the names of the keyword-only arguments, or None
    cdef tuple defaults
    cdef tuple converters
    # Sets of arguments, one bit each.
    cdef uint64_t tensors  # Tensor and Tensor?
    cdef uint64_t tensor_lists
    cdef uint64_t written
    cdef uint64_t host_indices
    cdef int device_argument  # or -1
    # For each result: its converter, and the argument that it aliases or -1.
    cdef tuple result_converters
    cdef tuple sources
    cdef bint returns_tensor  # and nothing else
    cdef bint returns_fresh_tensor  # one that aliases no argument
    cdef object result_type  # a named tuple's class, or None


cdef bint bind(
    Signature signature, PyObject** args, Py_ssize_t count, PyObject* keywords, int positional,
    Binding* binding,
) except -1
cdef str explain(Signature signature, Binding* binding, Py_ssize_t count)
cdef tuple as_tuple(PyObject** items, Py_ssize_t count)
cdef list tensors_among(PyObject** args, uint64_t mask)
cpdef list flatten(object value, list into)
cdef object pack_results(Signature signature, list results)


cdef inline void unbind(Binding* binding, int count) noexcept:
    cdef int i
    for i in range(count):
        Py_XDECREF(binding.stack[i])


cdef inline bint has(uint64_t mask, int position) noexcept:
    return mask >> position & 1
