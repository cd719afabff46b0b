"""Products, powers, diagonals and traces."""

from typing import Any

import numpy as np

from tdispatch._core.cpu import norms, products
from tdispatch._core.formulas import conjugate
from tdispatch._core.outputs import TensorSpec
from tdispatch._core.summing import long_product
from tdispatch._core.tensor import Tensor
from tdispatch.operators._declare import composite, core, primitive
from tdispatch.operators._rules import Shape, axis_index, broadcast_shape
from tdispatch.operators.linalg._matrices import check_matrices, eye_mask
from tdispatch.operators.views import diagonal_derivative


def _outer_rule(x1: Tensor, x2: Tensor) -> TensorSpec:
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(
            f"core::linalg_outer takes two vectors, got shapes {x1.shape} and {x2.shape}. "
            "For stacks, write x1[..., None] * x2[..., None, :]"
        )
    return TensorSpec(x1.shape + x2.shape, np.result_type(x1.dtype, x2.dtype))


outer = primitive(
    "linalg_outer(Tensor x1, Tensor x2) -> Tensor",
    "The matrix of x1[i] * x2[j].",
    shortcut=products.outer,
    rule=_outer_rule,
    cpu=np.linalg.outer,
    kernel=lambda xp, x1, x2: xp.numeric(x1)[:, None] * xp.numeric(x2),
    promotes=("x1", "x2"),
    derivative={
        "x1": lambda grad, x2: long_product(grad, conjugate(x2)),
        "x2": lambda grad, x1: long_product(conjugate(x1), grad),
    },
)


def _components(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    before = (slice(None),) * axis_index("linalg_cross", axis, x.ndim)
    if x.shape[axis] != 3:
        raise ValueError(f"core::linalg_cross: axis {axis} of shape {x.shape} must have size 3")
    return x[(*before, 0)], x[(*before, 1)], x[(*before, 2)]


@composite("linalg_cross(Tensor x1, Tensor x2, *, int axis=-1) -> Tensor")
def cross(x1: Tensor, x2: Tensor, *, axis: int) -> Any:
    """The cross product of the vectors of size 3 along one axis. The other axes broadcast."""
    (a0, a1, a2), (b0, b1, b2) = _components(x1, axis), _components(x2, axis)
    if a0.shape != b0.shape:
        broadcast_shape("linalg_cross", a0.shape, b0.shape)
    return core.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis=axis)


@composite("linalg_matrix_power(Tensor(a) x, int n) -> Tensor(a)")
def matrix_power(x: Tensor, n: int) -> Any:
    """Each matrix multiplied by itself n times, or its inverse if n is negative."""
    check_matrices("linalg_matrix_power", x, square=True)
    if n == 0:  # x stays in the graph, so that its gradient is 0 and not missing
        identity = core.astype(eye_mask(x.shape[-1], x), x.dtype)
        return core.where(core.ones_like(identity, dtype=np.bool_), identity, x)
    if n < 0:
        x, n = core.linalg_inv(x), -n
    if n == 3:  # in NumPy's order
        return x @ x @ x
    power = None
    while n:
        if n & 1:
            power = x if power is None else power @ x
        n >>= 1
        x = x @ x if n else x
    return power


def _check_has_diagonals(name: str, x: Tensor) -> None:
    if x.ndim < 2:
        raise ValueError(f"core::{name} takes a matrix or a stack of them, got shape {x.shape}")


@composite("linalg_diagonal(Tensor(a) x, *, int offset=0) -> Tensor(a)")
def diagonal(x: Tensor, *, offset: int) -> Any:
    """A read-only view of each matrix's diagonal, or of the one `offset` above it."""
    _check_has_diagonals("linalg_diagonal", x)
    return core.diagonal(x, offset, -2, -1)


def _trace_rule(x: Tensor, *, offset: int, dtype: np.dtype[Any] | None) -> TensorSpec:
    _check_has_diagonals("linalg_trace", x)
    if dtype is None:
        dtype = np.add.resolve_dtypes((None, x.dtype, None), reduction=True)[2]
    return TensorSpec(x.shape[:-2], dtype)


def _trace_gradient(grad: Tensor, x_shape: Shape, offset: int) -> Any:
    rows, columns = x_shape[-2:]
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    on_diagonal = core.broadcast_to(grad[..., None], (*grad.shape, length))
    return diagonal_derivative(on_diagonal, offset, -2, -1)


trace = primitive(
    "linalg_trace(Tensor x, *, int offset=0, ScalarType? dtype=None) -> Tensor",
    "The sum of each matrix's diagonal, or of the one `offset` above it.",
    shortcut=norms.trace,
    rule=_trace_rule,
    cpu=np.linalg.trace,
    kernel=lambda xp, x, offset, dtype: xp.sum(
        xp.numeric(xp.linalg.diagonal(x, offset=offset)), axis=-1
    ),
    promotes=("x",),
    derivative={"x": _trace_gradient},
)
