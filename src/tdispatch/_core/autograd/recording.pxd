from cpython.object cimport PyObject

from tdispatch._core.autograd.graph cimport Node
from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel, Operator


cdef class Recorder(Kernel):
    cdef Node start(self, Operator op, Keys keys, PyObject** args, tuple edges)
    cdef int finish(self, Node node, Operator op, PyObject** args, object outputs) except -1


cdef object attach(Node node, list outputs, list written, list views)
cdef object regroup(object layout, object flat)
cdef object layout_of(object outputs)
cdef object gradients_of(Node node, object grad, bint fill)
