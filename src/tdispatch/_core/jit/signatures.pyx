# cython: boundscheck=False, wraparound=False
"""All that tells one call of a jitted function from another, but for the values of its inputs.

`tracing.arguments` walks the arguments of a real run in the same order.
"""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from collections import OrderedDict

import numpy as np

from tdispatch._core.base import upcalls

from tdispatch._core.base.capi cimport enter_recursion, leave_recursion, size_of, small_int
from tdispatch._core.base.context cimport State, current
from tdispatch._core.base.dtypes cimport UNSUPPORTED, code_of_number
from tdispatch._core.jit.errstates cimport current_errstate
from tdispatch._core.jit.layouts cimport add_input, add_word
from tdispatch._core.jit.values cimport frozen, is_plain
from tdispatch._core.tensors.tensor cimport Tensor, is_tensor
from tdispatch._core.tensors.wrapping cimport can_share, from_any_array, from_ndarray

cnp.import_array()

cdef enum:
    # Negative, as no tensor's first word is.
    FLOAT = -1
    FLOAT64 = -2
    INT = -3
    ARRAY = -4
    TUPLE = -5
    LIST = -6
    OTHER = -7
    AGAIN = -8

cdef object float64 = np.float64


cdef list describe(
    Description* description, PyObject** args, Py_ssize_t count, PyObject* keywords, list inputs
):
    """Fills in the words and the numbers, and lists the inputs. Returns what words can't say."""
    cdef State state = current()
    cdef list others = None
    errstate = current_errstate()
    cdef Py_ssize_t i, named = 0 if keywords == NULL else size_of(keywords)
    add_word(&description.words, state.included << 1 | state.grad_enabled)
    add_word(&description.words, state.excluded)
    add_word(&description.words, <int64_t><void*>errstate)
    if named:
        others = [<object>keywords]
    for i in range(count + named):
        if is_tensor(args[i]):
            add_input(&description.words, inputs, <Tensor>args[i])
        else:
            others = add_value(description, <object>args[i], inputs, others)
    return others


cdef list add_value(Description* description, object value, list inputs, list others):
    cdef Words* words = &description.words
    cdef Py_ssize_t whole
    cdef int64_t bits
    cdef double real
    cls = type(value)
    if cls is float or cls is float64:
        real = PyFloat_AS_DOUBLE(value)
        memcpy(&bits, &real, sizeof(bits))
        add_word(words, FLOAT if cls is float else FLOAT64)
        add_word(&description.numbers, bits)
        return others
    if cls is int and small_int(<PyObject*>value, &whole):
        add_word(words, INT)
        add_word(words, whole)
        return others
    if is_container(value):
        return add_container(description, value, inputs, others)
    cdef Tensor tensor = as_input(value)
    if tensor is None:
        add_word(words, OTHER)
        return appended(others, frozen(value))
    if cls is not Tensor:
        add_word(words, ARRAY)
    add_input(words, inputs, tensor)
    return others


cdef list add_container(Description* description, object value, list inputs, list others):
    cls = type(value)
    if not isinstance(value, tuple):
        if description.containers == NULL:
            seen = {}
            Py_INCREF(seen)
            description.containers = <PyObject*>seen
        seen = <dict>description.containers
        if id(value) in seen:
            add_word(&description.words, AGAIN)
            add_word(&description.words, seen[id(value)][0])
            return others
        seen[id(value)] = len(seen), value
    add_word(&description.words, LIST if cls is list else TUPLE if cls is tuple else OTHER)
    add_word(&description.words, len(value))
    if isinstance(value, dict):
        others, value = appended(others, (cls, frozen(tuple(value)))), value.values()
    elif cls is not list and cls is not tuple:
        others = appended(others, cls)
    enter_recursion()
    try:
        for item in value:
            others = add_value(description, item, inputs, others)
    finally:
        leave_recursion()
    return others


cdef inline list appended(list others, object item):
    if others is None:
        return [item]
    others.append(item)
    return others


cpdef bint is_container(object value) except -1:
    """Whether an argument is looked into. Any other object counts by its identity."""
    cls = type(value)
    if cls is dict or cls is OrderedDict:
        return is_plain(tuple(value))
    return cls is tuple or cls is list or (isinstance(value, tuple) and hasattr(cls, "_make"))


def is_object(value):
    """Whether an argument that is no input may hold tensors."""
    return not (is_plain(value) or isinstance(value, type))


cpdef Tensor as_input(object value):
    """The tensor that the function gets for an argument, or None if it gets the argument."""
    cdef Tensor tensor
    if type(value) is Tensor:
        return <Tensor>value
    if type(value) is cnp.ndarray:
        if code_of_number(cnp.PyArray_TYPE(value)) == UNSUPPORTED or not can_share(value):
            return None
        tensor = from_ndarray(<cnp.ndarray>value)
    elif isinstance(value, (cnp.ndarray, cnp.generic, type)) or not hasattr(type(value), "dtype"):
        return None
    else:
        backend = upcalls.find_backend(value)
        tensor = None if backend is None or backend.explicit else from_any_array(value)
    if tensor is not None:
        tensor.storage.borrowed = True
    return tensor
