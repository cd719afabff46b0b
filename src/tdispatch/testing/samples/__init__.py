"""Sample calls of the built-ins, one family a file. Each file fills `CASES`, through `samples`."""

from collections.abc import Callable
from dataclasses import dataclass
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
    - `by_scipy`: it runs a ufunc of SciPy's, which the standard lacks, and so may a library.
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
    by_scipy: bool = False
    invariant: Function | None = None
    prepare: Function | None = None

    @property
    def op(self) -> Any:
        return get_operator(f"core::{self.name}")

    @property
    def forms(self) -> registry.Forms | None:
        return registry.forms_of(self.op._main())

    @property
    def on_numpy(self) -> Function:
        in_module = self.name.startswith(("linalg_", "fft_"))
        return self.reference or attrgetter(self.name.replace("_", ".", in_module))(np)


CASES: dict[str, Case] = {}


def samples(
    *names: str, **fields: Any
) -> Callable[[Callable[[Draw], Call]], Callable[[Draw], Call]]:
    """Decorate a function that draws one call of each of these built-ins. See `Case`."""

    def register(sample: Callable[[Draw], Call]) -> Callable[[Draw], Call]:
        CASES.update({name: Case(name, sample, **fields) for name in names})
        return sample

    return register
