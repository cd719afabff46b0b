cimport cython

from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    PRUNE_AFTER = 32  # views of views; no fixed expression nests so deep


@cython.final
cdef class Step:
    cdef readonly object op
    cdef readonly tuple arguments  # with `op` standing in for the base, which is not kept
    cdef Py_ssize_t index
    cdef readonly tuple shape  # the view's

    cdef Tensor take(self, object base)


cdef Step step_of(Tensor view)
cpdef list path_of(Tensor view)
cpdef Tensor follow(Tensor base, list path)
cdef int prune(Tensor view) except -1
cdef int shorten(Tensor view, Tensor ancestor) except -1


cdef inline Tensor root_of(Tensor tensor):
    while tensor.view is not None:
        tensor = <Tensor>tensor.view[0]
    return tensor
