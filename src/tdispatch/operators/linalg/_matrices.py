"""What the kernels and formulas for stacks of matrices share."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import Function, core
from tdispatch.operators._rules import Shape

Dtype = np.dtype[Any]


def inexact_dtype(dtype: Dtype) -> Dtype:
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def real_dtype(dtype: Dtype) -> Dtype:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def inexact(xp: Any, x: Any) -> Any:
    """For a portable kernel: the standard's functions take no integers."""
    return xp.cast(x, xp.own_dtype(inexact_dtype(xp.numpy_dtype(x.dtype))))


def scipy_dtype(*dtypes: Dtype) -> Dtype:
    """The one in which SciPy calls LAPACK: single precision for all that it holds exactly."""
    return reduce(np.promote_types, dtypes, np.dtype(np.float32))


def in_scipy_dtype(xp: Any, *arrays: Any) -> list[Any]:
    """For a portable kernel."""
    dtype = xp.own_dtype(scipy_dtype(*(xp.numpy_dtype(x.dtype) for x in arrays)))
    return [xp.cast(x, dtype) for x in arrays]


def by_numpy(
    name: str, fn: Callable[..., Any], way_out: str = "Check it for NaN and inf"
) -> Function:
    """A CPU kernel whose LinAlgError names the operator."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            return fn(*args, **kwargs)
        except LinAlgError as error:
            raise LinAlgError(f"core::{name}: {error}. {way_out}") from None

    return kernel


def epsilon(x: Tensor) -> float:
    return float(np.finfo(x.dtype).eps)


def is_complex(x: Tensor) -> bool:
    return x.dtype.kind == "c"


def eye_mask(size: int, like: Tensor) -> Any:
    return core.eye(size, dtype=np.bool_, device=like.device)


def diagonal_matrix(values: Tensor) -> Any:
    return core.where(eye_mask(values.shape[-1], values), values[..., None, :], 0)


def diagonal_of(x: Tensor) -> Any:
    return core.diagonal(x, 0, -2, -1)


def from_quarters(x11: Tensor, x12: Tensor, x21: Tensor, x22: Tensor) -> Any:
    return core.concat([core.concat(row, axis=-1) for row in ([x11, x12], [x21, x22])], axis=-2)


def as_columns(x: Tensor, b_shape: Shape) -> Tensor:
    """A right-hand side of this shape, its solutions or their gradient: a vector as one column."""
    return x[..., None] if len(b_shape) == 1 else x


def like_sides(x: Tensor, b_shape: Shape) -> Tensor:
    """Undoes `as_columns`."""
    return x[..., 0] if len(b_shape) == 1 else x


def shared_axes(stack: Shape, a: Tensor) -> tuple[int, ...]:
    """The axes of a stack of systems along which one matrix of `a` serves several."""
    own = (1,) * (len(stack) + 2 - a.ndim) + a.shape[:-2]
    return tuple(axis for axis, length in enumerate(stack) if length > own[axis] == 1)


def side_by_side(x: Tensor, a: Tensor) -> Any:
    """Sides that share a matrix of `a` as more columns, so that it gets one gradient for all."""
    shared = shared_axes(x.shape[:-2], a)
    if not shared:
        return x
    stack = [1 if axis in shared else length for axis, length in enumerate(x.shape[:-2])]
    columns = prod(x.shape[axis] for axis in (*shared, -1))
    moved = core.moveaxis(x, shared, tuple(range(-len(shared), 0)))
    return moved.reshape((*stack, x.shape[-2], columns))


def largest(x: Tensor) -> Any:
    """The largest magnitude in each matrix, as a matrix of one element. There is one."""
    return core.max(abs(x.detach()), axis=(-2, -1), keepdims=True)
