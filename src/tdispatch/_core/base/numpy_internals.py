"""Whether to reach past NumPy's public calls, to its tables of C loops and its private ufuncs.

They are what makes a small call quick, and a new major version may change how they must be called.
So each use asks here, and is ready to get nothing and to make the public call.
"""

import os

import numpy as np

KNOWN_MAJOR_VERSION = "2"

USABLE = np.__version__.partition(".")[0] == KNOWN_MAJOR_VERSION and (
    os.environ.get("TDISPATCH_PUBLIC_NUMPY", "") in ("", "0")
)


def private_ufunc(path: str) -> np.ufunc | None:
    """The ufunc at this dotted path under `numpy`, if it is there and may be used."""
    found: object = np if USABLE else None
    for name in path.split("."):
        found = getattr(found, name, None)
    return found if isinstance(found, np.ufunc) else None
