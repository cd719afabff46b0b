"""Which errors are a backend saying that it can't do something, and what it lacks.

An error is told by its class and by where it was raised, never by its text.
"""

import traceback
from collections.abc import Sequence
from typing import NamedTuple

from tdispatch._core.base.dtypes import NAMES
from tdispatch.backends.backend import Backend
from tdispatch.errors import MissingDtypeError
from tdispatch.testing.checks import sample_of, subject_of
from tdispatch.testing.outcomes import has_complex


class Cause(NamedTuple):
    """Why an operator is refused, in words that others may share."""

    words: str
    dtypes: frozenset[str] = frozenset()

    def __str__(self) -> str:
        names = [name for name in (*NAMES, "complex") if name in self.dtypes]
        return f"{self.words} {', '.join(names)}".rstrip()

    def covers(self, other: "Cause") -> bool:
        return self.words == other.words and self.dtypes >= other.dtypes


NO_DTYPE = Cause("for a dtype that the device lacks")


def is_clear_refusal(error: Exception) -> bool:
    return isinstance(error, NotImplementedError | MissingDtypeError) or is_not_held(error)


def is_not_held(error: Exception) -> bool:
    """Whether a bare backend's `from_host` turned an array down, as one for matrices alone may.

    A library with a namespace has to hold every shape.
    """
    return isinstance(error, TypeError | ValueError) and _from_host_of(error, bare=True)


def is_dtype_not_held(error: Exception) -> bool:
    """The same for a small array, which any backend may turn down for its dtype."""
    return isinstance(error, MissingDtypeError) or (
        isinstance(error, TypeError | ValueError | NotImplementedError)
        and _from_host_of(error, bare=False)
    )


def _from_host_of(error: Exception, bare: bool) -> bool:
    return any(
        frame.f_code is Backend.from_host.__code__
        and (not bare or frame.f_locals["self"].xp is None)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def most_telling(refusals: Sequence[Exception]) -> Exception:
    """One that concerns the operator, if there is one, rather than the arrays that it was given."""
    return min(refusals, key=is_not_held)


def cause_of(refusals: Sequence[Exception], valid: int) -> Cause:
    """What these refusals of one operator have in common."""
    own = [refusal for refusal in refusals if not is_not_held(refusal)]
    if not own:
        return Cause("for arrays that the device can't hold")
    if not any(isinstance(refusal, NotImplementedError) for refusal in own):
        return NO_DTYPE
    if not valid and not any(refusal.__cause__ for refusal in own):  # no library has had a say
        return Cause("with no kernel, or no function in the library")
    plain = [refusal for refusal in own if not subject_of(refusal)]
    if not plain:
        return Cause("only in a gradient, or in the out= or in-place form")
    return Cause("in calls with", frozenset(map(_dtype_of, plain)))


def _dtype_of(refusal: Exception) -> str:
    """The dtype under test, unless a complex operand has overruled it."""
    sample = sample_of(refusal)
    assert sample is not None
    is_complex = sample.dtype.startswith("complex") or has_complex(sample())
    return "complex" if is_complex else sample.dtype
