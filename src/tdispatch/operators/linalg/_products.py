"""Products, powers, diagonals and traces."""

from typing import Any

import numpy as np

from tdispatch._core.autograd.accurate_sums import long_product
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.base.messages import no_diagonals_error
from tdispatch._core.cpu import norms, products
from tdispatch._core.cpu.linalg import check_matrices
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._batching import by_steps, on_last_axes
from tdispatch.operators._declare import compiled, composite, core
from tdispatch.operators._rules import Shape, axis_index, broadcast_shape
from tdispatch.operators.linalg._matrices import eye_mask
from tdispatch.operators.views import diagonal_derivative

outer = compiled(
    "linalg_outer(Tensor x1, Tensor x2) -> Tensor",
    "The matrix of x1[i] * x2[j].",
    cpu=products.outer,
    portable=lambda xp, x1, x2: xp.numeric(x1)[:, None] * xp.numeric(x2),
    promotes=("x1", "x2"),
    derivative={
        "x1": lambda grad, x2: long_product(grad, conjugate(x2)),
        "x2": lambda grad, x1: long_product(conjugate(x1), grad),
    },
    batching=by_steps(lambda x1, x2: x1[:, None] * x2),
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
    check_matrices("core::linalg_matrix_power", x, square=True)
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


@composite("linalg_diagonal(Tensor(a) x, *, int offset=0) -> Tensor(a)")
def diagonal(x: Tensor, *, offset: int) -> Any:
    """A read-only view of each matrix's diagonal, or of the one `offset` above it."""
    if x.ndim < 2:
        raise no_diagonals_error("core::linalg_diagonal", x.shape)
    return core.diagonal(x, offset, -2, -1)


def _trace(xp: Any, x: Any, *, offset: int, dtype: Any) -> Any:
    offset = max(-x.shape[-2], min(offset, x.shape[-1]))  # NumPy crashes at -2**31
    return xp.sum(xp.numeric(xp.linalg.diagonal(x, offset=offset)), axis=-1)


def _trace_gradient(grad: Tensor, x_shape: Shape, offset: int) -> Any:
    rows, columns = x_shape[-2:]
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    on_diagonal = core.broadcast_to(grad[..., None], (*grad.shape, length))
    return diagonal_derivative(on_diagonal, offset, -2, -1)


trace = compiled(
    "linalg_trace(Tensor x, *, int offset=0, ScalarType? dtype=None) -> Tensor",
    "The sum of each matrix's diagonal, or of the one `offset` above it.",
    cpu=norms.trace,
    portable=_trace,
    promotes=("x",),
    derivative={"x": _trace_gradient},
    batching=on_last_axes,
)
