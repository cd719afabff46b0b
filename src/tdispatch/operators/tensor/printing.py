"""A tensor as text. Printing never fails and never computes."""

from contextlib import suppress
from typing import Any

import numpy as np

from tdispatch._core.base.observers import unobserved
from tdispatch._core.protocols.export import on_host
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.batched import level_of
from tdispatch._core.tensors.tensor import Tensor

_PREFIX = "Tensor("
_IMPLIED_DTYPES = ("bool", "int64", "float64", "complex128")


def _values(x: Tensor) -> np.ndarray[Any, Any] | None:
    """None where there are none to be had: on meta, from a lazy backend, under a tracer or vmap."""
    if x.device.backend.lazy:
        return None
    try:
        return on_host(x)
    except Exception:  # each library has its own way to refuse
        return None


def _repr(x: Tensor) -> str:
    values, options = _values(x), np.get_printoptions()
    body = "..."
    if values is not None:
        body = np.array2string(values, separator=", ", prefix=_PREFIX, suffix=")")
    is_blank = values is None or x.size == 0
    details = []
    if values is None or x.size > options["threshold"] or (x.size == 0 and x.ndim > 1):
        details.append(f"shape={x.shape}")
    if is_blank or x.dtype.name not in _IMPLIED_DTYPES:
        details.append(f"dtype={x.dtype}")
    if x.device != "cpu":
        details.append(f"device={x.device!r}")
    if x.device.backend.metadata is not None:
        with suppress(Exception):  # as of a batched tensor that has escaped
            details.append(f"metadata={unobserved(getattr, x, 'metadata')!r}")
    if (level := level_of(x)) is not None:
        return f"{_PREFIX}{body}, {', '.join([*details, f'batched={level.size}'])})"
    if x.requires_grad:
        details.append("requires_grad=True" if x.is_leaf else f"grad_fn={x.grad_fn!r}")
    text, tail = _PREFIX + body, ", ".join(details) + ")"
    if not details:
        return text + tail
    fits = values is None or len(text.rpartition("\n")[2]) + len(tail) + 2 <= options["linewidth"]
    return text + (", " if fits else ",\n" + " " * len(_PREFIX)) + tail


def _str(x: Tensor) -> str:
    values = _values(x)
    return _repr(x) if values is None or x.device.backend.metadata else str(values)


def _format(x: Tensor, spec: str, /) -> str:
    if not spec:
        return _str(x)
    if x.ndim:
        raise TypeError(
            f"only a 0-d tensor takes the format {spec!r}, and this one has shape {x.shape}"
        )
    values = _values(x)
    return _repr(x) if values is None else format(values[()], spec)


set_attribute("__repr__", _repr)
set_attribute("__str__", _str)
set_attribute("__format__", _format)
