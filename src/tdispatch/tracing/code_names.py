"""The names that a function's code uses, and what for."""

import dis
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple


class Use(IntEnum):
    NONE = 0
    WRITE = 1  # only stored, or as in `log.append(x)`, so a list's items don't matter
    READ = 2


class Names(NamedTuple):
    variables: dict[str, Use]  # globals, and those of the closure
    attributes: dict[str, Use]
    imports: set[str]  # a relative one begins with its dots
    phrases: set[str]  # such as "random.seed", "Random()" for a bare call, and "type(x)"


_VARIABLES = ("GLOBAL", "NAME", "DEREF", "CLASSDEREF", "FROM_DICT_OR_DEREF", "FROM_DICT_OR_GLOBALS")
_ATTRIBUTES = ("ATTR", "METHOD", "SUPER_ATTR", "FROM")
_FILLERS = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL")


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    """With those of the functions within it. A string may be an attribute, for `getattr`."""
    names = Names({}, {}, set(), set())
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    for position, (step, following) in enumerate(pairwise(steps)):
        action, _, what = step.opname.partition("_")
        is_named = what in _VARIABLES or (what in _ATTRIBUTES and isinstance(step.argval, str))
        if step.opname == "IMPORT_NAME":
            names.imports.add("." * steps[position - 2].argval + step.argval)
        elif is_named and action in ("LOAD", "STORE", "DELETE", "IMPORT"):
            is_got_from = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
            writes = action in ("STORE", "DELETE") or (is_got_from and following.argval == "append")
            uses = names.variables if what in _VARIABLES else names.attributes
            _raise_to(uses, {step.argval: Use.WRITE if writes else Use.READ})
            if is_got_from:
                names.phrases.add(f"{step.argval}.{following.argval}")
            elif following.opname == "CALL" and not following.arg:
                names.phrases.add(f"{step.argval}()")
            elif step.argval == "type" and _is_bare_argument(steps[position + 1 : position + 4]):
                names.phrases.add("type(x)")
    constants = list(code.co_consts)
    for constant in constants:
        if isinstance(constant, CodeType):
            inner = names_in(constant)
            _raise_to(names.variables, inner.variables)
            _raise_to(names.attributes, inner.attributes)
            names.imports.update(inner.imports)
            names.phrases.update(inner.phrases)
        elif isinstance(constant, tuple | frozenset):
            constants.extend(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            names.attributes[constant] = Use.READ
    return names


def _is_bare_argument(steps: list[dis.Instruction]) -> bool:
    """Whether these ask for a variable's type, and not for that of `self`, nor for its name."""
    return len(steps) == 3 and steps[0].argval != "self" and steps[2].argval != "__name__"


def _raise_to(uses: dict[str, Use], more: dict[str, Use]) -> None:
    for name, use in more.items():
        uses[name] = max(use, uses.get(name, Use.NONE))
