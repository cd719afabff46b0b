"""What the forward of a `Function` may write, and taking back what it may not."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tdispatch._core.autograd.view_history import check_write, edge_of
from tdispatch._core.base.context import GradMode
from tdispatch._core.base.messages import describe
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.tensors.replayed_views import share_storage
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import AutogradError
from tdispatch.library.derivatives.contexts import Context

# An input, and a function that gives its old value if it has been written.
Watched = list[tuple[Tensor, Callable[[], Tensor | None]]]


def check_writes(cls: type, ctx: Context, watched: Watched, outputs: Any) -> None:
    dirty, returned = ctx._dirty, set(map(id, tensors_in(outputs)))
    for tensor in dirty:
        if id(tensor) not in returned or all(tensor is not given for given, _ in watched):
            raise AutogradError(
                f"{cls.__name__} marked {describe(tensor)} dirty, so it must be an input that "
                "forward returns"
            )
        if tensor.dtype.kind in "fc" and any(tensor is other for other in ctx._constants):
            raise AutogradError(
                f"{cls.__name__} marked one tensor both dirty and non-differentiable. Return None "
                "from backward for a value that has no gradient"
            )
        check_write(cls.__name__, tensor)
    for tensor, old_value in watched:
        declared = any(share_storage(tensor, other) for other in dirty)
        if (
            old_value() is not None
            and not declared
            and tensor.dtype.kind in "fc"
            and (edge_of(tensor) is not None or id(tensor) in returned)
        ):
            raise AutogradError(
                f"the forward of {cls.__name__} wrote to an input. Declare that with "
                "ctx.mark_dirty(x), and return x"
            )


def undo_writes(watched: Watched) -> None:
    """Left as they are, the inputs would have new values and their old histories."""
    with GradMode(False):
        for tensor, old_value in watched:
            if (old := old_value()) is not None:
                with suppress(ValueError):  # a read-only view of the one that was written
                    tensor[...] = old
