cimport cython

from tdispatch._core.autograd.graph cimport Node
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport Tensor

cdef enum:
    NOT_A_RESULT = -1


cdef class Saved


cdef class Recomputer:
    cdef int note(self, Saved saved, Tensor tensor) except -1
    cdef Tensor value(self, Py_ssize_t place)


@cython.final
cdef class Saved:
    cdef Tensor tensor  # None once it is left to `recomputer`, which knows it by `place`
    cdef Recomputer recomputer
    cdef Py_ssize_t place
    cdef object edge  # the tensor's node when it was saved; for a result, None or a weak reference
    cdef Py_ssize_t result  # which result of the saving node it is, or NOT_A_RESULT
    # Its place in its storage's list. The links are borrowed: a Saved unlinks itself as it dies.
    cdef Storage storage
    cdef void* previous
    cdef void* next
    cdef bint settled  # it has outlived a write to its storage; such ones come last in the list
    cdef object snapshot  # which later calls can share for as long as it lives

    cdef int hold(self, Tensor tensor) except -1
    cdef void leave_to(self, Recomputer recomputer, Py_ssize_t place) noexcept
    cdef int mark_result(self, Py_ssize_t index) except -1
    cdef Tensor restore(self, Node owner, bint with_history)


cdef object recomputers
cdef Py_ssize_t recomputing

cdef Saved save(Tensor tensor, object edge)
cdef Saved save_as_is(Tensor tensor, object edge, bint copies)
