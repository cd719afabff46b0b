"""Random arguments: shapes, axes, and arrays of any dtype and layout."""

import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Shape = tuple[int, ...]
Array = np.ndarray[Any, Any]

_SPECIAL = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)
# Past the 128 elements from which CuPy reduces by CUB, and past one block of threads.
_LONG_SIDES = (1, 130, 130, 1100, 9000)


class Draw:
    """A seeded source of arguments. With `smooth`, floats are finite, distinct and not near 0."""

    def __init__(self, label: str, seed: int, dtype: Any, *, smooth: bool = False) -> None:
        self.dtype, self.smooth = np.dtype(dtype), smooth
        self.room = 1  # for the long sides of all the shapes that are yet to be drawn, multiplied
        self.rng = np.random.default_rng([zlib.crc32(f"{label} {self.dtype}".encode()), seed])

    def integer(self, low: int, high: int) -> int:
        """Both bounds are included."""
        return int(self.rng.integers(low, high + 1))

    def flag(self, chance: float = 0.5) -> bool:
        return bool(self.rng.random() < chance)

    def mistake(self) -> bool:
        """Whether to make a wrong argument this time, which then has to be refused."""
        return not self.smooth and self.flag(0.06)

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def shape(self, min_dims: int = 0, max_dims: int = 3, min_side: int = 0) -> Shape:
        sides = [side for side in (0, 1, 1, 2, 2, 2, 3, 3, 3, 4) if side >= min_side]
        sides = [side for side in sides if side < 4] if self.smooth else sides
        shape = [self.choice(sides) for _ in range(self.integer(min_dims, max_dims))]
        if shape and (fitting := [side for side in _LONG_SIDES if side <= self.room])[1:]:
            axis, side = self.integer(0, len(shape) - 1), self.choice(fitting)
            shape[axis], self.room = max(side, shape[axis]), self.room // side
        return tuple(shape)

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one, but for a mistake."""
        if self.mistake():
            return (*shape[:-1], 5)
        if self.flag():
            return shape
        return tuple(1 if self.flag(0.3) else side for side in shape[self.integer(0, len(shape)) :])

    def with_side(self, shape: Shape, axis: int, side: int) -> Shape:
        """This shape with one more side, which is at `axis` and as given, but for a mistake."""
        position = axis % (len(shape) + 1)
        return (*shape[:position], side + self.mistake(), *shape[position:])

    def axis(self, ndim: int) -> int:
        return ndim + 1 if self.mistake() or not ndim else self.integer(-ndim, ndim - 1)

    def axes(self, ndim: int) -> int | Shape | None:
        """What a reduction takes."""
        if self.flag(0.3):
            return None
        if ndim and self.flag():
            return self.axis(ndim)
        return tuple(axis - ndim * self.flag() for axis in self.permutation(ndim) if self.flag())

    def permutation(self, count: int) -> Shape:
        return tuple(map(int, self.rng.permutation(count)))

    def other_dtype(self) -> np.dtype[Any]:
        """Mostly the dtype under test."""
        if self.smooth:
            return np.dtype(float) if self.flag(0.2) else self.dtype
        others = ("bool", "int8", "int64", "uint8", "float32", "float64", "complex64")
        return np.dtype(self.choice(others)) if self.flag(0.3) else self.dtype

    def wider_dtype(self) -> str | None:
        """What a sum takes as `dtype`: mostly None, or else one that loses nothing."""
        real = None if self.dtype.kind == "c" else "float64"
        return self.choice(("complex128", real, None, None))

    def number(self) -> Any:
        """A Python number."""
        return self.choice((0.7, 2, -1.3) if self.smooth else (True, 0, 2, -3, 0.5, -2.0, 1.5j))

    def indices(self, shape: Shape, size: int) -> Array:
        """Indices along an axis of this size, with repeats and negative ones."""
        if self.mistake() or not size:
            return np.full(shape, size)
        return self.rng.integers(-size, size, shape)

    def array(
        self,
        shape: Shape | None = None,
        dtype: Any = None,
        *,
        low: float = -3,
        high: float = 3,
        special: bool = True,
    ) -> Array:
        """Values within the bounds, and with `special` now and then 0, an infinity or NaN."""
        shape = self.shape() if shape is None else shape
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype.kind == "b":
            values: Array = self.rng.random(shape) < 0.5
        elif dtype.kind in "iu":
            values = self.rng.integers(
                int(max(low, 0) if dtype.kind == "u" else low), int(high) + 1, shape
            )
        else:
            # Libraries differ on complex infinities, and the standard leaves most of them open.
            values = self._floats(shape, low, high, special and dtype.kind == "f")
            if dtype.kind == "c":
                values = values.astype(complex)
                values.imag = self._floats(shape, low, high, False)
        return self.laid_out(np.asarray(values).astype(dtype))

    def factors(self) -> Array:
        """An array whose products neither overflow nor vanish, in whatever order they are taken."""
        room, values = self.room, self.array()
        if self.room < room and values.dtype.kind != "b":  # it has a long side
            values[...] = np.sign(values) * abs(values) ** (1e-3 * (values.dtype.kind in "fc"))
        return values

    def laid_out(self, values: Array) -> Array:
        """The same values, in C order or with permuted, reversed or stretched strides."""
        if not values.ndim or self.flag():
            return values
        order = self.permutation(values.ndim)
        steps = [self.choice((1, 1, -1, 2)) for _ in order]
        room = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
        turned = room.transpose(np.argsort(order).tolist())
        view = turned[tuple(slice(None, None, step) for step in steps)]
        view[...] = values
        return view

    def _floats(self, shape: Shape, low: float, high: float, special: bool) -> Array:
        values = np.asarray(self.rng.uniform(low, high, shape))
        if self.smooth:
            values[abs(values) < 0.1] += 0.25
        elif special and self.flag(0.25):
            values = np.where(
                self.rng.random(shape) < 0.3, self.rng.choice(_SPECIAL, shape), values
            )
        return values
