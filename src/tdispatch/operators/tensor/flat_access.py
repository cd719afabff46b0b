"""`x.flat`: a tensor's elements in C order, whatever its layout."""

import operator
from collections.abc import Iterator
from typing import Any

from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import core
from tdispatch.operators.taking import put_cycled, unraveled


class Flat:
    """As NumPy's `flatiter`, but each loop over it starts anew. Reading gives copies."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.base.ravel())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.base.flatten().__array__(dtype, copy)

    def copy(self) -> Tensor:
        """The elements as a vector, which keeps their gradient."""
        return self.base.flatten()

    def _positions(self, index: Any) -> Any:
        if isinstance(index, slice) or index is ...:
            return core.arange(*(slice(None) if index is ... else index).indices(self.base.size))
        positions = core.asarray(index, int if isinstance(index, list) and not index else None)
        if positions.dtype == bool and positions.shape != (self.base.size,):
            raise IndexError(f"a mask of shape {positions.shape} does not fit {self.base.size}")
        return core.nonzero(positions)[0] if positions.dtype == bool else positions

    def __getitem__(self, index: Any) -> Any:
        x = self.base if self.base.ndim else self.base[None]
        return x[unraveled(self._positions(index), x.shape)]

    def __setitem__(self, index: Any, values: Any) -> None:
        values = values.copy() if type(values) is Flat else values
        values = core.asarray(values, device=self.base.device)
        put_cycled(self.base, core.ravel(self._positions(index)), values)


def _compared(name: str) -> Any:
    return lambda flat, other: getattr(operator, name)(
        flat.copy(), other.copy() if type(other) is Flat else other
    )


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Flat, f"__{_name}__", _compared(_name))


def _fill(x: Tensor, values: Any) -> None:
    Flat(x)[...] = values


set_attribute("flat", property(Flat, _fill, doc=Flat.__doc__))
