cimport cython

from tdispatch._core.jit.frames cimport Frame
from tdispatch._core.jit.steps cimport Buffer
from tdispatch._core.tensors.tensor cimport Tensor


cdef class Template:
    cdef Py_ssize_t position  # in `Frame.made` if its value occurs again, and else -1

    cdef object build(self, Frame frame)
    cdef bint bind(self, Frame frame, object value) except -1
    cdef object key(self, object number_of)


@cython.final
cdef class Constant(Template):
    cdef readonly object value


@cython.final
cdef class Held(Template):
    cdef readonly Py_ssize_t slot


@cython.final
cdef class Given(Template):
    cdef Py_ssize_t number


@cython.final
cdef class Again(Template):
    cdef Template first


@cython.final
cdef class Placed(Template):
    cdef Tensor model  # its layout, with no memory
    cdef readonly Buffer buffer  # None if it is empty or off the CPU
    cdef readonly Py_ssize_t offset
    cdef readonly Py_ssize_t holder  # the slot of a tensor on its storage; -1 for its buffer's own
    cdef bint is_new  # a call's result that brings its buffer
    cdef tuple origin  # for a result that is a view: (operator, index, source, arguments)


@cython.final
cdef class Number(Template):
    cdef readonly Buffer buffer
    cdef Py_ssize_t offset
    cdef object cls


@cython.final
cdef class Exported(Template):
    cdef readonly Template tensor
    cdef bint as_scalar


@cython.final
cdef class Container(Template):
    cdef object cls
    cdef tuple keys  # of a dict or an object
    cdef readonly tuple items


cdef Tensor model_of(Tensor tensor)
cdef Tensor laid_out_as(Tensor model)
cdef list slots_in(object template, list found)
