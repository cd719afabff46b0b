# The operators' schemas, as a type checker reads them. A test holds the two together.

from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex

from numpy.typing import DTypeLike

from tdispatch._core.keys import Device
from tdispatch._core.tensor import Tensor
from tdispatch.library.signatures import Ints, Number, Operand, operator
from tdispatch.operators._einsum import einsum as einsum
from tdispatch.operators.creation import meshgrid as meshgrid
from tdispatch.operators.views import broadcast_arrays as broadcast_arrays
from tdispatch.operators.views import broadcast_shapes as broadcast_shapes

class _UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor

class _UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor

class _UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor

@operator
def _unary(x: Operand, *, out: Tensor | None = None) -> Tensor: ...
@operator
def _binary(x1: Operand, x2: Operand, *, out: Tensor | None = None) -> Tensor: ...

abs = _unary
acos = _unary
acosh = _unary
asin = _unary
asinh = _unary
atan = _unary
atanh = _unary
bitwise_invert = _unary
ceil = _unary
conj = _unary
cos = _unary
cosh = _unary
exp = _unary
expm1 = _unary
floor = _unary
isfinite = _unary
isinf = _unary
isnan = _unary
log = _unary
log10 = _unary
log1p = _unary
log2 = _unary
logical_not = _unary
negative = _unary
positive = _unary
reciprocal = _unary
sign = _unary
signbit = _unary
sin = _unary
sinh = _unary
sqrt = _unary
square = _unary
tan = _unary
tanh = _unary
trunc = _unary

add = _binary
atan2 = _binary
bitwise_and = _binary
bitwise_left_shift = _binary
bitwise_or = _binary
bitwise_right_shift = _binary
bitwise_xor = _binary
copysign = _binary
divide = _binary
equal = _binary
floor_divide = _binary
greater = _binary
greater_equal = _binary
hypot = _binary
less = _binary
less_equal = _binary
logaddexp = _binary
logical_and = _binary
logical_or = _binary
logical_xor = _binary
maximum = _binary
minimum = _binary
multiply = _binary
nextafter = _binary
not_equal = _binary
pow = _binary
remainder = _binary
subtract = _binary

