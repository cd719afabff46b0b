cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.cpu.loops cimport Loop
from tdispatch._core.dispatch cimport Kernel
from tdispatch._core.tensor cimport Shape


@cython.final
cdef class Elementwise(Kernel):
    cdef readonly object ufunc
    cdef str name
    cdef bytes ufunc_name
    cdef int inputs
    cdef int outputs
    cdef dict loops  # by the inputs' codes, packed into one number
    cdef uint64_t last_signature
    cdef Loop last_loop

    cdef Loop loop_for(self, PyObject** args)
    cdef Loop resolve(self, list codes)
    cdef int shape_of(self, PyObject** args, Shape* shape) except -1
    cdef tuple operands(self, tuple args)
