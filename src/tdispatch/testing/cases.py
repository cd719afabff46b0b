"""The built-ins that there are to test, and the `Case` of each."""

import pkgutil
from dataclasses import replace
from functools import cache
from importlib import import_module

import numpy as np

from tdispatch._core.calls.dispatch import Operator
from tdispatch.library import get_operator, registry
from tdispatch.testing import samples
from tdispatch.testing.draws import Draw
from tdispatch.testing.samples import CASES, Call, Case, call


def built_in_names() -> list[str]:
    """Every built-in, without the in-place forms, which are checked with their functional ones."""
    return list(
        dict.fromkeys(
            op.schema.name.removeprefix("core::")
            for op in registry.all_operators()
            if _is_main_form_of_built_in(op, registry.definition_of(op))
        )
    )


def _is_main_form_of_built_in(op: Operator, definition: registry.Definition) -> bool:
    is_built_in = (definition.library.ns, definition.library.kind) == ("core", "DEF")
    return is_built_in and (definition.forms is None or op is definition.forms.functional)


@cache
def _load_samples() -> None:
    for module in pkgutil.iter_modules(samples.__path__):
        import_module(f"{samples.__name__}.{module.name}")


def case_for(name: str) -> Case:
    """An elementwise operator has its samples from its ufunc. Any other names its own."""
    _load_samples()
    if name in CASES:
        return CASES[name]
    ufunc = getattr(get_operator(f"core::{name}").table()["CPU"].kernel, "fn", None)
    if not isinstance(ufunc, np.ufunc):
        raise LookupError(f"core::{name} has no samples: add them in tdispatch/testing/samples/")
    orders = name.startswith(("less", "greater", "maximum", "minimum", "numpy_fm"))
    return Case(name, lambda draw: _elementwise_call(ufunc, draw), ufunc, orders=orders)


# These make a square of a side, or go along it piece by piece.
_COSTLY = ("diag", "einsum", "tril", "triu", "unstack", "linalg_")


def enlarged(case: Case) -> Case:
    """The same with long axes, at which a parallel backend takes other ways, and may race.

    Not where a matrix has several right factors: among many, some are too close to tell apart.
    """

    def sample(draw: Draw) -> Call:
        draw.room = 130 if case.name.startswith(_COSTLY) else 150_000
        return case.sample(draw)

    return case if case.invariant else replace(case, sample=sample)


# Where a real function is defined, if not everywhere.
_DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "sqrt", "power"), (0.2, 3.0)),
    **dict.fromkeys(("arcsin", "arccos", "arctanh", "tan"), (-0.9, 0.9)),
    "arccosh": (1.2, 3.0),
}


def _elementwise_call(ufunc: np.ufunc, draw: Draw) -> Call:
    low, high = _DOMAINS.get(ufunc.__name__, (-3, 3)) if draw.smooth else (-3, 3)
    low = 0 if ufunc.__name__.endswith("_shift") else low  # the standard has no negative shifts
    shape = draw.shape()
    operands = [draw.array(shape, low=low, high=high)]
    if ufunc is np.reciprocal and operands[0].dtype.kind in "biu":
        operands[0][operands[0] == 0] = 1  # or it is an infinity, which C may cast to any integer
    for _ in range(ufunc.nin - 1):
        other = draw.array(draw.broadcastable(shape), draw.other_dtype(), low=low, high=high)
        number = abs(draw.number()) if low >= 0 else draw.number()
        operands.insert(draw.integer(0, 1), number if draw.flag(0.2) else other)
    return call(*operands)
