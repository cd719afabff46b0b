"""The names that a function's code uses, and what for."""

import dis
from enum import IntEnum
from functools import lru_cache
from types import CodeType
from typing import NamedTuple


class Use(IntEnum):
    """Each needs all that those before it need."""

    NONE = 0
    APPEND = 1  # only as in `log.append(x)`, so a list's items don't matter
    STORE = 2
    READ = 3


class Names(NamedTuple):
    variables: dict[str, Use]  # globals, and those of the closure
    attributes: dict[str, Use]
    imports: set[str]


_VARIABLES = ("GLOBAL", "NAME", "DEREF", "CLASSDEREF", "FROM_DICT_OR_DEREF", "FROM_DICT_OR_GLOBALS")
_ATTRIBUTES = ("ATTR", "METHOD", "SUPER_ATTR", "FROM")


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    """With those of the functions within it. A string may be an attribute, for `getattr`."""
    names = Names({}, {}, set())
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        action, _, what = step.opname.partition("_")
        use = Use.STORE if action in ("STORE", "DELETE") else Use.READ
        if use is Use.READ and following.argval == "append" and "CONST" not in following.opname:
            use = Use.APPEND
        if step.opname == "IMPORT_NAME":
            names.imports.add(step.argval)
        elif what in _VARIABLES and action in ("LOAD", "STORE", "DELETE"):
            _raise_to(names.variables, {step.argval: use})
        elif what in _ATTRIBUTES and isinstance(step.argval, str):
            _raise_to(names.attributes, {step.argval: use})
    constants = list(code.co_consts)
    for constant in constants:
        if isinstance(constant, CodeType):
            inner = names_in(constant)
            _raise_to(names.variables, inner.variables)
            _raise_to(names.attributes, inner.attributes)
            names.imports.update(inner.imports)
        elif isinstance(constant, tuple | frozenset):
            constants.extend(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            names.attributes[constant] = Use.READ
    return names


def _raise_to(uses: dict[str, Use], more: dict[str, Use]) -> None:
    for name, use in more.items():
        uses[name] = max(use, uses.get(name, Use.NONE))
