"""Defining operators and registering their kernels, spelled as in `torch.library`."""

from collections.abc import Callable as _Callable

from tdispatch.errors import OpCheckError
from tdispatch.library import operators as _operators
from tdispatch.library.custom_ops import custom_op
from tdispatch.library.kernels import fallthrough_kernel
from tdispatch.library.libraries import Library
from tdispatch.library.native_kernels import native
from tdispatch.library.operators import get_operator
from tdispatch.library.register_functions import (
    define,
    get_kernel,
    impl,
    register_autograd,
    register_derivative,
    register_fake,
    register_kernel,
    register_vmap,
)
from tdispatch.library.structured_ops import elementwise, structured
from tdispatch.schema import infer_schema

for _name in _operators.REGISTRARS:
    setattr(_operators.Operator, _name, globals()[_name])

# `tdispatch` fills this in, from `tools`.
opcheck: _Callable[..., dict[str, object]]

__all__ = [
    "Library",
    "OpCheckError",
    "custom_op",
    "define",
    "elementwise",
    "fallthrough_kernel",
    "get_kernel",
    "get_operator",
    "impl",
    "infer_schema",
    "native",
    "opcheck",
    "register_autograd",
    "register_derivative",
    "register_fake",
    "register_kernel",
    "register_vmap",
    "structured",
]
