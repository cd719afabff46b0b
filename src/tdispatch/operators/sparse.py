"""The functions of `td.sparse`, which call the operators of the backend `sparse`."""

from typing import Any

from tdispatch._core.base.keys import as_device
from tdispatch._core.base.messages import describe
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.namespaces import namespace, ops

_own: Any = namespace("scipy_sparse")


def from_entries(values: Any, indices: tuple[Any, Any], shape: tuple[int, int]) -> Tensor:
    """The matrix with `values[k]` at `rows[k], columns[k]`, for `indices = (rows, columns)`.

    As in `scipy.sparse.coo_array`, the values for one place add up. A value of 0 is stored too.
    """
    as_device("sparse")  # loads the backend, which defines the operators of `_own`
    values, (rows, columns) = ops.core.asarray(values), map(ops.core.asarray, indices)
    if not (values.shape == rows.shape == columns.shape and values.ndim == 1):
        raise ValueError(
            "from_entries needs three vectors of one length, got values of shape "
            f"{values.shape}, rows of {rows.shape} and columns of {columns.shape}"
        )
    if rows.size and not (rows.dtype.kind in "iu" and columns.dtype.kind in "iu"):
        raise TypeError(f"from_entries needs integer indices, got {rows.dtype}, {columns.dtype}")
    pattern, places = _own.assemble(rows, columns, shape)
    sums = ops.core.zeros(pattern.metadata.nnz, values.dtype)
    ops.core.scatter_add_(sums, [places], values)
    return with_values(pattern, sums)


def values(x: Any) -> Tensor:
    """A dense copy of the stored values, in the order of `x.array.data`."""
    x = _sparse(x)
    stored: Tensor = _own.values_at(x, x)
    return stored


def indices(x: Any) -> tuple[Tensor, Tensor]:
    """The row and the column of each stored value."""
    x = _sparse(x)
    rows, columns = _own.indices(x)
    return rows, columns


def with_values(x: Any, values: Any) -> Tensor:
    """A matrix with the pattern of x, and these in the place of `values(x)`."""
    x = _sparse(x)
    made: Tensor = _own.with_values(x, ops.core.asarray(values))
    return made


def _sparse(x: Any) -> Any:
    tensor = ops.core.asarray(x)
    if tensor.device is not as_device("sparse"):
        raise TypeError(f"expected a sparse tensor or a scipy.sparse array, got {describe(x)}")
    return tensor
