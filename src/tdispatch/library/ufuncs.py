"""The operators that users have made of ufuncs, so that a call of the ufunc can reach them."""

import numpy as np

from tdispatch.library.journals import Journal

_names: dict[np.ufunc, list[str]] = {}  # the newest last


def note_operator(ufunc: np.ufunc, name: str, journal: Journal) -> None:
    def remove() -> None:
        if others := [other for other in _names.get(ufunc, ()) if other != name]:
            _names[ufunc] = others
        else:
            _names.pop(ufunc, None)

    journal.note(remove)
    _names[ufunc] = [*_names.get(ufunc, ()), name]


def operator_made_from(ufunc: np.ufunc) -> str | None:
    """The name of the newest whose library is open."""
    return next(reversed(_names.get(ufunc, ())), None)
