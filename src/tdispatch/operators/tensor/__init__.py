"""The Tensor's methods and Python operators, which are the built-ins under other names."""

from tdispatch.operators.tensor import gradients, methods, subscripts  # noqa: F401
