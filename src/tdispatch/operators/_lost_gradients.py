"""Saying which library's function was about to turn a tensor into an ndarray, and what to call."""

import sys
from importlib import import_module
from itertools import dropwhile, takewhile
from types import FrameType, FunctionType

import numpy as np

from tdispatch._core.base.locking import locked
from tdispatch._core.base.packages import package_of
from tdispatch.library.authors import is_another_librarys

_OURS = ("fft", "linalg", "special", "stats")  # these have the names of SciPy's
# Ours of the same name would give another result.
_SPELLED_OTHERWISE = {
    "scipy.linalg.cholesky": "linalg.cholesky(a, upper=not lower)",
    "scipy.linalg.qr": "linalg.qr(a, mode='complete'), or with 'reduced' for 'economic',",
}
_BY_SPARSE_TENSOR = (
    "make the matrix a tensor, as in tdispatch.asarray(A) @ x, and solve by tdispatch.linalg.solve"
)
_ELSE = "write it with tdispatch's operators, or wrap it by custom_op and give it a derivative"


def _library_frames() -> list[FrameType]:
    """Those between the user's line and the conversion, the outermost first."""
    frames = [sys._getframe(1)]
    while frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    outside = dropwhile(lambda f: package_of(f.f_globals.get("__name__")) == "tdispatch", frames)
    theirs = takewhile(lambda f: is_another_librarys(f.f_globals.get("__name__")), outside)
    return list(theirs)[::-1]


def _public(module: object, name: str) -> str:
    """Such as "scipy.linalg.det" for `det` in "scipy.linalg._basic"."""
    parts = str(module).split(".")
    count = next((i for i, part in enumerate(parts) if part.startswith("_")), len(parts))
    return ".".join([*parts[:count], name])


def _name_of(frame: FrameType) -> str | None:
    """What the user called, or None for a decorator's wrapper or anything private."""
    code, module = frame.f_code, frame.f_globals.get("__name__")
    is_constructor = code.co_name in ("__init__", "__call__")
    if "<" in code.co_qualname or (code.co_name.startswith("_") and not is_constructor):
        return None
    name, owner = code.co_qualname, frame.f_locals.get("self")
    if owner is not None and str(module).startswith("scipy.stats"):
        kind = type(getattr(owner, "dist", owner)).__name__  # a frozen distribution holds its kind
        name = f"{kind.removesuffix('_gen').removesuffix('_frozen')}.{code.co_name}"
    return _public(module, name.removesuffix(f".{code.co_name}") if is_constructor else name)


def _wrapped_by(frame: FrameType) -> str | None:
    """The function that a decorator's wrapper is about to call. A method has to wait for `self`."""
    for value in map(frame.f_locals.get, frame.f_code.co_freevars):
        if isinstance(value, FunctionType) and value.__qualname__.isidentifier():
            return None if value.__name__[0] == "_" else _public(value.__module__, value.__name__)
    return None


def _replacement(name: str) -> str:
    """How to keep the gradient, for a function such as "scipy.stats.norm.logpdf"."""
    package, module, *path = [*name.split("."), ""]
    if name in _SPELLED_OTHERWISE:
        return f"call tdispatch.{_SPELLED_OTHERWISE[name]} instead"
    if package != "scipy" or module not in _OURS or len(path) < 2:
        return _ELSE
    with locked():
        family = import_module(f"tdispatch.operators.{module}")
    if path[0] not in family.__all__ or (
        path[1] and not hasattr(getattr(family, path[0]), path[1])
    ):
        return _ELSE
    has_other_options = module == "fft" or (module == "linalg" and hasattr(np.linalg, path[0]))
    mind = ", which has NumPy's arguments and results" * (has_other_options and path[0] != "lstsq")
    return f"call tdispatch.{name.removeprefix('scipy.')} instead{mind}"


def explain_conversion() -> tuple[str, str]:
    """What would lose the gradient, and how to keep it."""
    for frame in _library_frames():
        if str(frame.f_globals.get("__name__")).startswith("scipy.sparse."):
            return "scipy.sparse, which takes a tensor for an ndarray,", _BY_SPARSE_TENSOR
        if name := _name_of(frame) or _wrapped_by(frame):
            return f"{name}, which turns its arguments into ndarrays,", _replacement(name)
    return "np.asarray(x)", "tdispatch.asarray keeps it, also for a list, as does tdispatch.numpy"
