"""Views that were made leaves. They are cut loose from their base, and still share its memory.

A recorded write to the base would change such a leaf with no gradient to show for it.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np

from tdispatch._core import services
from tdispatch._core.exchange import unwrap, wrap
from tdispatch._core.tensor import Tensor
from tdispatch._core.view_paths import Step, follow, path_of
from tdispatch._core.windows import layout_of
from tdispatch.errors import AutogradError
from tdispatch.library import registry


class _Origin:
    def __init__(self, root: Tensor, view: Tensor) -> None:
        self.root, self.path = ref(root), path_of(view)


_Carved = WeakValueDictionary[_Origin, Tensor]


def carve(carved: _Carved | None, root: Tensor, view: Tensor) -> _Carved:
    """Adds a view to those of its storage."""
    carved = _Carved() if carved is None else carved
    carved[_Origin(root, view)] = view
    return carved


def check_carved(
    carved: _Carved, label: str, root: Tensor, target: Tensor, part_of: Callable[..., Any] | None
) -> None:
    leaves = [(origin.path, leaf) for origin, leaf in carved.items() if origin.root() is root]
    if leaves and root.device != "cpu":
        twin = _twin(root)
        target = _on_twin(twin, path_of(target))
        leaves = [(path, _on_twin(twin, path)) for path, _ in leaves]
    for _, leaf in leaves:
        written = target if part_of is None else part_of(target)
        if np.shares_memory(unwrap(written), unwrap(leaf)):
            raise AutogradError(
                f"{label} would write through its base to a view that was made a leaf with "
                "requires_grad_(). Write inside `with tdispatch.no_grad():`, or make the leaf of "
                "a .copy()"
            )


def _twin(root: Tensor) -> Tensor:
    """Laid out alike on the CPU, where addresses show what overlaps."""
    with registry.lock:  # so that no child is forked with half a module
        from tdispatch.backends.host_fallback import zeros_with_strides

    return wrap(zeros_with_strides(root.shape, root.dtype, layout_of(root)[0]))


def _on_twin(twin: Tensor, path: list[Step]) -> Tensor:
    """A user's view may have no kernel for the CPU, and then stands for all."""
    return follow(twin, path) if all(step.op.name.startswith("core::") for step in path) else twin


services.carve, services.check_carved = carve, check_carved
