from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport uint64_t

from tdispatch._core.base.capi cimport (
    is_bool,
    is_float,
    is_int,
    is_tuple,
    items_of,
    likely,
    lowest_bit,
    size_of,
    unlikely,
)
from tdispatch._core.tensors.tensor cimport is_tensor

cdef enum:
    MAX_ARGUMENTS = 64

cdef enum Problem:
    BOUND, TOO_MANY, UNKNOWN_KEYWORD, GIVEN_TWICE, MISSING, WRONG_TYPE

cdef enum:
    # What an argument takes as it is, without its converter. An argument has several of these.
    TAKES_TENSOR = 1
    TAKES_INT = 2
    TAKES_FLOAT = 4
    TAKES_BOOL = 8
    TAKES_INTS = 16
    TAKES_NONE = 32
    TAKES_ANY = 64

cdef struct Binding:
    # The arguments in schema order. They are borrowed from the caller, but for the converted ones.
    PyObject* stack[MAX_ARGUMENTS]
    uint64_t converted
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
    cdef unsigned char takes[MAX_ARGUMENTS]
    cdef int required  # no argument from here on lacks a default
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
    cdef int viewed  # the argument that this one Tensor aliases, or -1
    cdef object result_type  # a named tuple's class, or None


cdef bint place_keywords(
    Signature signature, PyObject** args, Py_ssize_t count, PyObject* keywords, Binding* binding
) except -1
cdef bint convert_from(Signature signature, int first, Binding* binding) except -1
cdef str explain(Signature signature, Binding* binding, Py_ssize_t count)
cdef tuple as_tuple(PyObject** items, Py_ssize_t count)
cdef list tensors_among(PyObject** args, uint64_t mask)
cpdef list flatten(object value, list into)
cdef object pack_results(Signature signature, list results)


cdef inline bint refuse(Binding* binding, Problem problem, int position, PyObject* value) noexcept:
    binding.problem, binding.position, binding.culprit = problem, position, value
    return False


cdef inline bint is_taken(unsigned char takes, PyObject* value) noexcept:
    cdef Py_ssize_t i
    if likely(is_tensor(value)):
        return takes & (TAKES_TENSOR | TAKES_ANY)
    if takes & TAKES_ANY:
        return True
    if is_float(value):
        return takes & TAKES_FLOAT
    if is_int(value):
        return takes & TAKES_INT
    if takes & TAKES_INTS and is_tuple(value):
        for i in range(size_of(value)):
            if not is_int(items_of(value)[i]):
                return False
        return True
    return takes & TAKES_BOOL if is_bool(value) else value == <PyObject*>None and takes & TAKES_NONE


cdef inline bint bind(
    Signature signature, PyObject** args, Py_ssize_t count, PyObject* keywords, int positional,
    Binding* binding,
) except -1:
    """Fill the stack, or return False and say why. `positional` arguments may come unnamed."""
    cdef int position, unsure = signature.count
    if unlikely(count > positional):
        return refuse(binding, TOO_MANY, positional, NULL)
    binding.converted = 0
    for position in range(count - 1, -1, -1):
        binding.stack[position] = args[position]
        if unlikely(not is_taken(signature.takes[position], args[position])):
            unsure = position
    for position in range(count, signature.count):
        binding.stack[position] = items_of(<PyObject*>signature.defaults)[position]
    if unlikely(keywords != NULL) or unlikely(count < signature.required):
        if keywords != NULL and not place_keywords(signature, args, count, keywords, binding):
            return False
        unsure = min(unsure, count)
    return likely(unsure == signature.count) or convert_from(signature, unsure, binding)


cdef inline void unbind(Binding* binding) noexcept:
    while binding.converted:
        Py_XDECREF(binding.stack[lowest_bit(binding.converted)])
        binding.converted &= binding.converted - 1


cdef inline bint has(uint64_t mask, int position) noexcept:
    return mask >> position & 1
