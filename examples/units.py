"""Physical units as a backend. Metres times a plain tensor is metres; plus seconds, an error.

The backend mixes with the CPU, so plain tensors and numbers stand beside its own. One fallback is
all its kernels. The built-ins' derivatives run through it too, so a gradient has its unit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import tdispatch as td


@dataclass(frozen=True)
class Unit:
    metres: int = 0
    seconds: int = 0

    def times(self, other: "Unit", power: int = 1) -> "Unit":
        return Unit(self.metres + power * other.metres, self.seconds + power * other.seconds)

    def __repr__(self) -> str:
        powers = {"m": self.metres, "s": self.seconds}
        return " ".join(name + f"^{n}" * (n != 1) for name, n in powers.items() if n) or "1"


@dataclass
class Quantity:
    values: np.ndarray
    unit: Unit

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype


PRODUCTS = {"multiply": 1, "matmul": 1, "divide": -1}
ALIKE = {"add", "subtract"}
KEEPING = {"sum", "mean", "negative", "getitem", "reshape", "permute_dims", "broadcast_to"}


def with_units(op: Any, *args: Any, **kwargs: Any) -> Any:
    name = op.name.removeprefix("core::")
    first, second, *_ = [getattr(x, "unit", Unit()) for x in (*args, None)]
    if name in ALIKE and first != second:
        raise ValueError(f"can't {name} {first} and {second}")
    if name not in {*PRODUCTS, *ALIKE, *KEEPING}:
        return NotImplemented
    values = op(*[x.values if isinstance(x, Quantity) else x for x in args], **kwargs).numpy()
    return Quantity(values, first.times(second, PRODUCTS.get(name, 0)))


def quantity(values: Any, requires_grad: bool = False, **powers: int) -> td.Tensor:
    array = Quantity(np.array(values, float), Unit(**powers))
    return td.asarray(array, requires_grad=requires_grad)


def register(lib: td.library.Library) -> Any:
    backend = td.register_backend(
        "Units",
        array_type=Quantity,
        to_host=lambda x: x.values,
        mixes_with_cpu=True,
        metadata=lambda x: x.unit,
    )
    lib.fallback(with_units, "Units", arrays=True)
    return backend


def main() -> None:
    with td.library.Library("_", "IMPL") as lib, register(lib):
        distance = quantity([100, 200], metres=1)
        time = quantity([9.58, 19.19], seconds=1, requires_grad=True)
        weights = td.asarray([0.5, 0.5])

        print("weighted:", weights * distance)
        speed = td.sum(weights * distance / time)
        speed.backward()
        print(f"speed: {speed.item():.2f} {speed.metadata}")
        print("its gradient by the times:", time.grad)
        try:
            distance + time
        except ValueError as error:
            print("distance + time:", error)


if __name__ == "__main__":
    main()
