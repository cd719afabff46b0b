"""From what a user registers to a kernel of the table."""

import inspect
from _ctypes import CFuncPtr
from collections.abc import Iterable
from typing import Any

import numpy as np

from tdispatch._core.base import upcalls
from tdispatch._core.base.dtypes import as_dtype
from tdispatch._core.base.keys import Device
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.kernels.python_kernel import MissingKernel, PythonKernel
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import RegistrationError
from tdispatch.library import keys, numba_functions
from tdispatch.library.registry import Registration
from tdispatch.library.shown_entries import KernelInfo
from tdispatch.library.sources import Source, name_of, source_of
from tdispatch.schema import Schema
from tdispatch.schema.annotations import (
    OWN_TYPES,
    classes_in,
    mentions_arrays,
    signature_of,
    wants_arrays,
    written_signature,
)

OWN_TYPES.update({Tensor: "Tensor", Device: "Device"})
# The attribute by which a wrapper of ours names the function that gets its arguments unchanged.
FORWARDS_TO = "_tdispatch_forwards_to"
Dtypes = Any  # one dtype, several, or None for all


def fallthrough_kernel() -> None:
    """Register this at a layer to skip it. At Autograd it means: not differentiable."""
    raise RegistrationError("fallthrough_kernel is there to be registered, not called")


def registration_at(
    key: str,
    fn: Any,
    source: Source,
    arrays: bool | None,
    with_keyset: bool = False,
    with_op: bool = False,
    dtypes: Dtypes = None,
) -> Registration:
    """`fn` as a kernel for this key, which may refuse it."""
    at_backend = keys.is_backend_key(key)
    at_layer = key == keys.AUTOGRAD or not (at_backend or key in keys.ALIASES)
    registration = registration_of(
        fn,
        source,
        arrays=arrays,
        with_keyset=with_keyset,
        with_op=with_op,
        # A layer hands the call on, so it gets Python's numbers as they came: still weak.
        keep_scalars=at_layer and (with_op or with_keyset),
        any_backend=not at_backend,
        on_meta=key == "Meta",
    )
    if registration.build is None and not at_layer:
        raise RegistrationError(f"{key} can't fall through: there is no key beneath it")
    if registration.takes_arrays and (key == "Meta" or key.startswith(keys.AUTOGRAD)):
        why = "has no arrays" if key == "Meta" else "would lose the gradient"
        raise RegistrationError(
            f"{registration.name} takes arrays, but a kernel at {key} {why}. "
            "Annotate it with Tensor, or pass arrays=False"
        )
    return only_for(registration, dtypes)


def only_for(registration: Registration, dtypes: Dtypes) -> Registration:
    """The kernel for those calls alone whose first tensor has one of these dtypes."""
    if dtypes is None:
        return registration
    is_one = isinstance(dtypes, str | type) or not isinstance(dtypes, Iterable)
    given = [dtypes] if is_one else list(dtypes)
    if not given or any(dtype is None for dtype in given):
        raise RegistrationError(f"dtypes= needs one dtype or more, or None for all. Got {dtypes!r}")
    try:
        wanted = tuple(dict.fromkeys(map(as_dtype, given)))
    except (TypeError, ValueError) as error:
        raise TypeError(f"dtypes= of {registration.name}: {error}") from None
    if not all(map(registration.takes, wanted)):
        raise RegistrationError(
            f"{registration.name} takes {registration.accepts}, which dtypes={dtypes!r} contradicts"
        )
    return registration._replace(dtypes=wanted)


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
    fn = upcalls.as_kernel(fn)
    signature = signature_of(fn)
    asks_for_arrays = isinstance(fn, np.ufunc) or wants_arrays(signature)
    asks_for_arrays |= numba_functions.takes_arrays(fn)
    takes_arrays = asks_for_arrays if arrays is None else arrays
    gives_arrays = signature is not None and mentions_arrays(signature.return_annotation)
    name, source = name_of(fn), source_of(fn) or source

    def build(op: Operator) -> Kernel:
        if problem := _misfit(fn, op.schema, leading=with_keyset + with_op):
            first = "the keyset, then " * with_keyset + "the operator, then " * with_op
            message = (
                f"{op.name} can't call its kernel {name} ({source}): {problem}. A kernel gets "
                f"{first}every argument, defaults included, and keyword-only ones by name\n"
                f"  schema: {op.schema}"
            )
            return MissingKernel(lambda _arguments: TypeError(message))
        return PythonKernel(
            numba_functions.as_kernel(fn, op.schema),
            arrays=takes_arrays,
            keep_scalars=keep_scalars,
            with_keyset=with_keyset,
            with_op=with_op,
            lists=_lists(op.schema, None if with_op else signature, skipped=with_keyset),
            stays=on_meta or (any_backend and (takes_arrays or gives_arrays)),
            declines=True,
        )

    return Registration(name, source, build, takes_arrays, fn, declines=True)


def _misfit(fn: Any, schema: Schema, leading: int) -> str | None:
    """Why a Python function can't take a schema's arguments, after `leading` others."""
    fn = numba_functions.checkable(fn, schema)
    if inspect.isfunction(fn):
        fn = vars(fn).get(FORWARDS_TO, fn)
    if not inspect.isfunction(fn) or hasattr(fn, "__signature__"):  # which may not be the true one
        return None
    named = dict.fromkeys(argument.name for argument in schema.arguments if argument.kwarg_only)
    count = leading + len(schema.arguments) - len(named)
    try:
        written_signature(fn, follow_wrapped=False).bind(*range(count), **named)
    except TypeError as error:
        return str(error)
    return None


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
