"""Gradients, spelled as in `torch.autograd`. Each is right, or it is an error."""

from tdispatch.autograd import fallback  # noqa: F401 (registers itself)
from tdispatch.autograd.checking import GradcheckError, gradcheck, gradgradcheck
from tdispatch.autograd.function import Function, once_differentiable
from tdispatch.autograd.passes import backward, grad
from tdispatch.autograd.transforms import jacobian, value_and_grad

__all__ = [
    "Function",
    "GradcheckError",
    "backward",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "jacobian",
    "once_differentiable",
    "value_and_grad",
]
