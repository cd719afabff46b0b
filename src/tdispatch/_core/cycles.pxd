from tdispatch._core.graph cimport Node


cdef class HideableNode(Node):
    cdef tuple saved
    cdef object result
    # Its place among the hidden nodes. The links are borrowed: a node unlinks itself as it dies.
    cdef bint hidden
    cdef void* previous
    cdef void* next


cdef void hide(HideableNode node) noexcept
cdef bint is_plain(object value) noexcept
cpdef void expect_cycles() noexcept
