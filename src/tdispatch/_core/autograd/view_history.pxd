from tdispatch._core.autograd.graph cimport Node
from tdispatch._core.tensors.tensor cimport Tensor

cdef object node_of(Tensor tensor)
cpdef object edge_of(object value)
cpdef int check_write(str label, Tensor tensor, tuple arguments=*) except -1
cdef int record_write(Tensor tensor, Node node) except -1
