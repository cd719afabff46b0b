cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.base.context cimport State
from tdispatch._core.base.observers cimport Observer
from tdispatch._core.calls.dispatch cimport Kernel, Operator
from tdispatch._core.jit.errstates cimport Errstate
from tdispatch._core.jit.memory cimport Memory
from tdispatch._core.jit.sketches cimport Known
from tdispatch._core.jit.steps cimport Call, Trace


@cython.final
cdef class Tracer(Observer):
    cdef readonly Trace trace
    cdef readonly Memory memory
    cdef Known known
    cdef object guide
    cdef set met
    cdef list outcomes  # of the users' kernels that a failed replay has run, the last first
    cdef State state
    cdef Errstate errstate
    cdef uint64_t first_node
    cdef Py_ssize_t most_steps
    cdef Py_ssize_t mark  # while a kernel is being lowered, where its steps begin; else -1
    cdef Py_ssize_t unpacked  # of its floats that stand-ins gave, and that no note has yet read
    cdef Py_ssize_t depth  # of whole kernels
    cdef readonly bint stopped
    cdef bint is_opaque  # the kernel being lowered did what no note describes
    cdef bint has_outer_graph

    cdef void listen(self) noexcept
    cdef int meet(self, object op, uint64_t keys) except -1
    cdef object lower(self, Kernel kernel, Operator op, uint64_t keys, PyObject** args)
    cdef int settle(self) except -1
    cdef object run_whole(self, Call call, tuple arguments)
    cdef int add_call(self, object function, tuple arguments, object fresh) except -1
    cdef int begin(self, Call call, tuple arguments, bint is_before) except -1
    cdef int end(self, Call call, tuple arguments, object result, Py_ssize_t older) except -1
    cdef int give_up(self, tuple reason) except -1
