from tdispatch._core.graph cimport Node
from tdispatch._core.tensor cimport Tensor

cdef Node write_back(Tensor view, object before, Node after, object base_before)