@operator
def all(x: Operand, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def allclose(
    a: Operand,
    b: Operand,
    rtol: SupportsFloat = 1e-05,
    atol: SupportsFloat = 1e-08,
    equal_nan: bool = False,
) -> bool: ...
@operator
def any(x: Operand, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def arange(
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def argmax(x: Operand, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def argmin(x: Operand, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def argsort(
    x: Operand, axis: SupportsIndex | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor: ...
@operator
def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    ndmin: SupportsIndex = 0,
    device: Device | str | None = None,
    requires_grad: bool = False,
) -> Tensor: ...
@operator
def asarray(
    obj: Any,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor: ...
@operator
def astype(
    x: Operand, dtype: DTypeLike, *, copy: bool = True, device: Device | str | None = None
) -> Tensor: ...
@operator
def broadcast_to(x: Operand, shape: Ints) -> Tensor: ...
@operator
def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor: ...
@operator
def concat(arrays: Any, axis: SupportsIndex | None = 0) -> Tensor: ...
@operator
def concatenate(
    arrays: Any,
    axis: SupportsIndex | None = 0,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    out: Tensor | None = None,
) -> Tensor: ...
@operator
def count_nonzero(x: Operand, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def cumulative_prod(
    x: Operand,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor: ...
@operator
def cumulative_sum(
    x: Operand,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor: ...
@operator
def diag(v: Operand, k: SupportsIndex = 0) -> Tensor: ...
@operator
def diff(
    x: Operand,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Tensor: ...
@operator
def dot(a: Operand, b: Operand) -> Tensor: ...
@operator
def empty(
    shape: Ints, dtype: DTypeLike | None = None, *, device: Device | str | None = None
) -> Tensor: ...
@operator
def empty_like(
    x: Operand, dtype: DTypeLike | None = None, *, device: Device | str | None = None
) -> Tensor: ...
@operator
def expand_dims(x: Operand, axis: Ints) -> Tensor: ...
@operator
def eye(
    n_rows: SupportsIndex,
    n_cols: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def flip(x: Operand, axis: Ints | None = None) -> Tensor: ...
@operator
def from_dlpack(
    x: Any, *, device: Device | str | None = None, copy: bool | None = None
) -> Tensor: ...
@operator
def full(
    shape: Ints,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def full_like(
    x: Operand,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def imag(x: Operand) -> Tensor: ...
@operator
def isclose(
    a: Operand,
    b: Operand,
    rtol: SupportsFloat = 1e-05,
    atol: SupportsFloat = 1e-08,
    equal_nan: bool = False,
) -> Tensor: ...
@operator
def isin(x1: Operand, x2: Operand, *, invert: bool = False) -> Tensor: ...
@operator
def linspace(
    start: Operand,
    stop: Operand,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Tensor: ...
@operator
def matmul(x1: Operand, x2: Operand) -> Tensor: ...
@operator
def matrix_transpose(x: Operand) -> Tensor: ...
@operator
def max(x: Operand, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def mean(
    x: Operand, axis: Ints | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor: ...
@operator
def min(x: Operand, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor: ...
@operator
def moveaxis(x: Operand, source: Ints, destination: Ints) -> Tensor: ...
@operator
def nonzero(x: Operand) -> tuple[Tensor, ...]: ...
@operator
def ones(
    shape: Ints, dtype: DTypeLike | None = None, *, device: Device | str | None = None
) -> Tensor: ...
@operator
def ones_like(
    x: Operand, dtype: DTypeLike | None = None, *, device: Device | str | None = None
) -> Tensor: ...
@operator
def pad(
    array: Operand, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Tensor: ...
@operator
def permute_dims(x: Operand, axes: Ints | None = None) -> Tensor: ...
@operator
def prod(
    x: Operand, axis: Ints | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor: ...
@operator
def real(x: Operand) -> Tensor: ...
@operator
def repeat(x: Operand, repeats: Any, axis: SupportsIndex | None = None) -> Tensor: ...
@operator
def reshape(x: Operand, shape: Ints, *, copy: bool | None = None) -> Tensor: ...
@operator
def roll(x: Operand, shift: Ints, axis: Ints | None = None) -> Tensor: ...
@operator
def round(x: Operand, decimals: SupportsIndex = 0) -> Tensor: ...
@operator
def searchsorted(
    x1: Operand, x2: Operand, side: str = "left", sorter: Operand | None = None
) -> Tensor: ...
@operator
def sort(
    x: Operand, axis: SupportsIndex | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor: ...
@operator
def squeeze(x: Operand, axis: Ints | None = None) -> Tensor: ...
@operator
def stack(arrays: Any, axis: SupportsIndex = 0) -> Tensor: ...
@operator
def std(
    x: Operand,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    correction: SupportsFloat = 0.0,
    ddof: SupportsFloat = 0.0,
    keepdims: bool = False,
) -> Tensor: ...
@operator
def sum(
    x: Operand, axis: Ints | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Tensor: ...
@operator
def take(x: Operand, indices: Operand, axis: SupportsIndex | None = None) -> Tensor: ...
@operator
def take_along_axis(x: Operand, indices: Operand, axis: SupportsIndex | None = -1) -> Tensor: ...
@operator
def tensordot(x1: Operand, x2: Operand, axes: SupportsIndex | Sequence[Ints] = 2) -> Tensor: ...
@operator
def tile(x: Operand, repetitions: Ints) -> Tensor: ...
@operator
def tril(x: Operand, k: SupportsIndex = 0) -> Tensor: ...
@operator
def triu(x: Operand, k: SupportsIndex = 0) -> Tensor: ...
@operator
def unique_all(x: Operand) -> _UniqueAllResult: ...
@operator
def unique_counts(x: Operand) -> _UniqueCountsResult: ...
@operator
def unique_inverse(x: Operand) -> _UniqueInverseResult: ...
@operator
def unique_values(x: Operand) -> Tensor: ...
@operator
def unstack(x: Operand, *, axis: SupportsIndex = 0) -> tuple[Tensor, ...]: ...
@operator
def upsample_nearest1d(
    self: Operand,
    output_size: Ints | None,
    scales: SupportsFloat | Sequence[float] | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor: ...
@operator
def upsample_nearest2d(
    self: Operand,
    output_size: Ints | None,
    scales_h: SupportsFloat | Sequence[float] | None = None,
    scales_w: SupportsFloat | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor: ...
@operator
def var(
    x: Operand,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    *,
    correction: SupportsFloat = 0.0,
    ddof: SupportsFloat = 0.0,
    keepdims: bool = False,
) -> Tensor: ...
@operator
def vecdot(x1: Operand, x2: Operand, *, axis: SupportsIndex = -1) -> Tensor: ...
@operator
def where(condition: Operand, x1: Operand, x2: Operand) -> Tensor: ...
@operator
def zeros(
    shape: Ints, dtype: DTypeLike | None = None, *, device: Device | str | None = None
) -> Tensor: ...
@operator
def zeros_like(
    x: Operand, dtype: DTypeLike | None = None, *, device: Device | str | None = None
) -> Tensor: ...
