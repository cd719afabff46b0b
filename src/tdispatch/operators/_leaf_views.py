"""Views that were made leaves. They are cut loose from their base, and still share its memory.

A recorded write to the base would change such a leaf with no gradient to show for it. To see
whether it does, the leaves are marked in a twin of the base on the CPU, and the write read there.
"""

from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any
from weakref import WeakValueDictionary, ref

from tdispatch._core.autograd.view_chains import Step, follow, path_of
from tdispatch._core.base.locking import locked
from tdispatch._core.tensors.replayed_views import layout_of
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.errors import AutogradError
from tdispatch.operators._declare import core

_READ_ONLY = ("core::broadcast_to", "core::diagonal", "core::diag")


class _Origin:
    """Where a leaf lies in a base."""

    def __init__(self, base: "_Base", path: list[Step], further: "_Origin | None") -> None:
        self.base, self.path = base, path
        self.further = further  # in the base of that one, if that was made a leaf too


class _Base:
    """`twin` marks at least the leaves that are not `unmarked`."""

    def __init__(self, root: Tensor) -> None:
        self.root = ref(root)
        self.twin: Tensor | None = None
        self.leaves = WeakValueDictionary[_Origin, Tensor]()
        self.unmarked = WeakValueDictionary[_Origin, Tensor]()

    def marked(self, root: Tensor) -> Tensor:
        if self.twin is None:
            with locked():  # so that no child is forked with half a module
                from tdispatch.backends.strided_zeros import zeros_with_strides
            self.unmarked = self.leaves.copy()
            self.twin = wrap(zeros_with_strides(root.shape, root.dtype, layout_of(root)[0]))
        for origin, leaf in self.unmarked.items():
            if leaf.requires_grad:
                part = unwrap(_within(self.twin, origin.path))
                part[...] = 1 + 1j if part.dtype.kind == "c" else 1
        self.unmarked.clear()
        return self.twin


class LeafViews:
    """The bases on one storage that leaves were made of. Each lasts as long as its leaves."""

    def __init__(self) -> None:
        self._bases = WeakValueDictionary[int, _Base]()  # by the id of the tensor
        self._origins: dict[int, tuple[ref[Tensor], _Origin]] = {}  # by the id of a live leaf

    def add(self, root: Tensor, leaf: Tensor) -> None:
        """`leaf` is about to require grad. It is a view of `root`, or no view."""
        _, origin = self._origins.get(id(root), (None, None))
        if leaf is not root:
            base = self._bases.get(id(root))
            if base is None or base.root() is not root:
                base = self._bases[id(root)] = _Base(root)
            origin = _Origin(base, path_of(leaf), _moved(origin, leaf))
            self._origins[id(leaf)] = ref(leaf, partial(self._origins.pop, id(leaf))), origin
        while origin is not None:
            origin.base.leaves[origin] = origin.base.unmarked[origin] = leaf
            origin = origin.further

    def check(self, label: str, root: Tensor, target: Tensor, arguments: tuple[Any, ...]) -> None:
        """Refuse a write to a view of `root` that reaches a leaf. `arguments` are the call's."""
        base = self._bases.get(id(root))
        if base is None or base.root() is not root:
            return
        for _ in range(2):  # again without the marks of leaves that are gone
            if not _reaches_marks(label, base.marked(root), path_of(target), arguments):
                return
            base.twin = None
        raise AutogradError(
            f"{label} would write through its base to a view that was made a leaf with "
            "requires_grad_(). Write inside `with tdispatch.no_grad():`, or make the leaf of "
            "a .copy()"
        )


def _moved(origin: _Origin | None, view: Tensor) -> _Origin | None:
    """The origins of a view, from those of its root."""
    return origin and _Origin(
        origin.base, origin.path + path_of(view), _moved(origin.further, view)
    )


def _is_plain(step: Step) -> bool:
    return bool(step.op.name.startswith("core::") and step.op.name not in _READ_ONLY)


def _within(twin: Tensor, path: list[Step]) -> Tensor:
    """A view that can't be written, or a user's, stands for all of its base."""
    return follow(twin, list(takewhile(_is_plain, path)))


def _reaches_marks(label: str, twin: Tensor, path: list[Step], arguments: tuple[Any, ...]) -> bool:
    written, is_exact = _within(twin, path), all(map(_is_plain, path))
    with suppress(IndexError, TypeError, ValueError):  # the write will say what is wrong
        if is_exact and label == "core::setitem":
            written = core.getitem(written, arguments[1])
        elif is_exact and label in ("core::scatter_", "core::scatter_add_"):
            written = core.gather(written, [core.asarray(i, device="cpu") for i in arguments[1]])
        elif is_exact and label == "core::masked_scatter_":
            written = core.masked_gather(written, core.asarray(arguments[1], device="cpu"))
    return bool(unwrap(written).any())
