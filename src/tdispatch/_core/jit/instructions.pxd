from tdispatch._core.jit.executor cimport Instruction
from tdispatch._core.jit.steps cimport Step


cdef int encode(Instruction* instruction, Step step) except -1
