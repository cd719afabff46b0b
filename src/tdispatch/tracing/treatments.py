"""What a tracer makes of each backend kernel. That follows from the registry, as tables do."""

from tdispatch._core.base.keys import Device
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.jit.tracer import Treatment
from tdispatch.library import keys, registry
from tdispatch.library.entries import Entry, Resolver
from tdispatch.library.sources import PACKAGE

_COMPOSITES = (keys.IMPLICIT, keys.EXPLICIT, keys.NON_FUNCTIONAL)


def treatment_of(op: Operator, device: Device) -> Treatment:
    """It is kept on the operator, until the registry changes."""
    version, known = vars(op).get("_treatments", (-1, {}))
    if version != registry.version:
        _, known = vars(op)["_treatments"] = registry.version, {}
    if device not in known:
        known[device] = _treatment_of(op, device)
    treatment: Treatment = known[device]
    return treatment


def _treatment_of(op: Operator, device: Device) -> Treatment:
    resolver = Resolver(op)
    entry = resolver.at_backend(device.backend.name)
    if entry.kernel is None or not _is_ours(resolver, entry):
        return Treatment.USERS
    is_noted = isinstance(entry.kernel.fn, Kernel) and entry.kernel.fn.is_noted
    if is_noted and device.type == "cpu":
        return Treatment.LOWERED
    if entry.origin in _COMPOSITES:
        is_whole = entry.kernel.takes_arrays or op.name == "core::transfer"  # which moves arrays
        return Treatment.WHOLE if is_whole else Treatment.THROUGH
    return Treatment.WHOLE


def _is_ours(resolver: Resolver, entry: Entry) -> bool:
    """Whether the kernel is known to do nothing but compute its results."""
    assert entry.kernel is not None
    if entry.origin == "kernel" and entry.key not in resolver.stacks:  # an adapter made it
        return resolver.stacks[keys.PORTABLE][-1].built_in
    if entry.origin == "fallback":
        on_cpu = resolver.at_backend("CPU").kernel
        return entry.kernel.source.file.startswith(PACKAGE) and bool(on_cpu and on_cpu.built_in)
    return entry.kernel.built_in


def autograd_code(op: Operator, device: Device) -> object:
    """What holds the user's functions that run at the Autograd key, which a tracer sees through."""
    kernel = Resolver(op).at_layer(keys.AUTOGRAD, device.backend.name).kernel
    return kernel and kernel.build
