"""Calling any ufunc that has an operator, with any of its options."""

from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tdispatch._core.base.locking import locked
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.peeking import peek_any
from tdispatch.backends.scipy_ufuncs import name_in_scipy
from tdispatch.library.operators import get_operator
from tdispatch.library.ufuncs import operator_made_from
from tdispatch.operators._declare import core
from tdispatch.operators._numpy_counterparts import built_in_for
from tdispatch.operators._rules import broadcast_shapes
from tdispatch.operators.numpy_functions._table import (
    FUNCTIONS,
    Dtype,
    NotOurs,
    Weak,
    implements,
    tensor,
)
from tdispatch.operators.numpy_functions._tools import cast, check_where, in_dtypes
from tdispatch.operators.numpy_functions.ufuncs import BY_UFUNC


@cache
def _numpys(ufunc: np.ufunc) -> Any:
    return BY_UFUNC.get(ufunc) or built_in_for(ufunc)


def built_in_of(ufunc: np.ufunc) -> Any:
    """What computes one of NumPy's or SciPy's ufuncs, or None."""
    if vars(np).get(ufunc.__name__) is ufunc:
        return _numpys(ufunc)
    if (name := name_in_scipy(ufunc)) is None:
        return None
    with locked():
        special = import_module("tdispatch.operators.special")
    if name in ("cbrt", "exp2", "expm1", "log1p"):  # SciPy has its own of these
        return _numpys(vars(np)[name])
    name = "zeta" if name == "riemann_zeta" else name  # which SciPy's zeta calls
    return getattr(special, name) if name in special.__all__ else None


def operator_of(ufunc: np.ufunc) -> Any:
    found = built_in_of(ufunc)
    if found is None and (name := operator_made_from(ufunc)):
        found = get_operator(name)
    if found is None:
        raise NotOurs
    return found


def only_out(out: Any) -> Any:
    """The one tensor in a ufunc's `out`, or None."""
    (out,) = out if type(out) is tuple else (out,)
    if out is not None and type(out) is not Tensor:
        raise NotOurs
    return out


def _in_dtype(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any, casting: Any) -> list[Any]:
    """The inputs as the loop that gives this dtype takes them."""
    samples = [np.empty(0, x.dtype) if type(x) is Tensor else x for x in inputs]
    ufunc(*samples, dtype=dtype, casting=casting)  # for its refusals
    given = [np.asarray(x).dtype for x in samples]
    loop = ufunc.resolve_dtypes(
        (*given, *[None] * ufunc.nout),
        signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout),
        casting="unsafe",
    )
    return in_dtypes(inputs, loop)


@implements("ufunc.__call__")
def call(
    ufunc: np.ufunc,
    /,
    *inputs: Weak,
    out: Any = None,
    where: Weak = True,
    casting: str = "same_kind",
    order: str = "K",
    dtype: Dtype = None,
    subok: bool = True,
    **options: Any,
) -> Any:
    op, outs = operator_of(ufunc), [only_out(x) for x in out or [None] * ufunc.nout]
    is_plain = where is True and dtype is None
    if options.keys() - {"axis"} or (options and ufunc is not np.vecdot):
        return NotImplemented
    if (ufunc.signature and not is_plain) or casting not in ("same_kind", "unsafe"):
        return NotImplemented
    operands = list(inputs) if dtype is None else _in_dtype(ufunc, inputs, dtype, casting)
    if where is not True:
        check_where(where)
        # What is left out must neither warn nor put a NaN in a gradient.
        harmless = int(ufunc is not np.arctanh)
        operands = [
            core.where(where, x, x.dtype.type(harmless)) if type(x) is Tensor else x
            for x in operands
        ]
    has_number = where is not True and any(type(x) is not Tensor for x in operands)
    is_unused = has_number and peek_any(tensor(where)) is False  # a number can't be left out
    with np.errstate(all="ignore") if is_unused else nullcontext():
        results = op(*operands, **options)
    pairs = list(zip(results if ufunc.nout > 1 else [results], outs, strict=True))
    for result, target in pairs:  # all before the first write
        if target is not None:
            _check_fit(ufunc, result, target, where, casting)
    results = tuple(_stored(result, target, where) for result, target in pairs)
    return results if ufunc.nout > 1 else results[0]


def _check_fit(ufunc: np.ufunc, result: Tensor, out: Tensor, where: Any, casting: Any) -> None:
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"{ufunc.__name__} can't write {result.dtype} to an 'out' of {out.dtype}")
    if broadcast_shapes(result.shape, np.shape(where), out.shape) != out.shape:
        raise ValueError(f"{ufunc.__name__} can't broadcast {result.shape} to 'out', {out.shape}")


def _stored(result: Tensor, out: Tensor | None, where: Any) -> Any:
    if out is None:
        return result if where is True else core.where(where, result, result.dtype.type(0))
    out[...] = result if where is True else core.where(where, cast(result, out.dtype), out)
    return out


_OUTER_IS_WEAK = np.add.outer(np.float32(1), 1).dtype == np.float32  # from NumPy 2.6 on


@implements("ufunc.outer")
def outer(ufunc: np.ufunc, A: Weak, B: Weak, /, **kwargs: Any) -> Any:
    if ufunc.nin != 2 or ufunc.signature:
        return NotImplemented
    if not _OUTER_IS_WEAK:
        like = A if type(A) is Tensor else B if type(B) is Tensor else None
        A, B = tensor(A, like), tensor(B, like)
    if type(A) is type(B) is Tensor:
        A = A[(...,) + (None,) * B.ndim]
    if not kwargs:
        return operator_of(ufunc)(A, B)
    return FUNCTIONS["ufunc.__call__"].attempt((ufunc, A, B), kwargs)
