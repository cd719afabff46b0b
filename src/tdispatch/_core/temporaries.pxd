from cpython.object cimport PyObject

from tdispatch._core.dispatch cimport Packet

cdef enum:
    REUSABLE = 1 << 15  # elements; below this the checks cost more than new memory

cdef object call_offering(Packet packet, PyObject** args, int count, void* slot)
cdef bint is_offered(PyObject** args, int position) noexcept
