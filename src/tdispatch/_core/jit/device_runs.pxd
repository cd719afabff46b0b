cimport cython


@cython.final
cdef class DeviceRun:
    cdef readonly str __name__
    cdef object device, generator, kernel
    cdef list codes  # for each input, that of a number's dtype, or None for a tensor
    cdef bint has_array  # among its inputs, from which the kernel could take its shape
    cdef list models  # of the new tensors, which are the kernel's first outputs
