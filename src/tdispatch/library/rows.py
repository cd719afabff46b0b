"""From an operator's entries to the row of function pointers that calls run through."""

from functools import partial
from itertools import takewhile

from tdispatch._core.autograd.recording import NotDifferentiable
from tdispatch._core.autograd.writes_and_views import Viewing, Writing
from tdispatch._core.base.keys import BATCHED_BIT, TAPED_BIT, Device, all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator, Row
from tdispatch._core.kernels.python_kernel import MissingKernel
from tdispatch.errors import MissingKernelError, RegistrationError
from tdispatch.library import registry
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.keys import AUTOGRAD, IMPLICIT
from tdispatch.schema.model import returns_views, writes

_MOST_KEYS_LISTED = 12


def compute_row(op: Operator, device: Device, variant: int) -> Row:
    """`variant` has the bits of the two keys that choose a row: BATCHED and TAPED."""
    with locked():
        while True:  # building a kernel can load a built-in, which is itself a change
            version = registry.version
            registry.check_defined(op)
            if device.backend.closed:
                raise RegistrationError(
                    f"{op.name}: this tensor's backend, {device.backend.name}, was closed"
                )
            is_batched, is_taped = variant & BATCHED_BIT, variant & TAPED_BIT
            row = _batched_row(op, device) if is_batched else _row(op, device, bool(is_taped))
            if version == registry.version:
                op._set_row(device, row, variant)
                return row


def _batched_row(op: Operator, device: Device) -> Row:
    """It ends at vmap's entry. A composite is no rule, so the layers above it see it as ever."""
    from tdispatch.library.batching import entry_at_vmap

    resolver, backend = Resolver(op), device.backend.name
    entry = entry_at_vmap(resolver, backend)
    above = takewhile(lambda layer: layer[0] != AUTOGRAD, all_layers().items())
    entries = [(bit, resolver.at_layer(name, backend)) for name, bit in above]
    layers, built_in = [], []
    for bit, step in [*entries * (entry.origin == IMPLICIT), (BATCHED_BIT, entry)]:
        if (kernel := _build(op, step)) is not None:
            layers.append((bit, kernel))
            built_in += [kernel] * _is_built_in(step)
    return Row(layers, Kernel(), built_in)


def _row(op: Operator, device: Device, is_taped: bool) -> Row:
    resolver, backend = Resolver(op), device.backend.name
    of_backend = registry.backends[backend]
    layers, built_in = [], []
    differentiable = True
    for layer, bit in all_layers().items():
        entry = resolver.at_layer(layer, backend)
        kernel = _build(op, entry)
        if kernel is None and layer == AUTOGRAD:
            kernel, differentiable = NotDifferentiable(), False
        if kernel is not None:
            layers.append((bit, kernel))
            built_in += [kernel] * _is_built_in(entry)
    entry = resolver.at_backend(backend)
    kernel = _build(op, entry)
    if kernel is None:
        keys, why = resolver.keys_with_kernels(), of_backend.why_missing(op)
        error = partial(missing_kernel_error, op.name, backend, keys, why)
        return Row(layers, MissingKernel(error))
    # A composite's views are linked to their bases by the operators that it calls.
    if returns_views(op.schema) and differentiable and entry.origin != IMPLICIT:
        if entry.origin == "fallback":
            kernel = of_backend.keeping_views(op, kernel)
        kernel = Viewing(kernel)
    if writes(op.schema):
        kernel = Writing(kernel)
    kernel = of_backend.guarded(kernel, device)
    if is_taped and not (resolver.is_ours(entry) and resolver.only_calls_operators(entry)):
        from tdispatch._core.autograd.tapes import Taping

        layers.append((TAPED_BIT, Taping(repeats=resolver.is_ours(entry))))
        built_in.append(layers[-1][1])
    return Row(layers, kernel, built_in + [kernel] * _is_built_in(entry))


def _is_built_in(entry: Entry) -> bool:
    return entry.kernel is not None and entry.kernel.built_in


def _build(op: Operator, entry: Entry) -> Kernel | None:
    if entry.kernel is None or entry.kernel.build is None:
        return None
    try:
        return entry.kernel.build(op)
    except RegistrationError as error:  # it came before its operator's schema, and does not fit it
        return MissingKernel(partial(RegistrationError, f"{error} (from {entry.kernel.source})"))


def missing_kernel_error(
    name: str, backend: str, keys: list[str], why: str = ""
) -> MissingKernelError:
    listed = ", ".join(keys[:_MOST_KEYS_LISTED]) + ", ..." * (len(keys) > _MOST_KEYS_LISTED)
    has = f"It has kernels for {listed}" if keys else "It has no kernels at all"
    if backend == "Meta":
        way_out = (
            "If its result's shape does not depend on values, give it a shape function with "
            f"tdispatch.library.register_fake({name!r}, fn)"
        )
    else:
        way_out = f"Register one with tdispatch.library.impl({name!r}, {backend!r})(fn)"
    if why:
        why, way_out = f": {why}", f"{way_out}, or move the tensors with .to_device('cpu')"
    return MissingKernelError(f"{name} has no kernel for {backend}{why}. {has}. {way_out}")
