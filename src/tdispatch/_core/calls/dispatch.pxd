cimport cython
from cpython.object cimport PyObject

from tdispatch._core.base.capi cimport vectorcallfunc
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.bind cimport Signature

cdef class Kernel
cdef class Operator

# The one signature of every table entry. `args` are borrowed, and in schema order.
ctypedef object (*KernelFunction)(Kernel kernel, Operator op, Keys keys, PyObject** args)

cdef struct Entry:
    Keys key  # the entry runs if the call has this key,
    Keys kept  # and gets the call's keys under this mask: its own and those beneath it
    KernelFunction function
    PyObject* kernel
    bint built_in

cpdef enum Treatment:
    # What `jit` and `checkpoint` may assume of a backend's kernel.
    LOWERED  # ours, and it notes all its loops
    THROUGH  # a composite of ours, which touches no memory itself
    WHOLE  # ours: it computes its results, and does nothing else
    USERS  # nothing, so it is never run twice


cdef class Kernel:
    cdef KernelFunction function
    cdef bint resize_safe  # it needs no `resize_guard`
    cdef readonly bint is_noted  # on the CPU, it tells an observer of all that it reads and writes


@cython.final
cdef class Row:
    cdef Entry* entries  # from high to low; the last is the backend's, whose key every call has
    cdef tuple kernels
    cdef Treatment treatment


cdef class Operator(Signature):
    cdef vectorcallfunc entry_point
    cdef public bint _gives_tuple  # for its one result, a list: the Array API standard wants that
    cdef public object _written_parts  # from its arguments, views that hold all that it writes
    cdef list rows  # by the keys' device, BATCHED and TAPED; None where not computed


cdef class Packet:
    cdef vectorcallfunc entry_point
    cdef tuple overloads
    cdef str name


cdef Keys extract_keys(Operator op, PyObject** args) except 0
cdef object run(Operator op, Keys keys, PyObject** args)
cdef object call_bound(Operator op, PyObject** args)
# A layer of ours goes on in the row that it was found in, so that no call sees half of each of
# two tables. It must take `entered_row()` first of all, before another call or thread can run.
cdef Row entered_row()
cdef object run_in(Row row, Operator op, Keys keys, PyObject** args)
cdef object call_packet(
    Packet packet, PyObject** args, Py_ssize_t count, PyObject* keywords, bint by_position
)
