from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.capi cimport unlikely

cdef extern from "work.h":
    enum: MOST_NOTED "TD_MOST_OPERANDS"
    enum:
        COPY "TD_COPY_WORK"
        UFUNC "TD_UFUNC"
        GUFUNC "TD_GUFUNC"
        GUARD "TD_GUARD"
        QUIET "TD_QUIET"
        OTHER "TD_OTHER"
    enum:
        WHOLE "TD_WHOLE"
        ITEMS "TD_ITEMS"
        ELEMENTS "TD_ELEMENTS"
        IN_ORDER "TD_IN_ORDER"
        PAIRWISE "TD_PAIRWISE"
        PAIRWISE_COMPLEX "TD_PAIRWISE_COMPLEX"
        EXTREME "TD_EXTREME"
        WRAPPING "TD_WRAPPING"
        IDEMPOTENT "TD_IDEMPOTENT"
    const size_t WORK_HEAD "TD_WORK_HEAD"

    ctypedef void (*AnyLoop "td_loop")(char**, Py_ssize_t*, Py_ssize_t*, void*) noexcept nogil

    ctypedef struct Axis "td_Axis":
        Py_ssize_t count
        Py_ssize_t strides[4]

    ctypedef int (*RowsLoop "td_rows_loop")(char**, const Py_ssize_t*, const Axis*, void*) noexcept

    ctypedef struct Work "td_Work":
        AnyLoop function
        RowsLoop on_rows
        void* data
        const char* name
        unsigned char kind
        unsigned char code  # the dtype of a UFUNC's first operand
        unsigned char operands
        unsigned char reads  # a bit for each operand. One that is written only in part has both
        unsigned char writes
        unsigned char fails  # it raises the flag "invalid" to say that it has no result
        unsigned char splits
        unsigned char outer
        Py_ssize_t weight
        Py_ssize_t sizes[5]
        Py_ssize_t steps[12]
        Py_ssize_t low[4]
        Py_ssize_t high[4]
        Axis axes[64]

    size_t work_bytes "td_work_bytes"(const Work*) nogil


cdef class StandIn:
    cdef public object _value  # an object of its own, by which the observer knows it again


cdef class Observer:
    cdef bint listens
    cdef object run(self, object kernel, object op, uint64_t keys, PyObject** args, bint built_in)
    cdef int pass_layer(self, object op, uint64_t keys, uint64_t layer, bint built_in) except -1
    cdef object call(self, object function, tuple args, bint is_users)
    cdef int note(self, Work* work, char** pointers) except -1
    cdef int touch(self, object tensor) except -1
    cdef int allocated(self, object tensor, bint zeroed) except -1
    cdef int packed(self, object value, int code, void* item) except -1
    cdef int wrapped(self, object tensor) except -1
    cdef int read(self, object tensor, bint exposes) except -1
    cdef int cannot_note(self) except -1
    cdef int warned(self, int errors) except -1
    cdef int step_aside(self) except -1
    cdef int step_back(self, int state) except -1
    cdef int began_backward(self, uint64_t oldest_root) except -1
    cdef object stamp(self, object tensor)
    cdef object stand_in_for(self, object value)


cdef int observers  # in all threads

cdef Observer of_thread()
cdef bint listener_is_here() noexcept
cdef void install(Observer observer) noexcept
cdef void uninstall() noexcept


cdef inline bint is_observed() noexcept:
    """Whether `of_thread()` wants to be told what happens now. All that a plain call pays."""
    return unlikely(observers) and listener_is_here()
