"""Where in a program something was registered."""

import contextlib
import inspect
import os
import sys
from types import FrameType
from typing import Any, NamedTuple

from tdispatch.schema.annotations import written_function

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MACHINERY = (
    *(PACKAGE + name + os.sep for name in ("library", "backends")),
    contextlib.contextmanager.__code__.co_filename,  # which runs our own `with` blocks
)


class Source(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        if self.file.startswith(PACKAGE):
            return f"tdispatch/{self.file.removeprefix(PACKAGE)}:{self.line}"
        return f"{self.file}:{self.line}"


def calling_frame(skipped: tuple[str, ...] = _MACHINERY) -> FrameType:
    """The innermost frame that is not the registration machinery's own."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(skipped):
        frame = frame.f_back
    return frame


def caller() -> Source:
    frame = calling_frame()
    return Source(frame.f_code.co_filename, frame.f_lineno)


def users_caller() -> Source:
    """Outside all of our code, not only the machinery."""
    frame = calling_frame((PACKAGE,))
    return Source(frame.f_code.co_filename, frame.f_lineno)


def source_of(fn: Any) -> Source | None:
    """Where a Python function was written; None for any other callable."""
    code = getattr(written_function(fn), "__code__", None)
    if not inspect.iscode(code) or code.co_filename.endswith(".pyx"):  # a path of its build
        return None
    return Source(code.co_filename, code.co_firstlineno)


def name_of(fn: Any) -> str:
    name = getattr(written_function(fn), "__name__", None)
    return name if isinstance(name, str) else type(fn).__name__
