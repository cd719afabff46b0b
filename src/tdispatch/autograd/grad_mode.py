"""`no_grad` and `enable_grad`, as blocks and as decorators."""

from tdispatch._core.base.context import GradMode
from tdispatch._core.base.decorating import DecoratingScope


class _GradMode(GradMode):
    _enabled: bool

    def __init__(self) -> None:
        super().__init__(self._enabled)


class no_grad(DecoratingScope, _GradMode):
    """Within this block, or the function that it decorates, calls are not recorded."""

    _enabled = False


class enable_grad(DecoratingScope, _GradMode):
    """Within this block, or the function that it decorates, calls are recorded again."""

    _enabled = True
