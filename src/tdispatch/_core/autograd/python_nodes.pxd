from tdispatch._core.autograd.graph cimport Node


cdef class CallbackNode(Node):
    cdef object layout
    cdef public bint _materialize

    cpdef _connect(self, str label, tuple edges)
    cpdef _attach(self, list outputs, written)
