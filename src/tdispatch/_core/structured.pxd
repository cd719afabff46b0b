from tdispatch._core.dispatch cimport Kernel
from tdispatch._core.keys cimport Keys
from tdispatch._core.outputs cimport TensorSpec
from tdispatch._core.tensor cimport Tensor


cdef class CompiledFill(Kernel):
    cdef Tensor new_out(self, TensorSpec spec, Keys keys, tuple inputs)


cdef int deliver(Tensor target, Tensor result) except -1
