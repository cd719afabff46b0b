# What a basic index is made of: Python ints, slices of them, None and `...`.

from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport is_int, is_slice

cdef extern from "Python.h":
    PyObject* Py_Ellipsis

    ctypedef struct PySliceObject:
        PyObject* start
        PyObject* stop
        PyObject* step


cdef inline bint is_bound(PyObject* value) noexcept:
    return is_int(value) or value == <PyObject*>None


cdef inline bint is_basic_item(PyObject* item) noexcept:
    cdef PySliceObject* bounds = <PySliceObject*>item
    if is_slice(item):
        return is_bound(bounds.start) and is_bound(bounds.stop) and is_bound(bounds.step)
    return is_bound(item) or item == Py_Ellipsis
