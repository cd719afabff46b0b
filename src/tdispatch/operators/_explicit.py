"""Built-ins that are computed with other operators, but differentiated by their own formula."""

from collections.abc import Callable

from tdispatch.library import keys
from tdispatch.library.kernels import registration_of
from tdispatch.library.operators import OverloadPacket
from tdispatch.library.sources import source_of
from tdispatch.operators._declare import Derivative, Function, declare, define, differentiate, lib


def explicit(
    schema: str, *, derivative: Derivative, keep_scalars: bool = False
) -> Callable[[Function], OverloadPacket]:
    """Like `composite`, for a function whose steps have a costly or an unstable gradient."""

    def decorate(fn: Function) -> OverloadPacket:
        def register() -> None:
            op, source = define(schema), source_of(fn) or lib._source()
            kernel = registration_of(fn, source, arrays=False, keep_scalars=keep_scalars)
            lib.impl(op, kernel, keys.EXPLICIT)
            differentiate(op, derivative)

        return declare(schema.partition("(")[0], fn.__doc__, register)

    return decorate
