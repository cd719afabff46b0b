"""The registry's samples, stretched to a chosen size and laid out in more ways."""

import math

import numpy as np

from tdispatch.testing.draws import Draw

# Their work grows much faster than the long side of their samples, so that is kept shorter.
CUBING = ("einsum", "linalg_eig", "linalg_eigvals")
SQUARING = (
    "diag", "tril", "triu", "linalg_cholesky", "linalg_det", "linalg_eig", "unstack", "linalg_inv",
    "linalg_matrix_power", "linalg_qr", "linalg_slogdet", "linalg_solve", "linalg_svd",
    "linalg_expm", "linalg_lstsq",
)  # fmt: skip
# By their samples, or by themselves.
WRITTEN_TO = ("linalg_", "masked_scatter_", "reciprocal", "scatter_", "setitem")


class LongDraw(Draw):
    """Its first shape has just over `size` elements, or with `above=False` just up to so many."""

    def __init__(self, label, seed, dtype, size, *, above=True, smooth=False):
        super().__init__(f"{label} {size} {above}", seed, dtype, smooth=smooth)
        power = 3 if label in CUBING else 2 if label.startswith(SQUARING) else 1
        self.size, self.above = round(size ** (1 / power)), above
        self.broadcasts = not (smooth or label.startswith(WRITTEN_TO))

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
        if kind == "broadcast" and values.ndim and values.size and self.broadcasts:
            return np.broadcast_to(values.take([0], self.axis(values.ndim)), values.shape)
        return super().laid_out(values)
