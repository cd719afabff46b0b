"""What a tracer makes of each backend kernel. That follows from the registry, as tables do."""

from tdispatch._core.base.keys import Device
from tdispatch._core.calls.dispatch import Operator
from tdispatch._core.jit.tracer import Treatment
from tdispatch.library import keys, registry
from tdispatch.library.entries import Resolver, is_noted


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
    if entry.kernel is None or not resolver.is_ours(entry):
        return Treatment.USERS
    if is_noted(entry.kernel) and device.type == "cpu":
        return Treatment.LOWERED
    return Treatment.THROUGH if resolver.only_calls_operators(entry) else Treatment.WHOLE


def layers_code(op: Operator, device: Device) -> object:
    """What holds the user's functions at Autograd's key and vmap's, which a tracer sees through."""
    resolver = Resolver(op)
    entries = (resolver.at_layer(keys.AUTOGRAD, device.backend.name), resolver.registered_rule())
    return tuple(entry.kernel.build for entry in entries if entry and entry.kernel)
