"""Elementwise comparisons, tests, logic and bits. None of them is differentiable."""

import numpy as np

from tdispatch.operators._declare import elementwise

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "equal", "greater", "greater_equal", "isfinite", "isinf", "isnan", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal", "signbit",
]  # fmt: skip

equal = elementwise("equal", np.equal, "x1 == x2.", derivative=None)
not_equal = elementwise("not_equal", np.not_equal, "x1 != x2.", derivative=None)
less = elementwise("less", np.less, "x1 < x2.", derivative=None)
less_equal = elementwise("less_equal", np.less_equal, "x1 <= x2.", derivative=None)
greater = elementwise("greater", np.greater, "x1 > x2.", derivative=None)
greater_equal = elementwise("greater_equal", np.greater_equal, "x1 >= x2.", derivative=None)

isfinite = elementwise(
    "isfinite", np.isfinite, "Whether x is neither infinite nor NaN.", derivative=None
)
isinf = elementwise("isinf", np.isinf, "Whether x is infinite.", derivative=None)
isnan = elementwise("isnan", np.isnan, "Whether x is NaN.", derivative=None)
signbit = elementwise(
    "signbit", np.signbit, "Whether the sign bit is set, as it is in -0.0.", derivative=None
)

logical_and = elementwise("logical_and", np.logical_and, "Whether both are true.", derivative=None)
logical_or = elementwise("logical_or", np.logical_or, "Whether either is true.", derivative=None)
logical_xor = elementwise(
    "logical_xor", np.logical_xor, "Whether just one is true.", derivative=None
)
logical_not = elementwise("logical_not", np.logical_not, "Whether x is false.", derivative=None)

bitwise_and = elementwise("bitwise_and", np.bitwise_and, "x1 & x2.", derivative=None)
bitwise_or = elementwise("bitwise_or", np.bitwise_or, "x1 | x2.", derivative=None)
bitwise_xor = elementwise("bitwise_xor", np.bitwise_xor, "x1 ^ x2.", derivative=None)
bitwise_invert = elementwise("bitwise_invert", np.invert, "~x.", derivative=None)
bitwise_left_shift = elementwise("bitwise_left_shift", np.left_shift, "x1 << x2.", derivative=None)
bitwise_right_shift = elementwise(
    "bitwise_right_shift", np.right_shift, "x1 >> x2.", derivative=None
)
