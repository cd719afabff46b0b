"""SciPy, which is optional, and is imported by the first call that needs it."""

from importlib import import_module
from typing import Any

from tdispatch._core.base.locking import locked


def from_scipy(module: str, needed_by: str) -> Any:
    """`scipy.<module>`, or an error that names the function of ours that needs it."""
    try:
        with locked():
            return import_module(f"scipy.{module}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{needed_by} needs SciPy. Install it with: pip install scipy", name="scipy"
        ) from error
