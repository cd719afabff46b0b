from tdispatch._core.tensors.batched cimport Level
from tdispatch._core.tensors.tensor cimport Tensor

cdef int give_own_examples(Tensor target, Level level, str what) except -1
