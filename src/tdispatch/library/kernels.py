"""From what a user registers to a kernel of the table."""

from __future__ import annotations

import inspect
from _ctypes import CFuncPtr
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tdispatch._core import services
from tdispatch._core.dispatch import Kernel
from tdispatch._core.keys import Device
from tdispatch._core.python_kernel import MissingKernel, PythonKernel
from tdispatch._core.tensor import Tensor
from tdispatch.errors import RegistrationError
from tdispatch.library.entries import KernelInfo
from tdispatch.library.registry import Registration
from tdispatch.library.sources import Source, name_of, source_of
from tdispatch.schema import Schema
from tdispatch.schema.annotations import (
    OWN_TYPES,
    classes_in,
    mentions_arrays,
    signature_of,
    wants_arrays,
)

if TYPE_CHECKING:
    from tdispatch.library.operators import Operator

OWN_TYPES.update({Tensor: "Tensor", Device: "Device"})
# The attribute by which a wrapper of ours names the function that gets its arguments unchanged.
FORWARDS_TO = "_tdispatch_forwards_to"


def fallthrough_kernel() -> None:
    """Register this at a layer to skip it. At Autograd it means: not differentiable."""
    raise RegistrationError("fallthrough_kernel is there to be registered, not called")


def registration_of(
    fn: Any,
    source: Source,
    *,
    arrays: bool | None = None,
    with_keyset: bool = False,
    with_op: bool = False,
    keep_scalars: bool = False,
    any_backend: bool = False,
    on_meta: bool = False,
) -> Registration:
    """`source` is where it is being registered, which stands in if `fn` has no line of its own.

    `any_backend` says that its key serves every backend, also those that its author never met.
    """
    if isinstance(fn, Registration):
        return fn
    if fn is fallthrough_kernel:
        return Registration("fallthrough_kernel", source, None)
    if isinstance(fn, Kernel):
        return Registration("compiled kernel", source, lambda _op: fn, fn=fn)
    if type(fn).__name__ in ("PyCapsule", "CFunc") or isinstance(fn, CFuncPtr):
        raise TypeError("a C function needs its signature: tdispatch.library.native(fn, signature)")
    if isinstance(fn, KernelInfo):
        raise TypeError(
            f"{fn} describes a table's entry, and can't be registered. To reuse what an operator "
            "does, register the operator itself, or a function that calls it"
        )
    if not callable(fn):
        raise TypeError(f"a kernel must be callable, got {type(fn).__name__}")
    fn = services.as_kernel(fn)
    signature = signature_of(fn)
    takes_arrays = asks_for_arrays(fn, signature) if arrays is None else arrays
    gives_arrays = signature is not None and mentions_arrays(signature.return_annotation)
    name, source = name_of(fn), source_of(fn) or source

    def build(op: Operator) -> Kernel:
        if problem := _misfit(fn, op.schema, leading=with_keyset + with_op):
            return MissingKernel(
                partial(
                    TypeError,
                    f"{op.name} can't call its kernel {name} ({source}): {problem}. A kernel gets "
                    f"{'the keyset, then ' * with_keyset}{'the operator, then ' * with_op}every "
                    f"argument, defaults included, and keyword-only ones by name\n"
                    f"  schema: {op.schema}",
                )
            )
        return PythonKernel(
            fn,
            arrays=takes_arrays,
            keep_scalars=keep_scalars,
            with_keyset=with_keyset,
            with_op=with_op,
            lists=_lists(op.schema, None if with_op else signature, skipped=with_keyset),
            stays=on_meta or (any_backend and (takes_arrays or gives_arrays)),
        )

    return Registration(name, source, build, takes_arrays, fn)


def _misfit(fn: Any, schema: Schema, leading: int) -> str | None:
    """Why a Python function can't take a schema's arguments, after `leading` others."""
    if inspect.isfunction(fn):
        fn = vars(fn).get(FORWARDS_TO, fn)
    if not inspect.isfunction(fn) or hasattr(fn, "__signature__"):  # which may not be the true one
        return None
    named = dict.fromkeys(argument.name for argument in schema.arguments if argument.kwarg_only)
    count = leading + len(schema.arguments) - len(named)
    try:
        inspect.signature(fn, follow_wrapped=False).bind(*range(count), **named)
    except TypeError as error:
        return str(error)
    return None


def asks_for_arrays(fn: Callable[..., Any], signature: inspect.Signature | None) -> bool:
    return isinstance(fn, np.ufunc) or wants_arrays(signature)


def _lists(schema: Schema, signature: inspect.Signature | None, skipped: int) -> int:
    """The arguments that come as lists, a bit each: `Tensor[]`, and any annotated as a list."""
    named = dict(signature.parameters) if signature else {}
    ordered = dict(enumerate(list(named.values())[skipped:]))
    mask = 0
    for position, argument in enumerate(schema.arguments):
        if "[" in argument.type:
            parameter = named.get(argument.name) if argument.kwarg_only else ordered.get(position)
            annotated = parameter is not None and list in classes_in(parameter.annotation)
            mask |= (annotated or argument.type.base == "Tensor") << position
    return mask
