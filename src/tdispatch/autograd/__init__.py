"""Gradients, spelled as in `torch.autograd`. Each is right, or it is an error."""

import typing as _typing
from importlib import import_module as _import_module

from tdispatch._core.base.locking import locked as _locked
from tdispatch.autograd import fallback  # noqa: F401 (registers itself)
from tdispatch.autograd.passes import backward, grad
from tdispatch.autograd.transforms import jacobian, value_and_grad

__all__ = [
    "Function",
    "GradcheckError",
    "backward",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "jacobian",
    "once_differentiable",
    "value_and_grad",
]

if _typing.TYPE_CHECKING:
    from tdispatch.autograd.checking import GradcheckError, gradcheck, gradgradcheck
    from tdispatch.autograd.function import Function, once_differentiable
else:
    # Imported when first used, which keeps `import tdispatch` quick.
    _LATER = {
        "checking": ("GradcheckError", "gradcheck", "gradgradcheck"),
        "function": ("Function", "once_differentiable"),
    }

    def __getattr__(name: str) -> object:
        for home, names in _LATER.items():
            if name == home or name in names:
                with _locked():  # so that no child is forked with half a module
                    module = _import_module(f"{__name__}.{home}")
                return module if name == home else globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list({*globals(), *__all__, *_LATER})
