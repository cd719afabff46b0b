"""Making tensors, with the options that the operators lack."""

import math
from typing import Any

import numpy as np

from tdispatch._core.tensors.replayed_views import layout_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.numpy_functions._table import Dtype, Weak, implements
from tdispatch.operators.numpy_functions._tools import cast, double, read, refuse, with_ndim
from tdispatch.operators.numpy_functions.shapes import in_order


@implements()
def array(
    object: Tensor,
    dtype: Dtype = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    """Only for an `order`, or `subok`. Every other call has a route."""
    return with_ndim(in_order(object, dtype, order, copy), ndmin)


@implements("asarray", "asanyarray")
def asarray(
    a: Tensor, dtype: Dtype = None, order: str | None = None, *, copy: bool | None = None
) -> Any:
    return array(a, dtype, copy=copy, order=order)


@implements()
def ascontiguousarray(a: Tensor, dtype: Dtype = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements()
def asfortranarray(a: Tensor, dtype: Dtype = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements()
def require(a: Tensor, dtype: Dtype = None, requirements: Any = None) -> Any:
    wanted = {str(name)[0].upper() for name in requirements or ()}
    if wanted - {*"CFAWOE"} or {"C", "F"} <= wanted:
        return NotImplemented
    order = next(iter(wanted & {"C", "F"}), None)
    is_read_only = "W" in wanted and layout_of(a)[1]
    return in_order(a, dtype, order, "O" in wanted or is_read_only or None)


@implements()
def asarray_chkfinite(a: Tensor, dtype: Dtype = None, order: str | None = None) -> Any:
    refuse(~core.isfinite(a), ValueError("the array must hold no NaN or infinity"))
    return asarray(a, dtype, order)


def _declare_like(name: str, make: Any) -> None:
    @implements(f"{name}_like")
    def like(
        a: Tensor, dtype: Dtype = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Any:
        return make(a.shape if shape is None else read(shape), dtype or a.dtype, device=a.device)


for _name in ("empty", "zeros", "ones"):
    _declare_like(_name, getattr(core, _name))


@implements()
def full_like(
    a: Tensor,
    fill_value: Weak,
    dtype: Dtype = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Any:
    shape = a.shape if shape is None else read(shape)
    return core.full(shape, fill_value, dtype or a.dtype, device=a.device)


@implements()
def linspace(
    start: Weak,
    stop: Weak,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Dtype = None,
    axis: int = 0,
) -> Any:
    points = core.linspace(start, stop, num, bool(endpoint), dtype=dtype)
    points = core.moveaxis(points, 0, axis) if axis else points
    if not retstep:
        return points
    steps = num - bool(endpoint)
    return points, core.subtract(stop * 1.0, start * 1.0) / steps if steps > 0 else math.nan


@implements()
def logspace(
    start: Weak,
    stop: Weak,
    num: int = 50,
    endpoint: bool = True,
    base: Weak = 10.0,
    dtype: Dtype = None,
    axis: int = 0,
) -> Any:
    if np.ndim(base):
        start, stop, base = core.broadcast_arrays([start, stop, base])
    return cast(core.moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis), dtype)


@implements()
def geomspace(
    start: Tensor,
    stop: Tensor,
    num: int = 50,
    endpoint: bool = True,
    dtype: Dtype = None,
    axis: int = 0,
) -> Any:
    refuse((start == 0) | (stop == 0), ValueError("a geometric sequence can't include 0"))
    common = np.result_type(double(start).dtype, stop.dtype, dtype or float)
    start, stop = cast(start, common), cast(stop, common)
    sign = core.sign(start.detach())
    points = logspace(core.log10(start / sign), core.log10(stop / sign), num, endpoint) * sign
    points[:1] = start
    if endpoint and num > 1:
        points[-1] = stop
    return cast(core.moveaxis(points, 0, axis), dtype)
