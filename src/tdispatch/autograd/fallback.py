"""The Autograd key's fallback: the call works, and backward through it raises."""

from typing import NoReturn

from tdispatch._core.autograd.recording import Fallback
from tdispatch.errors import MissingDerivativeError
from tdispatch.library import registry
from tdispatch.library.derivatives.formulas import refusing_hidden
from tdispatch.library.keys import AUTOGRAD
from tdispatch.library.sources import caller


def _no_derivative(name: str) -> NoReturn:
    raise MissingDerivativeError(
        f"{name} has no derivative, so backward can't pass through it. Give it one with "
        f"tdispatch.library.register_derivative({name!r}, <argument>=lambda grad, ...: ...) or "
        "register_autograd, or .detach() its inputs if it is to be a constant"
    )


_kernel = Fallback(_no_derivative)
registry.add_fallback(
    AUTOGRAD,
    registry.Registration("raises in backward", caller(), lambda op: refusing_hidden(op, _kernel)),
)
