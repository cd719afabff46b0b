"""Kernels that are written once for every Array API library."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any


class Portable:
    """`fn(xp, *arguments)`, or the name of a function of the standard that does the same.

    `promotes` names the arguments that are cast to the first result's dtype beforehand. For a view,
    `inverse(xp, base, value, *arguments)` returns the base as it is after a write to the view.
    """

    def __init__(
        self,
        fn: str | Callable[..., Any],
        promotes: tuple[str, ...] = (),
        inverse: Callable[..., Any] | None = None,
    ) -> None:
        self.fn, self.promotes, self.inverse = fn, promotes, inverse
        self.name = f"xp.{fn}" if isinstance(fn, str) else fn.__name__

    def bound_to(self, xp: Any) -> Callable[..., Any]:
        if isinstance(self.fn, str):
            function: Callable[..., Any] = attrgetter(self.fn)(xp)
            return function
        return partial(self.fn, xp)
