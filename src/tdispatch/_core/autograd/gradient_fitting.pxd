from tdispatch._core.autograd.graph cimport Node
from tdispatch._core.tensors.tensor cimport Tensor

cdef Tensor zeros_for(Node node)
cdef Tensor private_copy(Tensor grad)
cdef Tensor without_base(Tensor view)
cdef Tensor laid_out(Node node, Tensor grad)
cdef Tensor conform(Node source, Node node, object value)
cdef Tensor rounded(Node node, Tensor grad)
