from tdispatch._core.base.keys cimport Keys
from tdispatch._core.calls.dispatch cimport Kernel
from tdispatch._core.calls.result_specs cimport TensorSpec
from tdispatch._core.tensors.tensor cimport Tensor


cdef class CompiledFill(Kernel):
    cdef Tensor new_out(self, TensorSpec spec, Keys keys, tuple inputs)


cdef int deliver(Tensor target, Tensor result) except -1
