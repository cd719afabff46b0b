"""The built-ins that a sparse tensor has.

Most are written with the primitives, and stand at the Autograd key as well as at the backend's: the
built-ins' own derivatives would make a gradient with all the entries of a dense matrix.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import scipy.sparse

from tdispatch._core.base.keys import Device
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.sparse import arrays, views
from tdispatch.backends.sparse.arrays import Stack
from tdispatch.backends.sparse.primitives import entries_of, on_columns, own, refusal, values_of
from tdispatch.errors import AutogradError
from tdispatch.library import Library
from tdispatch.library.namespaces import ops

core = ops.core


class _PatternError(ValueError, NotImplementedError):
    """A write that a dense tensor would take. The second base makes it a backend's refusal."""


class _RecordedWriteError(AutogradError, NotImplementedError):
    """Likewise."""


def _is_dense(x: Tensor) -> bool:
    return x.device == "cpu"


def _spec(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The result without its values, or the error that dense tensors would get."""
    shapes = [core.empty(x.shape, x.dtype, device="meta") if type(x) is Tensor else x for x in args]
    return op(*shapes, **kwargs)


def dense(x: Tensor) -> Any:
    if _is_dense(x):
        return x
    whole = core.zeros(x.shape, x.dtype)
    whole[..., *own.indices(x)] = values_of(x)
    return whole


def transfer(x: Tensor, device: Device) -> Any:
    return core.copy(x) if device is x.device else core.to_device(dense(x), device)


def zeros(shape: tuple[int, ...], dtype: Any, *, device: Device) -> Any:
    core.zeros(shape, dtype, device="meta")  # for its errors
    if len(shape) < 2:
        raise refusal("zeros", f"makes a sparse tensor only as a matrix, not of shape {shape}")
    pattern = scipy.sparse.csr_array(shape[-2:], dtype=bool)
    return arrays.joined(pattern, np.zeros((*shape[:-2], 0), dtype))


def on_values(op: Any, x: Tensor, *args: Any) -> Any:
    """For a function that keeps 0 as it is."""
    return own.with_values(x, op(values_of(x), *args))


def power(x1: Tensor, x2: Tensor) -> Any:
    if not _is_dense(x2) or not core.all(x2.real > 0):
        raise refusal("pow", "keeps a tensor sparse only for dense exponents above 0")
    _check_fills(core.pow, x1, x2)
    return own.with_values(x1, core.pow(values_of(x1), entries_of(x2, x1)))


def _check_fills(op: Any, x1: Tensor, x2: Tensor) -> None:
    """Each sparse operand must have the result's rows and columns."""
    shape = _spec(op, x1, x2).shape
    for x in (x1, x2):
        if not _is_dense(x) and x.shape[-2:] != shape[-2:]:
            raise refusal(op.name, f"can't broadcast a sparse {x.shape} to {shape}")


def multiply(x1: Tensor, x2: Tensor) -> Any:
    _check_fills(core.multiply, x1, x2)
    patterns = [x for x in (x1, x2) if not _is_dense(x)]
    pattern = patterns[0] if len(patterns) == 1 else own.intersection(x1, x2)
    return own.with_values(pattern, entries_of(x1, pattern) * entries_of(x2, pattern))


def divide(x1: Tensor, x2: Tensor) -> Any:
    if not _is_dense(x2):
        raise refusal("divide", "would divide by the zeros of a sparse tensor")
    _check_fills(core.divide, x1, x2)
    return own.with_values(x1, values_of(x1) / entries_of(x2, x1))


def add_or_subtract(op: Any, x1: Tensor, x2: Tensor) -> Any:
    """With a dense operand the result is dense, which is taken as asked for if it is no larger."""
    if _is_dense(x1) or _is_dense(x2):
        shape = _spec(op, x1, x2).shape
        for x in filter(_is_dense, (x1, x2)):
            if x.shape[-2:] != shape[-2:]:
                raise refusal(op.name, f"would fill a sparse {shape} from a dense {x.shape}")
        return op(dense(x1), dense(x2))
    _check_fills(op, x1, x2)
    pattern = own.union(x1, x2)
    return own.with_values(pattern, op(own.values_at(x1, pattern), own.values_at(x2, pattern)))


def sum(x: Tensor, axis: tuple[int, ...] | None, dtype: Any, *, keepdims: bool) -> Any:
    """Dense if an axis of the matrices goes."""
    spec = _spec(core.sum, x, axis, dtype, keepdims=keepdims)
    axes = set(range(x.ndim) if axis is None else (one % x.ndim for one in axis))
    leading = tuple(sorted(one for one in axes if one < x.ndim - 2))
    values = values_of(x)
    if len(axes) == len(leading) + 2:
        return core.sum(values, (*leading, -1), spec.dtype).reshape(spec.shape)
    matrices = own.with_values(x, core.sum(values, leading, spec.dtype, keepdims=keepdims))
    if len(axes) == len(leading):
        return matrices
    lines = matrices if x.ndim - 1 in axes else matrices.mT
    # A product adds term after term, which in single precision would lose a long line's digits.
    wide = np.result_type(spec.dtype, float) if spec.dtype.kind in "fc" else spec.dtype
    sums = own.product(lines, core.ones((lines.shape[-1], 1), wide))
    return core.astype(sums, spec.dtype, copy=False).reshape(spec.shape)


def mean(x: Tensor, axis: tuple[int, ...] | None, dtype: Any, *, keepdims: bool) -> Any:
    dtype = _spec(core.mean, x, axis, dtype, keepdims=keepdims).dtype
    count = x.size if axis is None else prod(x.shape[one] for one in axis)
    return core.astype(sum(x, axis, dtype, keepdims=keepdims) / count, dtype, copy=False)


def stack(arrays: list[Tensor], axis: int) -> Any:
    spec, first = _spec(core.stack, [_spec(core.copy, x) for x in arrays], axis), arrays[0]
    if axis % spec.ndim >= spec.ndim - 2 or any(map(_is_dense, arrays)):
        raise refusal("stack", "stacks sparse matrices alone, and along a leading axis")
    if any(
        own.union(x, first).metadata.nnz != min(x.metadata.nnz, first.metadata.nnz) for x in arrays
    ):
        raise refusal("stack", "needs sparse matrices that all have one pattern")
    values = [own.values_at(x, first) for x in arrays]
    return own.with_values(first, core.stack(values, axis % spec.ndim))


def matmul(x1: Tensor, x2: Tensor) -> Any:
    _spec(core.matmul, x1, x2)
    if not (_is_dense(x1) or _is_dense(x2)):
        return own.sparse_product(x1, x2)
    if _is_dense(x1):
        return matmul(x2.mT, x1) if x1.ndim == 1 else matmul(x2.mT, x1.mT).mT
    return own.product(x1, x2[:, None])[..., 0] if x2.ndim == 1 else on_columns(own.product, x1, x2)


def _matmul_of_arrays(x1: Any, x2: Any) -> Any:
    """The common call goes straight to SciPy."""
    if type(x2) is np.ndarray and x1.data.dtype is x2.dtype and type(x1) is not Stack:
        try:
            if 0 < x2.ndim < 3:
                return x1 @ x2
        except ValueError:  # the general way says it as for dense tensors
            pass
    return matmul(core.asarray(x1), core.asarray(x2))


def dot(a: Tensor, b: Tensor) -> Any:
    if not (a.ndim and b.ndim):
        return multiply(a, b)
    if b.ndim > 2:
        raise refusal("dot", "takes a vector or a matrix on the right of a sparse product")
    return matmul(a, b)


def solve(x1: Tensor, x2: Tensor) -> Any:
    _spec(core.linalg_solve, x1, x2)
    if not _is_dense(x2):
        raise refusal("linalg_solve", "takes a dense right side, since the solution is dense")
    if x2.ndim == 1:
        return own.solve(x1, x2[:, None], False)[..., 0]
    return on_columns(own.solve, x1, x2, False)


def in_place(op: Any, x1: Any, x2: Any) -> None:
    """It changes the values alone, since views and SciPy's own arrays share the pattern."""
    _assign(f"{op.name}_", x1, op(core.asarray(x1), x2), "same_kind")


def setitem(x: Any, index: Any, value: Any) -> None:
    """Of whole matrices, which `stack[i] *= s` ends with."""
    _assign("core::setitem", views.getitem(x, index), core.asarray(value), "unsafe", x)


def _assign(name: str, array: Any, value: Tensor, casting: Any, whole: Any = None) -> None:
    target, whole = core.asarray(array), array if whole is None else whole
    if (
        _is_dense(value)
        or value.shape[-2:] != target.shape[-2:]
        or value.ndim > target.ndim
        or own.union(value, target).metadata.nnz > target.metadata.nnz
        or arrays.normalized(whole) is not whole
    ):
        raise _PatternError(
            f"{name} needs a sparse result or value within the tensor's pattern, or it "
            "would change which entries that stores. "
            "Make a new one, as in A = A + B"
        )
    np.copyto(array.data, own.values_at(value, target).numpy(), casting)


def _recorded_write(name: str, *_: Any) -> None:
    raise _RecordedWriteError(
        f"core::{name} can't record a write to a sparse tensor. Make a new one, as in A = A * s, "
        "or update a parameter inside `with tdispatch.no_grad():`"
    )


def register(lib: Library) -> None:
    composites: dict[str, Callable[..., Any]] = {
        **{fn.__name__: fn for fn in (multiply, divide, sum, mean, stack, dot)},
        **{name: partial(add_or_subtract, getattr(core, name)) for name in ("add", "subtract")},
        **{
            name: partial(on_values, getattr(core, name))
            for name in ("negative", "positive", "conj", "abs", "square")
        },
        "pow": power,
        "linalg_solve": solve,
    }
    for name, fn in composites.items():
        for key in ("SparseCPU", "AutogradSparseCPU"):
            lib.impl(f"core::{name}", fn, key)
    lib.impl("core::matmul", _matmul_of_arrays, "SparseCPU", arrays=True)
    lib.impl("core::matmul", matmul, "AutogradSparseCPU")
    lib.impl("core::transfer", transfer, "AutogradSparseCPU")
    lib.impl("core::cast", partial(on_values, core.cast), "SparseCPU")
    lib.impl("core::zeros", zeros, "SparseCPU")
    for name in ("add", "subtract", "multiply", "divide"):
        lib.impl(f"core::{name}_", partial(in_place, getattr(core, name)), "SparseCPU", arrays=True)
        lib.impl(f"core::{name}_", partial(_recorded_write, f"{name}_"), "AutogradSparseCPU")
    lib.impl("core::setitem", setitem, "SparseCPU", arrays=True)
    lib.impl("core::setitem", partial(_recorded_write, "setitem"), "AutogradSparseCPU")
    views.register(lib)
