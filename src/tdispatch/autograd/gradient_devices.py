"""Where the gradients that no formula gives are made: seeds, and zeros."""

from tdispatch._core.base.keys import Device, as_device
from tdispatch.library.entries import Resolver
from tdispatch.library.namespaces import ops


def gradient_device(device: Device) -> Device:
    """That of the tensor, but the CPU for a backend that mixes with it and can't make zeros itself.

    Such a one may be lossy, as a quantized one is, and a sum of gradients must not pass through it.
    """
    if not device.backend.mixes_with_cpu:
        return device
    zeros = Resolver(ops.core.zeros.default).at_backend(device.backend.name)
    return device if zeros.origin == "kernel" else as_device(None)
