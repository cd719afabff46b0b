"""Checks that what a function captures is as it was. `tracing.captures` finds what to check.

Each looks in one holder, which an earlier guard has found to be still in its place.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.string cimport memcmp

from types import CellType

from tdispatch._core.jit.layouts cimport add_input, free_words, start_words
from tdispatch._core.jit.values cimport frozen, is_plain
from tdispatch._core.tensors.tensor cimport Tensor

cdef extern from "Python.h":
    PyObject* PyCell_GET(object)
    PyObject* PyFunction_GetCode(object) except NULL
    PyObject* PyDict_GetItemWithError(object, object) except? NULL

cnp.import_array()

cpdef enum Source:
    ITSELF
    CELL
    ENTRY  # of a dict
    ITEM  # of a list or a tuple
    CODE  # of a function
    CALLED  # `key(holder)`, for what is kept anywhere else

cpdef enum Check:
    SAME  # the same object, or a plain value of the same type and bits
    TENSOR  # any tensor of that layout. It becomes an input
    ITEMS  # a list or a dict of these very items; any tensor for a tensor
    BYTES  # an ndarray's
    INPUT  # `key` is (an input's position, its id if that is in the set `holder`, or else None)

ABSENT = object()
cdef object absent = ABSENT


@cython.final
cdef class Guard:
    """It expects what is there when it is made. `place` says where, for people."""

    def __cinit__(self, place, Source source, holder, key, Check check):
        self.place, self.source, self.holder, self.key = place, source, holder, key
        if source == CELL and type(holder) is not CellType:
            raise TypeError("expected a cell")
        self.check = check
        value = self.fetch()
        if check == SAME:
            self.expected, self.frozen = value, frozen(value) if is_plain(value) else None
        elif check == ITEMS:
            self.expected = [Tensor if type(item) is Tensor else item for item in items_in(value)]
        elif check == BYTES:
            self.expected, self.frozen = value.tobytes(), (value.dtype, value.shape, value.strides)

    def __call__(self):
        """Whether it still holds."""
        cdef Words words
        start_words(&words)
        try:
            return self.holds(&words, [])
        finally:
            free_words(&words)

    @property
    def value(self):
        return self.fetch()

    @property
    def is_input(self):
        return self.check == TENSOR

    @property
    def nbytes(self):
        return len(self.expected) if self.check == BYTES else 0

    cdef object fetch(self):
        cdef PyObject* found
        if self.source == ENTRY:
            found = PyDict_GetItemWithError(self.holder, self.key)
        elif self.source == CELL:
            found = PyCell_GET(self.holder)
        elif self.source == CODE:
            found = PyFunction_GetCode(self.holder)
        elif self.source == ITEM:
            return self.holder[self.key] if self.key < len(self.holder) else absent
        else:
            return self.holder if self.source == ITSELF else self.key(self.holder)
        return absent if found == NULL else <object>found

    cdef bint holds(self, Words* words, list inputs) except -1:
        value = self.fetch()
        if self.check == SAME:
            return value is self.expected or is_equal(value, self.expected, self.frozen)
        if self.check == INPUT:
            position, known = self.key
            number = id(inputs[position]) if position < len(inputs) else known
            return known == (number if number in value else None)
        if self.check == ITEMS:
            return has_items(items_in(value), <list>self.expected)
        if self.check == BYTES:
            return has_bytes(<cnp.ndarray?>value, <bytes>self.expected, <tuple>self.frozen)
        if type(value) is not Tensor:
            return False
        add_input(words, inputs, <Tensor>value)
        return True


cdef inline bint is_equal(object value, object expected, object key) except -1:
    return key is not None and type(value) is type(expected) and frozen(value) == key


cdef list items_in(object holder):
    if type(holder) is list:
        return <list>holder
    return [*holder.keys(), *holder.values()] if isinstance(holder, dict) else list(holder)


cdef bint has_items(list items, list expected) except -1:
    cdef Py_ssize_t i
    if len(items) != len(expected):
        return False
    for i in range(len(items)):
        item, old = items[i], expected[i]
        if item is not old and not (type(item) is Tensor and old is Tensor):
            if not is_equal(item, old, frozen(old) if is_plain(old) else None):
                return False
    return True


cdef bint has_bytes(cnp.ndarray array, bytes expected, tuple layout) except -1:
    if (array.dtype, (<object>array).shape, (<object>array).strides) != layout:
        return False
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        return array.tobytes() == expected
    return memcmp(cnp.PyArray_BYTES(array), <char*>expected, len(expected)) == 0
