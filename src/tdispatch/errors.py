"""The exceptions of tdispatch's own."""

from collections.abc import Iterable


class SchemaError(ValueError):
    """A schema that does not parse, or that parses and means nothing."""


class RegistrationError(RuntimeError):
    """A definition, kernel, key or backend that can't be registered, or that was closed."""


class MissingKernelError(NotImplementedError):
    """An operator was called on a backend for which it has no kernel."""


class DeclinedError(MissingKernelError, TypeError):
    """An operator has kernels for a call's backend, and none of them takes the call."""


class MissingDtypeError(TypeError):
    """A backend can't hold a dtype."""


class MissingFunctionError(MissingKernelError, AttributeError):
    """A backend's library lacks a function of the Array API standard."""


class MissingLoopError(MissingKernelError, MissingDtypeError):
    """A backend's library has a function and a dtype, but not the one for the other."""


class AutogradError(RuntimeError):
    """A gradient that would otherwise be wrong or missing."""


class MissingDerivativeError(AutogradError):
    """Backward reached a call that was given no derivative."""


class ExportError(AutogradError, BufferError):
    """The refusal of a buffer or of DLPack, whose consumers know only BufferError."""

    __module__ = "tdispatch"


class JitError(RuntimeError):
    """A function can't be replayed, and was jitted with `strict=True`."""

    __module__ = "tdispatch"


class JitWarning(UserWarning):
    """A jitted function can't be replayed, so it just runs."""

    __module__ = "tdispatch"


class VmapError(RuntimeError):
    """Something that a loop over the examples could do, and one call for them all can't."""

    __module__ = "tdispatch"


class VmapWarning(UserWarning):
    """An operator has no batching rule, so `vmap` calls it once for each example."""

    __module__ = "tdispatch"


class OpCheckError(AssertionError):
    """An operator failed one of `opcheck`'s checks."""

    __module__ = "tdispatch.library"


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence to append to a message, with the nearest known names; empty if none is near."""
    import difflib

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=3)
    if not nearest:
        return ""
    return f" Did you mean {' or '.join(repr(prefix + by_lower_case[match]) for match in nearest)}?"
