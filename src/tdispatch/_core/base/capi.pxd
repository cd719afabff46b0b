# Declarations from Python.h and capi.h.

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

cdef extern from "capi.h":
    ctypedef PyObject* (*vectorcallfunc)(PyObject*, PyObject**, size_t, PyObject*)
    ctypedef void (*destructor)(PyObject*) noexcept

    # Python.h declares the argument array const; Cython has no way to.
    object vectorcall "PyObject_Vectorcall"(object, PyObject**, size_t, PyObject*)
    Py_ssize_t PyVectorcall_NARGS(size_t)
    Py_ssize_t refcount "Py_REFCNT"(PyObject*)
    int enter_recursion "td_enter_recursion"() except -1
    void leave_recursion "Py_LeaveRecursiveCall"()
    bint PyObject_GC_IsTracked(object)
    void PyObject_GC_Track(void*)
    void PyObject_GC_UnTrack(void*)
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object)
    # For the hot path, which counts no references that it can borrow.
    PyObject** items_of "td_tuple_items"(PyObject* tuple)
    Py_ssize_t size_of "Py_SIZE"(PyObject* tuple_or_list)
    PyObject* list_item "PyList_GET_ITEM"(PyObject*, Py_ssize_t)
    bint is_tuple "PyTuple_CheckExact"(PyObject*)
    bint is_int "PyLong_CheckExact"(PyObject*)
    bint is_float "PyFloat_CheckExact"(PyObject*)
    bint is_bool "PyBool_Check"(PyObject*)
    bint is_slice "PySlice_Check"(PyObject*)
    bint small_int "td_small_int"(PyObject*, Py_ssize_t*)
    bint CYTHON_USE_FREELISTS
    bint KNOWS_TEMPORARIES "TD_KNOWS_TEMPORARIES"
    # Cython's own macros. They make the common call one straight run of instructions.
    bint likely(bint) nogil
    bint unlikely(bint) nogil

    int lowest_bit "td_lowest_bit"(uint64_t) nogil
    void enable_vectorcall "td_enable_vectorcall"(object, Py_ssize_t)
    void mark_method_descriptor "td_mark_method_descriptor"(object)
    int set_type_attribute "td_set_type_attribute"(object, object, object) except -1
    void rename_type "td_rename_type"(object, const char*)
    destructor swap_dealloc "td_swap_dealloc"(object, destructor)
    bint has_weakrefs "td_has_weakrefs"(PyObject*)
    void clear_weakrefs "td_clear_weakrefs"(PyObject*)
    object steal "(PyObject*)"(PyObject*)  # takes over a reference
    int raise_pending "td_raise_pending"() except -1
    object revive "td_revive"(PyObject*)
    void fp_clear "td_fp_clear"() nogil
    int fp_errors "td_fp_errors"() nogil
    void fp_raise_invalid "td_fp_raise_invalid"() nogil
