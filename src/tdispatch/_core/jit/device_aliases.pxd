from tdispatch._core.jit.steps cimport Call


cdef object generated_kernel_of(Call call)
