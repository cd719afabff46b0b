"""The Tensor's methods and Python operators, which are the built-ins under other names."""

from tdispatch.operators.tensor import (  # noqa: F401
    gradients,
    methods,
    pickling,
    printing,
    protocols,
    subscripts,
    syntax,
)
