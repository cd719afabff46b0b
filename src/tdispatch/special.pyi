# The operators' schemas, as a type checker reads them. A test holds the two together.

from tdispatch._core.tensor import Tensor
from tdispatch.library.signatures import Ints, Operand, operator
from tdispatch.operators.special import logsumexp as logsumexp

@operator
def expit(x: Operand) -> Tensor: ...
@operator
def log_softmax(x: Operand, axis: Ints | None = None) -> Tensor: ...
@operator
def softmax(x: Operand, axis: Ints | None = None) -> Tensor: ...
