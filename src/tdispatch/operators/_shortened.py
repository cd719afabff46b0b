"""Composites whose common case is compiled."""

from collections.abc import Callable

from tdispatch._core.dispatch import Kernel
from tdispatch._core.shortcuts import Shortcut
from tdispatch.library import keys
from tdispatch.library.kernels import registration_of
from tdispatch.library.operators import Operator, OverloadPacket
from tdispatch.operators._declare import Function, declare, define, lib


def shortened(
    schema: str, shortcut: Shortcut, target: OverloadPacket
) -> Callable[[Function], OverloadPacket]:
    """`composite` with `keep_scalars`, for a function that mostly just calls `target`."""

    def decorate(fn: Function) -> OverloadPacket:
        def register() -> None:
            general = registration_of(fn, lib._source(), arrays=False, keep_scalars=True)

            def build(op: Operator) -> Kernel:
                assert general.build is not None
                return shortcut.kernel(target, general.build(op))

            lib.impl(define(schema), general._replace(build=build), keys.IMPLICIT)

        return declare(fn.__name__, fn.__doc__, register)

    return decorate
