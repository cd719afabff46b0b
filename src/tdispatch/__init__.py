"""PyTorch's operator dispatcher as a small library of its own, over NumPy and CuPy.

Operators are spelled as in the Array API standard, and behave as NumPy's do. Registration is in
`tdispatch.library`, and gradients are in `tdispatch.autograd`.
"""

import typing as _typing

# First, since NumPy takes a tenth longer to import from deep within our own imports.
import numpy as _numpy  # noqa: F401

from tdispatch import _moved  # noqa: F401
from tdispatch import autograd as autograd
from tdispatch import backends as backends
from tdispatch import fft as fft
from tdispatch import library as library
from tdispatch import linalg as linalg
from tdispatch import special as special
from tdispatch import stats as stats
from tdispatch._core.base.context import exclude_keys as exclude_keys
from tdispatch._core.base.context import include_keys as include_keys
from tdispatch._core.base.context import is_grad_enabled as is_grad_enabled
from tdispatch._core.base.keys import Device as Device
from tdispatch._core.base.keys import KeySet as KeySet
from tdispatch._core.calls.result_specs import TensorSpec as TensorSpec
from tdispatch._core.tensors.blocks import empty_cache as empty_cache
from tdispatch._core.tensors.tensor import Tensor as Tensor
from tdispatch._core.threads.pool import get_num_threads as get_num_threads
from tdispatch._core.threads.pool import set_num_threads as set_num_threads
from tdispatch.autograd.grad_mode import enable_grad as enable_grad
from tdispatch.autograd.grad_mode import no_grad as no_grad
from tdispatch.autograd.transforms import checkpoint as checkpoint
from tdispatch.autograd.transforms import grad as grad
from tdispatch.autograd.transforms import hessian as hessian
from tdispatch.autograd.transforms import jacobian as jacobian
from tdispatch.autograd.transforms import jvp as jvp
from tdispatch.autograd.transforms import value_and_grad as value_and_grad
from tdispatch.autograd.transforms import vjp as vjp
from tdispatch.autograd.transforms import vmap as vmap
from tdispatch.backends import register_backend as register_backend
from tdispatch.errors import AutogradError as AutogradError
from tdispatch.errors import ExportError as ExportError
from tdispatch.errors import JitError as JitError
from tdispatch.errors import JitWarning as JitWarning
from tdispatch.errors import MissingKernelError as MissingKernelError
from tdispatch.errors import RegistrationError as RegistrationError
from tdispatch.errors import SchemaError as SchemaError
from tdispatch.errors import VmapError as VmapError
from tdispatch.errors import VmapWarning as VmapWarning
from tdispatch.library.keys import register_key as register_key
from tdispatch.library.namespaces import ops as ops
from tdispatch.library.native_kernels import get_include as get_include
from tdispatch.operators._lazy_families import imported_later as _imported_later
from tdispatch.schema import parse_schema as parse_schema
from tdispatch.tools import opchecks as _opchecks
from tdispatch.tools.bench import benchmark as benchmark
from tdispatch.tools.explanations import explain as explain
from tdispatch.tools.modes import DispatchMode as DispatchMode
from tdispatch.tools.profiler import profile as profile
from tdispatch.tracing import jit as jit
from tdispatch.vector_math import fast_math as fast_math

if _typing.TYPE_CHECKING:
    from tdispatch.operators._signatures import *
    from tdispatch.operators.constants import *
    from tdispatch.operators.data_types import *
    from tdispatch.operators.inspection import *
else:
    from tdispatch.operators import *

# Spelled as in PyTorch, though it is built on packages that come after `library`.
library.opcheck = _opchecks.opcheck

if not _typing.TYPE_CHECKING:
    __getattr__ = _imported_later("tdispatch._spellings", "missing_name")

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

_INTERNAL = ("errors", "operators", "schema", "tools", "tracing", "vector_math")
vars()["__all__"] = [name for name in dir() if name[0] != "_" and name not in _INTERNAL]
