from cpython.object cimport PyObject

from tdispatch._core.autograd.graph cimport Node

cdef void hide(Node node) noexcept
cdef void forget(PyObject* node) noexcept
cdef bint is_plain(object value) noexcept
cpdef void expect_cycles() noexcept
