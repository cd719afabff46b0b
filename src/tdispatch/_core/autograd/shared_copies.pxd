cimport cython

from tdispatch._core.tensors.tensor cimport Tensor


@cython.final
cdef class Original:
    cdef char* start
    cdef Py_ssize_t nbytes
    cdef Py_ssize_t copied  # the bytes in live copies of its slices, since all of it was copied
    cdef object __weakref__


@cython.final
@cython.no_gc
cdef class Snapshot:
    cdef Tensor copy
    cdef Original original
    cdef Py_ssize_t counted  # in its `copied`
    cdef object __weakref__


cdef tuple snapshot(Tensor tensor)
cdef object with_arrays_copied(object value)
cdef list copies_of(list tensors)
