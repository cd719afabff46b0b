"""`DispatchMode`: a block within which every operator goes through your method."""

from typing import Any

from tdispatch._core.layers.modes import ModeFallback, ModeScope
from tdispatch.library import registry
from tdispatch.library.keys import MODE
from tdispatch.library.sources import caller


class DispatchMode(ModeScope):
    """Subclass it with `__dispatch__`, and use an instance in a `with` block.

    A mode runs beneath Autograd, so it sees the same operators whether or not they are recorded,
    and those of backward too. Modes stack, and belong to the thread or task that entered them.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "__torch_dispatch__") and cls.__dispatch__ is DispatchMode.__dispatch__:
            raise TypeError(
                f"{cls.__name__} has __torch_dispatch__, which would never be called. "
                "Here the method is __dispatch__(self, op, args, kwargs)"
            )

    def __dispatch__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Gets every argument, defaults included. Calls made here go to the next mode out."""
        return op(*args, **kwargs)


registry.add_fallback(
    MODE, registry.Registration("the innermost mode", caller(), lambda _op: ModeFallback())
)
