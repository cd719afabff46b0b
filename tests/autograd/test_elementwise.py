"""The elementwise formulas at kinks and with mixed dtypes. The registry's tests do the rest."""

import numpy as np
import pytest
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch.autograd import grad


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (td.abs, [-2.0, 0, 2], [-1, 0, 1]),
        (td.abs, [0j, 3 + 4j], [0, 0.6 + 0.8j]),
        (lambda x: td.sign(x).real, [0j], [0]),
        (lambda x: x**0, [0.0, 2], [0, 0]),
        (lambda x: x**1, [0.0, 2], [1, 1]),
        (lambda x: x**3, [0.0, -2], [0, 12]),
        (lambda x: x ** td.asarray([0, 1, 2], "uint8", x.device), [0.0, 0, 0], [0, 1, 0]),
        (lambda x: 0.0**x, [0.0, 2], [0, 0]),
        (lambda x: td.maximum(x, 1), [0.0, 1, 2], [0, 0.5, 1]),
        (lambda x: td.minimum(1, x), [0.0, 1, 2], [1, 0.5, 0]),
        (lambda x: td.maximum(x, x), [1.0], [1]),
        (lambda x: td.hypot(x[0], x[1]), [0.0, 0], [0, 0]),
        (lambda x: td.atan2(x[0], x[1]), [0.0, 0], [0, 0]),
        (lambda x: td.copysign(x, -1), [-2.0, 0, 2], [1, 0, -1]),
        (lambda x: td.floor(x) + td.round(x, 1) + x // 2, [1.0, 1.5], [0, 0]),
        (lambda x: td.logaddexp(x[0], x[1]), [1000.0, -1000], [1, 0]),
        (lambda x: td.logaddexp(x[0], x[1]), [-np.inf, 0], [0, 1]),
        (lambda x: td.logaddexp(x[0], x[1]), [1e300, 1e300], [0.5, 0.5]),
    ],
)
def test_kinks_and_extremes_have_their_stated_gradient_and_no_warning(f, at, expected, device):
    x = leaf(at, device=device)
    assert_close(grad(f(x).sum(), x)[0], expected)


BINARY = [
    "add", "subtract", "multiply", "divide", "remainder", "pow", "maximum", "minimum", "copysign",
    "logaddexp", "atan2", "hypot",
]  # fmt: skip
OTHERS = [
    2, 0.75, True, np.uint8(2), np.float32(0.75), np.array([True]), np.array([2], "uint8"),
    np.array([-128], "int8"), np.array([2], "float16"), np.array([0.75]),
]  # fmt: skip


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_other_operand_may_have_any_dtype(name, side, dtype):
    point, h = np.array([0.875, 1.3125]), 1e-6
    for other in OTHERS:
        if name == "pow" and side == -1 and np.any(other == -128):
            continue
        x, exact = leaf(point, dtype), np.asarray(other, float)
        (found,) = grad(getattr(td, name)(*(x, other)[::side]).sum(), x)
        above, below = (getattr(np, name)(*(point + d, exact)[::side]) for d in (h, -h))
        assert found.dtype == dtype
        np.testing.assert_allclose(
            found, (above - below) / (2 * h), 1e-5, 1e-7, err_msg=repr(other)
        )
