cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tdispatch._core.adapter.portable_kernel cimport LibraryKernel
from tdispatch._core.calls.dispatch cimport Kernel
from tdispatch._core.cpu.elementwise cimport Elementwise
from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Generated(LibraryKernel):
    cdef Kernel rule
    cdef Elementwise ufunc  # the same, if it is a ufunc's; or else None
    cdef int inputs
    cdef uint64_t promoted
    cdef dict kernels

    cdef tuple codes_for(self, PyObject** args, int result)
    cdef list values_of(self, PyObject** args, tuple codes)
    cdef object kernel_for(self, PyObject** args, list values, tuple codes, int target)


cdef list new_arrays(object generator, list results)
cdef int fill(object generator, object kernel, list values, list results) except -1
