"""What the core asks of the packages that are built on it. Each fills in its own when imported."""

from collections.abc import Callable
from typing import Any

# From `backends`.
find_device: Callable[[object], Any]  # the Device that a name stands for
device_types: Callable[[], list[str]]  # all that are known, whether or not they work here
find_backend: Callable[[object], Any]  # the Backend whose array this is, or None
as_kernel: Callable[[Any], Any]  # a callable as a kernel, if it is a library's kernel object

# From `operators`: what the Tensor's slots and the backward pass compute with.
asarray: Callable[..., Any]
new_carved: Callable[[], Any]  # keeps track of one storage's views that were made leaves
shortened: Callable[..., list[Any]]  # fewer steps to the same view
cast: Callable[..., Any]
conj: Callable[..., Any]
copy: Callable[..., Any]
empty: Callable[..., Any]
matmul: Callable[..., Any]
ones: Callable[..., Any]
permute_dims: Callable[..., Any]
real: Callable[..., Any]
sum: Callable[..., Any]
zeros: Callable[..., Any]
