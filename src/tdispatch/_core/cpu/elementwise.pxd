cimport cython

from tdispatch._core.loops.ufuncs cimport UfuncKernel


@cython.final
cdef class Elementwise(UfuncKernel):
    pass
