cimport cython

from tdispatch._core.cpu.ufuncs cimport UfuncKernel


@cython.final
cdef class Elementwise(UfuncKernel):
    pass
