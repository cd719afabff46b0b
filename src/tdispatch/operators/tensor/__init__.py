"""The Tensor's methods and Python operators, which are the built-ins under other names."""

from tdispatch.operators.tensor import (  # noqa: F401
    flat_access,
    gradients,
    metadata,
    methods,
    numpy_overrides,
    numpy_ufuncs,
    pickling,
    printing,
    python_operators,
    subscripts,
)
