"""What is known about each built-in for testing it: how to call it, and what NumPy would give."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tdispatch.library import get_operator, registry
from tdispatch.testing.draws import Draw

Function = Callable[..., Any]


class Call(NamedTuple):
    """Arguments, with ndarrays where the operator gets tensors."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def call(*args: Any, **kwargs: Any) -> Call:
    return Call(args, kwargs)


@dataclass(frozen=True)
class Case:
    """One built-in, by its name without `core::`.

    - `sample(draw)` makes a call, which NumPy may refuse; then the operator must too.
    - `reference` does the same on ndarrays. By default it is NumPy's function of that name.
    - `exact`: on the CPU, values and warnings are NumPy's to the bit. If not, values are close.
    - `unset`: its results have a shape and a dtype, and no particular values.
    - `reads_values`: its result's shape depends on them, or it takes them off their device.
    - `orders`: it compares sizes, which a library may refuse to do for complex numbers.
    - `invariant(xp, results)` gives what any right answer has in common, where there are several.
    - `prepare(xp, *args)` gives the arguments to call it with when checking its gradient, where it
      is defined on a part of all inputs only, such as the symmetric matrices.
    """

    name: str
    sample: Callable[[Draw], Call]
    reference: Function | None = None
    exact: bool = True
    unset: bool = False
    reads_values: bool = False
    orders: bool = False
    invariant: Function | None = None
    prepare: Function | None = None

    @property
    def op(self) -> Any:
        return get_operator(f"core::{self.name}")

    @property
    def on_numpy(self) -> Function:
        in_module = self.name.startswith(("linalg_", "fft_"))
        return self.reference or attrgetter(self.name.replace("_", ".", in_module))(np)


_cases: dict[str, Case] = {}


def samples(
    *names: str, **fields: Any
) -> Callable[[Callable[[Draw], Call]], Callable[[Draw], Call]]:
    """Decorate a function that draws one call of each of these built-ins. See `Case`."""

    def register(sample: Callable[[Draw], Call]) -> Callable[[Draw], Call]:
        _cases.update({name: Case(name, sample, **fields) for name in names})
        return sample

    return register


def built_in_names() -> list[str]:
    """Every built-in, without the in-place forms, which are checked with their functional ones."""
    return list(
        dict.fromkeys(
            op.schema.name.removeprefix("core::")
            for op in registry.all_operators()
            if op._library.ns == "core" and op._library.kind == "DEF"
            if op._forms is None or op is op._forms.others[0]
        )
    )


@cache
def _load_samples() -> None:
    package = import_module("tdispatch.testing.samples")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")


def case_for(name: str) -> Case:
    """An elementwise operator has its samples from its ufunc. Any other names its own."""
    _load_samples()
    if name in _cases:
        return _cases[name]
    ufunc = getattr(get_operator(f"core::{name}").table()["CPU"].kernel, "fn", None)
    if not isinstance(ufunc, np.ufunc):
        raise LookupError(f"core::{name} has no samples: add them in tdispatch/testing/samples/")
    orders = name.startswith(("less", "greater", "maximum", "minimum"))
    return Case(name, lambda draw: _elementwise_call(ufunc, draw), ufunc, orders=orders)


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
