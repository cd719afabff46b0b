"""The few operators that touch a sparse tensor's arrays, with their derivatives and batching rules.

Each is linear in each tensor that it takes values from, or is a solve, and their derivatives are
written with each other. So all that is made of them can be differentiated to any order.

The gradient of a sparse tensor has that tensor's pattern. An argument named `pattern` gives only
that: its values, and its leading axes, play no part.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import scipy.sparse

from tdispatch import library
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.backends.sparse import arrays, factors
from tdispatch.backends.sparse.arrays import Array, joined, parts
from tdispatch.errors import MissingKernelError
from tdispatch.library import Library
from tdispatch.library.namespaces import namespace, ops

NAMESPACE = "scipy_sparse"
own: Any = namespace(NAMESPACE)
_BLOCK = 1 << 18  # elements that a sampled product gathers at a time


def refusal(name: str, why: str) -> MissingKernelError:
    return MissingKernelError(
        f"core::{name.removeprefix('core::')} {why}. Make the tensor dense with .to_device('cpu')"
    )


def values_of(x: Tensor) -> Any:
    return own.values_at(x, x)


def entries_of(x: Tensor, pattern: Tensor) -> Any:
    """Its values at a pattern's entries. A dense x broadcasts to them, without being copied."""
    if x.device != "cpu":
        return own.values_at(x, pattern)
    x = x.reshape((1,) * (2 - x.ndim) + x.shape)
    if x.shape[-2:] == (1, 1):
        return x[..., 0]
    rows, columns = own.indices(pattern)
    return x[..., rows if x.shape[-2] != 1 else 0, columns if x.shape[-1] != 1 else 0]


def restricted(x: Tensor, pattern: Tensor) -> Any:
    return own.with_values(pattern, _at_every_entry(entries_of(x, pattern), pattern))


def _at_every_entry(values: Tensor, pattern: Tensor) -> Any:
    return ops.core.broadcast_to(values, (*values.shape[:-1], pattern.metadata.nnz))


def adjoint(x: Tensor) -> Any:
    return x.mT.conj()


def on_columns(op: Callable[..., Any], x: Tensor, dense: Tensor, *options: Any) -> Any:
    """With one matrix for a stack of dense ones, those stand side by side in one call."""
    if x.ndim > 2 or dense.ndim == 2:
        return op(x, dense, *options)
    sides = ops.core.moveaxis(dense, -2, 0)
    found = op(x, sides.reshape((len(sides), prod(sides.shape[1:]))), *options)
    return ops.core.moveaxis(found.reshape((len(found), *sides.shape[1:])), 0, -2)


def _with_values(pattern: Any, values: Array) -> Any:
    pattern, _ = parts(pattern)
    if not isinstance(values, np.ndarray) or values.shape[-1:] != (pattern.nnz,):
        kind = "dense" if isinstance(values, np.ndarray) else "sparse"
        raise ValueError(
            f"with_values needs a dense tensor with a value for each of the {pattern.nnz} stored "
            f"entries, got a {kind} one of shape {values.shape}"
        )
    return joined(pattern, values.copy())


