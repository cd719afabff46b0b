cimport cython

from tdispatch._core.autograd.graph cimport Node
from tdispatch._core.autograd.saved cimport Saved
from tdispatch._core.tensors.storage cimport Storage
from tdispatch._core.tensors.tensor cimport Tensor


cdef class CallbackNode(Node):
    cdef object layout
    cdef public bint _materialize

    cpdef _connect(self, str label, tuple edges)
    cpdef _attach(self, list outputs, written)


@cython.final
cdef class Watch:
    cdef Tensor tensor
    cdef Storage storage
    cdef unsigned int edits
    cdef Saved saved

    cdef Tensor old_value(self)


cpdef Watch watch(Tensor tensor)
cpdef expect_write(Tensor tensor)
