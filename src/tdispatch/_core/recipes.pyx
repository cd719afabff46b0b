"""Reuses the tuple in which a view keeps its base and its call, as `zip` reuses its own.

Most views are gone before the next is made, and a new tuple is a sixth of a view's cost.
"""

from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New

from tdispatch._core.capi cimport (
    CYTHON_USE_FREELISTS,
    PyObject_GC_Track,
    PyObject_GC_UnTrack,
    items_of,
    refcount,
    size_of,
    steal,
)

cdef enum:
    SIZES = 8

cdef PyObject* blanks[SIZES]  # by size; each holds only None
cdef bint emptying = False  # one at a time: the rest of a chain is left to the tuples' own guard


cdef tuple blank_recipe(Py_ssize_t size):
    """A tuple that nobody else has, whose items are None or NULL."""
    if size >= SIZES or blanks[size] == NULL:
        return PyTuple_New(size)
    cdef PyObject* blank = blanks[size]
    blanks[size] = NULL
    PyObject_GC_Track(blank)
    return <tuple>steal(blank)


cdef void recycle(PyObject* recipe) noexcept:
    """Called as a view is freed, before it lets go of its recipe."""
    global emptying
    cdef PyObject** items = items_of(recipe)
    cdef PyObject* item
    cdef Py_ssize_t i, size = size_of(recipe)
    if not CYTHON_USE_FREELISTS or size >= SIZES or blanks[size] != NULL or refcount(recipe) > 1:
        return
    if emptying:
        return
    emptying = True
    PyObject_GC_UnTrack(recipe)  # or the collector would show it to anyone, and age or freeze it
    for i in range(size):
        item, items[i] = items[i], <PyObject*>None
        Py_INCREF(None)
        Py_XDECREF(item)
    Py_INCREF(<object>recipe)
    blanks[size], emptying = recipe, False
