"""PyTorch's operator dispatcher as a small library of its own, over NumPy and CuPy.

Operators are spelled as in the Array API standard, and behave as NumPy's do. Registration is in
`tdispatch.library`, and gradients are in `tdispatch.autograd`.
"""

from tdispatch import autograd, backends, library, operators
from tdispatch._core.context import exclude_keys, include_keys, is_grad_enabled
from tdispatch._core.keys import Device, KeySet
from tdispatch._core.outputs import TensorSpec
from tdispatch._core.tensor import Tensor
from tdispatch.autograd.grad_mode import enable_grad, no_grad
from tdispatch.backends import register_backend
from tdispatch.errors import AutogradError, MissingKernelError, RegistrationError, SchemaError
from tdispatch.library.keys import register_key
from tdispatch.library.namespaces import ops
from tdispatch.operators import *  # noqa: F403
from tdispatch.schema import parse_schema
from tdispatch.tools.modes import DispatchMode

__version__ = "0.1.0"

__all__ = [
    "AutogradError",
    "Device",
    "DispatchMode",
    "KeySet",
    "MissingKernelError",
    "RegistrationError",
    "SchemaError",
    "Tensor",
    "TensorSpec",
    "autograd",
    "backends",
    "enable_grad",
    "exclude_keys",
    "include_keys",
    "is_grad_enabled",
    "library",
    "no_grad",
    "ops",
    "parse_schema",
    "register_backend",
    "register_key",
]
__all__ += operators.__all__
