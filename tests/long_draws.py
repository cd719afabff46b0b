"""The registry's samples, stretched to a chosen size and laid out in more ways."""

import math

import numpy as np

from tdispatch.testing.draws import Draw


class LongDraw(Draw):
    """Its first shape has just over `size` elements, or with `above=False` just up to so many."""

    def __init__(self, label, seed, dtype, size, *, above=True, smooth=False):
        super().__init__(f"{label} {size} {above}", seed, dtype, smooth=smooth)
        is_squared = label in ("diag", "tril", "triu")  # they make a matrix of a vector
        self.size, self.above = math.isqrt(size) if is_squared else size, above

    def mistake(self):
        return False

    def shape(self, min_dims=0, max_dims=3, min_side=0):
        if not self.size or not max_dims:
            return super().shape(min_dims, max_dims, max(min_side, 1))
        sides = list(super().shape(max(min_dims, 1), max_dims, max(min_side, 1)))
        long = self.integer(0, len(sides) - 1)
        sides[long] = max(self.size // (math.prod(sides) // sides[long]) + self.above, 1)
        self.size = 0
        return tuple(sides)

    def laid_out(self, values):
        kind = self.choice(("as usual", "as usual", "a column", "broadcast"))
        if kind == "a column" and values.ndim:
            column = np.zeros((*values.shape, 8), values.dtype)[..., 0]
            column[...] = values
            return column
        if kind == "broadcast" and values.ndim and values.size and not self.smooth:
            return np.broadcast_to(values.take([0], self.axis(values.ndim)), values.shape)
        return super().laid_out(values)
