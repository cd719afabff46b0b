# The operators' schemas, as a type checker reads them. `make interface` writes this file.

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.static_types import Ints, Operand, operator
from tdispatch.operators.special import logsumexp as logsumexp

@operator
def expit(x: Operand) -> Tensor: ...
@operator
def log_softmax(x: Operand, axis: Ints | None = None) -> Tensor: ...
@operator
def softmax(x: Operand, axis: Ints | None = None) -> Tensor: ...
