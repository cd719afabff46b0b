from tdispatch._core.jit.programs cimport Program

cdef object FAILED

cdef object replay(Program program, list inputs, void* numbers, list outcomes)