def _assemble(rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
    """The pattern with these entries, and where in it each one is."""
    marks = np.ones(len(rows), bool)
    pattern = arrays.normalized(scipy.sparse.coo_array((marks, (rows, columns)), shape=shape))
    if not len(rows):
        return pattern, np.zeros(0, np.int64)
    numbers = joined(pattern, np.arange(pattern.nnz), shares=True)
    return pattern, numbers[rows.copy(), columns.copy()]  # SciPy sets their flags


def _union(pattern1: Any, pattern2: Any) -> Any:
    return arrays.marked(pattern1) + arrays.marked(pattern2)


def _intersection(pattern1: Any, pattern2: Any) -> Any:
    return arrays.marked(pattern1) * arrays.marked(pattern2)


def _product(x: Any, dense: Array) -> Array:
    dtype = np.result_type(x.dtype, dense.dtype)
    if x.ndim == dense.ndim == 2:
        return np.asarray(x @ dense, dtype)
    return arrays.for_each(lambda a, b: a @ b, x, dense, (x.shape[-2], dense.shape[-1]), dtype)


def _sparse_product(x1: Any, x2: Any) -> Any:
    pattern = arrays.normalized(arrays.marked(x1) @ arrays.marked(x2))
    dtype = np.result_type(x1.dtype, x2.dtype)

    def one(a: Any, b: Any) -> Array:
        return arrays.values_at(a @ b, pattern)

    return joined(pattern, arrays.for_each(one, x1, x2, (pattern.nnz,), dtype), shares=True)


def _sampled(pattern: Any, left: Array, right: Array) -> Any:
    """`left @ right.mT` at the pattern's entries alone."""
    pattern, _ = parts(pattern)
    rows, columns = arrays.coordinates(pattern)
    leading = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    data = np.empty((*leading, pattern.nnz), np.result_type(left, right))
    step = max(_BLOCK // max(prod(leading) * left.shape[-1], 1), 1)
    for start in range(0, pattern.nnz, step):
        part = slice(start, start + step)
        terms = left.take(rows[part], axis=-2) * right.take(columns[part], axis=-2)
        data[..., part] = terms.sum(axis=-1)
    return joined(pattern, data)


def _solve(x: Any, dense: Array, adjoint: bool) -> Array:
    dtypes = [y.dtype if y.dtype.kind in "fc" else np.float64 for y in (x, dense)]
    dense = dense.astype(np.result_type(*dtypes), copy=False)
    one = partial(factors.solve, adjoint=adjoint, owner=x)
    return arrays.for_each(one, x, dense, dense.shape[-2:], dense.dtype)


def _solve_for_x(grad: Tensor, x: Tensor, adjoint: bool, result: Tensor) -> Any:
    pulled = -own.solve(x, grad, not adjoint)
    left, right = (result, pulled) if adjoint else (pulled, result)
    return own.sampled(x, left, right.conj())


def _sparse_factor(grad: Tensor, like: Tensor) -> Any:
    """A gradient for a sparse result may come dense, as from a user's derivative."""
    return grad if grad.device != "cpu" else restricted(grad, like)


_PRIMITIVES: dict[str, tuple[Callable[..., Any], dict[str, Any] | None]] = {
    "values_at(Tensor x, Tensor pattern) -> Tensor": (
        lambda x, pattern: arrays.values_at(x, parts(pattern)[0]),
        {
            "x": lambda grad, x, pattern: restricted(own.with_values(pattern, grad), x),
            "pattern": None,
        },
    ),
    "with_values(Tensor pattern, Tensor values) -> Tensor": (
        _with_values,
        {
            "values": lambda grad, pattern: _at_every_entry(entries_of(grad, pattern), pattern),
            "pattern": None,
        },
    ),
    "indices(Tensor pattern) -> (Tensor rows, Tensor columns)": (
        lambda pattern: arrays.coordinates(parts(pattern)[0]),
        None,
    ),
    "union(Tensor pattern1, Tensor pattern2) -> Tensor": (_union, None),
    "intersection(Tensor pattern1, Tensor pattern2) -> Tensor": (_intersection, None),
    "product(Tensor x, Tensor dense) -> Tensor": (
        _product,
        {
            "x": lambda grad, x, dense: own.sampled(x, grad, dense.conj()),
            "dense": lambda grad, x: own.product(adjoint(x), grad),
        },
    ),
    "sparse_product(Tensor x1, Tensor x2) -> Tensor": (
        _sparse_product,
        {
            "x1": lambda grad, x1, x2, result: restricted(
                own.sparse_product(_sparse_factor(grad, result), adjoint(x2)), x1
            ),
            "x2": lambda grad, x1, x2, result: restricted(
                own.sparse_product(adjoint(x1), _sparse_factor(grad, result)), x2
            ),
        },
    ),
    "sampled(Tensor pattern, Tensor left, Tensor right) -> Tensor": (
        _sampled,
        {
            "left": lambda grad, pattern, right: own.product(
                restricted(grad, pattern), right.conj()
            ),
            "right": lambda grad, pattern, left: own.product(
                restricted(grad, pattern).mT, left.conj()
            ),
            "pattern": None,
        },
    ),
    "solve(Tensor x, Tensor dense, bool adjoint) -> Tensor": (
        _solve,
        {
            "x": _solve_for_x,
            "dense": lambda grad, x, adjoint: own.solve(x, grad, not adjoint),
        },
    ),
}


def _batched(op: Any, _info: object, in_dims: tuple[int | None, ...], *args: Any) -> Any:
    """All of them broadcast along leading axes, so the batch becomes the first of those."""
    for x, dim in zip(args, in_dims, strict=True):
        if dim is not None and x.device != "cpu" and x.ndim == 2:
            raise refusal("getitem", "can't take the rows of a sparse matrix for vmap's examples")
    leading = {
        position: x.ndim - (1 if argument.name == "values" else 2) - (dim is not None)
        for position, (argument, x, dim) in enumerate(
            zip(op.schema.arguments, args, in_dims, strict=True)
        )
        if isinstance(x, Tensor) and not argument.name.startswith("pattern")
    }
    batched = [position for position in leading if in_dims[position] is not None]
    values = list(args)
    for position in batched:
        if missing := max(leading.values()) - leading[position]:
            values[position] = args[position][:, *[None] * missing]
    takes_columns = op.schema.arguments[-1].name in ("dense", "adjoint")
    return on_columns(op, *values) if takes_columns else op(*values), 0 if batched else None


def define(lib: Library) -> None:
    for schema, (kernel, formulas) in _PRIMITIVES.items():
        op = getattr(own, lib.define(schema)).default
        lib.impl(op, kernel, "SparseCPU", arrays=True)
        if formulas is None:
            lib.impl(op, library.fallthrough_kernel, "Autograd")
        else:
            op.register_derivative(lib=lib, **formulas)
        op.register_vmap(partial(_batched, op), lib=lib)
    lib.define("assemble(Tensor rows, Tensor columns, int[2] shape) -> (Tensor, Tensor)")
    lib.impl("assemble", _assemble, "CPU", arrays=True)
