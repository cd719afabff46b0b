from tdispatch._core.jit.programs cimport Program
from tdispatch._core.jit.signatures cimport Description

cdef object FAILED

cdef object replay(Program program, list inputs, Description* call, list outcomes)
