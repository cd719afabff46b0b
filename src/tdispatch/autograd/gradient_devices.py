"""The gradients that no formula gives, seeds and zeros: where they are, and what they hold."""

from tdispatch._core.base.context import GradMode
from tdispatch._core.base.keys import Device, as_device
from tdispatch._core.tensors.tensor import Tensor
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


def restricted(given: Tensor, like: Tensor) -> Tensor:
    """Only what `like` can vary in, as a sparse tensor does in its stored entries."""
    restrict = like.device.backend.restrict
    if restrict is None:
        return given
    with GradMode(True, force=True):  # the pass may be recorded, whatever the mode is now
        found: Tensor = restrict(given, like.detach())
    return found
