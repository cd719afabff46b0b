"""What the lower packages ask of those that are built on them, and so can't import.

`operators._upcalls` gives them all, in one call of `bind`.
"""

import sys
from collections.abc import Callable
from typing import Any

# From `autograd` and `backends`.
find_device: Callable[[object], Any]  # the Device that a name stands for
device_types: Callable[[], list[str]]  # all that are known, whether or not they work here
find_backend: Callable[[object], Any]  # the Backend whose array this is, or None
gradient_device: Callable[[Any], Any]  # where a gradient of zeros for a tensor there is made
as_kernel: Callable[[Any], Any]  # a callable as a kernel, if it is a library's kernel object

# From `operators`, for Cython alone. Python code calls `ops.core`.
new_leaf_views: Callable[[], Any]  # keeps track of one storage's views that were made leaves
shortened: Callable[..., list[Any]]  # fewer steps to the same view
explain_conversion: Callable[[], tuple[str, str]]  # who makes an ndarray, and the way around
asarray: Callable[..., Any]
broadcast_to: Callable[..., Any]
cast: Callable[..., Any]
conj: Callable[..., Any]
copy: Callable[..., Any]
empty: Callable[..., Any]
matmul: Callable[..., Any]
matrix_transpose: Callable[..., Any]
ones: Callable[..., Any]
permute_dims: Callable[..., Any]
real: Callable[..., Any]
reshape: Callable[..., Any]
sum: Callable[..., Any]
zeros: Callable[..., Any]


def bind(**functions: Callable[..., Any]) -> None:
    """Give each name above its function. One that is missing fails here, and so at import."""
    if wrong := functions.keys() ^ sys.modules[__name__].__annotations__.keys():
        raise TypeError(f"upcalls that are missing or unknown: {', '.join(sorted(wrong))}")
    globals().update(functions)
