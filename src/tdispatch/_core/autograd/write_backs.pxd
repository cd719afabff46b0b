from tdispatch._core.autograd.graph cimport Node
from tdispatch._core.tensors.tensor cimport Tensor

cdef Node write_back(Tensor view, object before, Node after, object base_before)
