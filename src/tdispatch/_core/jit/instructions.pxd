from tdispatch._core.jit.executor cimport Instruction
from tdispatch._core.jit.steps cimport Step


cdef void encode(Instruction* instruction, Step step) noexcept
