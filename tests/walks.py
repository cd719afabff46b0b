"""Which built-ins the tests of a mechanism walk.

Some 70 operators are one of SciPy's ufuncs each, and differ only in the loop and the slope. Those
are checked for every one of them. `vmap`, `jit`, threads and the like are checked on a few, unless
TDISPATCH_TEST_ALL is set.
"""

import os

from tdispatch.testing.cases import built_in_names, case_for

# One operand, an order and complex numbers, three operands, two results, and a composite.
REPRESENTATIVES = [f"special_{name}" for name in ("erfcx", "ive", "betainc", "sici", "polygamma")]


def walked_names():
    takes_all = os.environ.get("TDISPATCH_TEST_ALL")
    return [
        name
        for name in built_in_names()
        if takes_all or name in REPRESENTATIVES or not case_for(name).by_scipy
    ]


def portable_names():
    """Those of them that need nothing of a library but the standard."""
    return [name for name in walked_names() if not case_for(name).by_scipy]
