"""Changes that happen whole or not at all, though Ctrl-C can strike between any two steps.

A change is noted before it is made, as a function that undoes it. That function must be harmless
if the change was never made or only in part, and if it has run before. Then no step is unsafe.
"""

from collections.abc import Callable

from tdispatch._core.autograd.gc_hiding import expect_cycles
from tdispatch._core.base.locking import locked


class Journal:
    """How to undo some changes, the newest last."""

    def __init__(self) -> None:
        self._undos: list[Callable[[], object]] = []

    def note(self, undo: Callable[[], object]) -> None:
        """Call it within `atomically`, and before the change."""
        self._undos.append(undo)

    def atomically(self, change: Callable[[], object]) -> None:
        """Run `change` under the lock. If it raises, undo what it has noted here."""
        with locked():
            kept = len(self._undos)
            try:
                change()
            except BaseException:
                self.undo(kept)
                raise

    def undo(self, kept: int = 0) -> None:
        """Undo all but the first `kept`. One Ctrl-C waits for that; a second leaves the rest."""
        with locked():
            try:
                self._unwind(kept)
            except BaseException:
                self._unwind(kept)
                raise

    def _unwind(self, kept: int) -> None:
        undos = self._undos
        while len(undos) > kept:
            undo = undos[-1]
            undo()
            expect_cycles()  # a formula may now be held only by the graphs that it refers to
            if undos and undos[-1] is undo:  # a finalizer may have been here meanwhile
                del undos[-1]
