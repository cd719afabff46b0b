"""Gradients in closed form: at extreme sizes, at infinities, on branch cuts and along long axes."""

import subprocess
import sys
from math import inf, nan, sqrt

import array_api_strict
import numpy as np
import pytest
from gradient_tools import leaf
from numpy.testing import assert_allclose

import tdispatch as td
from tdispatch import linalg, special

MATRIX = np.array([[2.0, 0.5, -0.25], [0.5, 3.0, 1.0], [-0.25, 1.0, 1.25]])


@pytest.fixture(params=["cpu", "strict"])
def device(request):
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield request.param


def gradient(f, values, dtype=None, device=None, weights=1.0):
    """The forward call may overflow. Backward may not warn."""
    x = leaf(values, dtype, device)
    with np.errstate(all="ignore"):
        y = f(x)
    incoming = td.asarray(np.broadcast_to(weights, y.shape).astype(y.dtype), device=x.device)
    (found,) = td.autograd.grad(y, x, incoming)
    assert found.dtype == x.dtype
    return np.array(found.tolist())


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e25), ("float64", 1e200)])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("f", "power"),
    [
        (lambda x: 1 / x, -1),
        (td.reciprocal, -1),
        (lambda x: x**-1, -1),
        (lambda x: x**-1.25, -1.25),
        (lambda x: x ** -td.ones_like(x), -1),
        (lambda x: linalg.inv(x[None]), -1),
        (lambda x: linalg.pinv(td.stack([x, x])), -1),
        (lambda x: linalg.solve(x[None], td.ones_like(x)), -1),
    ],
)
def test_the_logarithm_of_a_power_has_its_slope_at_any_size(f, power, sign, dtype, size, device):
    x = size**sign
    found = gradient(lambda x: td.log(f(x)).mean(), [x], dtype, device)
    assert_allclose(found, [power / x], 1e-5)


@pytest.mark.parametrize(
    ("f", "at", "weight", "expected"),
    [
        (td.atan, [1e200], 1e300, [1e-100]),
        (td.atan, [1e200 + 0j], 1e300, [1e-100]),
        (td.atanh, [1e200j], 1e300, [1e-100]),
        (td.asin, [1e200j], 1, [1e-200]),
        (td.asinh, [1.7e308], 1.7e308, [1]),
        (td.log10, [1e308], 1e308, [1 / np.log(10)]),
        (lambda x: td.atan2(*x), [1, 1e200], 1e200, [1, -1e-200]),
        (lambda x: td.hypot(*x), [1.2e308, 1.6e308], 1, [0.6, 0.8]),
        (lambda x: td.hypot(*x), [5e-324, 5e-324], 1, [sqrt(0.5)] * 2),
        (linalg.det, [[1e200, 0], [0, 1e200]], 1, [[1e200, 0], [0, 1e200]]),
        (linalg.det, [[1e-161, 0], [0, 1e-161]], 1, [[1e-161, 0], [0, 1e-161]]),
        (linalg.det, np.diag([1e-200, 1e200, 1e200]), 1e-200, np.diag([1e200, 1e-200, 1e-200])),
    ],
)
def test_double_precision_holds_over_its_own_range(f, at, weight, expected):
    with np.errstate(over="ignore"):
        assert_allclose(gradient(f, at, weights=weight), expected, 1e-12)


SCALE_FREE = {
    "std": td.std,
    "std of columns": lambda x: td.std(x, 0, correction=1),
    "frobenius": linalg.norm,
    "qr": lambda x: linalg.qr(x).R,
    **{
        f"vector {order}": lambda x, order=order: linalg.vector_norm(x, axis=1, ord=order)
        for order in (2, 3, 0.5, -1, -2, 40, inf)
    },
    **{
        f"matrix {order}": lambda x, order=order: linalg.matrix_norm(x, ord=order)
        for order in (1, 2, -inf, "nuc")
    },
}


@pytest.mark.parametrize("name", SCALE_FREE)
@pytest.mark.parametrize(
    ("dtype", "size"), [("float32", 1e25), ("float32", 1e22), ("complex64", 1e25), (float, 1e200)]
)
def test_the_gradient_of_a_length_is_the_same_at_any_scale(name, dtype, size, device):
    expected = gradient(SCALE_FREE[name], MATRIX)
    for scale in (size, 1 / size):
        found = gradient(SCALE_FREE[name], MATRIX * scale, dtype, device)
        assert_allclose(found, expected, 1e-5, 1e-6)


def test_rows_of_any_size_get_their_own_direction(device):
    rows = [[3e-25, 4e-25], [0, 0], [3, 4], [3e25, -4e25], [inf, 1], [nan, 1]]
    found = gradient(lambda x: linalg.vector_norm(x, axis=1), rows, "float32", device)
    assert_allclose(found, [[0.6, 0.8], [0, 0], [0.6, 0.8], [0.6, -0.8], [1, 0], [nan, nan]], 1e-6)


def test_the_gradient_of_std_needs_no_import_of_linalg():
    program = "import tdispatch as td; td.asarray([0., 1.], requires_grad=True).std().backward()"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("f", "at", "expected"),
    [
        (lambda x: td.logaddexp(td.logaddexp(x[0], x[1]), x[2]), [-inf, -inf, 2], [0, 0, 1]),
        (lambda x: td.logaddexp(*x), [-inf, -inf], [0.5, 0.5]),
        (lambda x: td.logaddexp(*x), [inf, inf], [0.5, 0.5]),
        (lambda x: td.logaddexp(*x), [inf, -inf], [1, 0]),
        (lambda x: td.hypot(*x), [-inf, 2], [-1, 0]),
        (lambda x: td.hypot(*x), [inf, -inf], [sqrt(0.5), -sqrt(0.5)]),
        (lambda x: td.atan2(*x), [inf, 2], [0, 0]),
        (lambda x: td.atan2(*x), [inf, -inf], [0, 0]),
        (linalg.vector_norm, [inf, 2, -inf], [sqrt(0.5), 0, -sqrt(0.5)]),
        (lambda x: linalg.vector_norm(x, ord=3), [-inf, 2], [-1, 0]),
        (lambda x: linalg.vector_norm(x, ord=-1), [inf, 2], [0, 1]),
        (lambda x: linalg.vector_norm(x, ord=inf), [inf, 2, -inf], [0.5, 0, -0.5]),
        (linalg.matrix_norm, [[inf, 2], [1, 0]], [[1, 0], [0, 0]]),
        (lambda x: x[0] ** x[1], [0.5, inf], [0, 0]),
        (lambda x: x[0] ** x[1], [inf, -2], [0, 0]),
        (lambda x: x**-inf, [2.0], [0]),
        (lambda x: x[0] / x[1], [2, inf], [0, 0]),
    ],
)
def test_an_infinity_has_the_limit_and_ties_share_it(f, at, expected, device):
    assert_allclose(gradient(f, at, device=device), expected, 1e-14)


def test_clip_does_not_hide_a_nan(device):
    found = gradient(lambda x: td.clip(x, 0, 1) ** 2, [nan, 0.5, 2], device=device)
    assert_allclose(found, [nan, 1, 0])
    for bounds in (lambda x: (x, None), lambda x: (None, x), lambda x: (x, 1), lambda x: (0, x)):
        found = gradient(lambda x, f=bounds: td.clip(td.ones_like(x), *f(x)) ** 2, [nan])
        assert np.isnan(found).all()


ALONG_REAL = {
    **dict.fromkeys([td.asin, td.acos, td.atanh], (-2, 2)),
    td.acosh: (-2, -0.5, 0, 0.5),
    **dict.fromkeys([td.sqrt, td.log, td.log2, td.log10, td.log1p], (-2,)),
    **dict.fromkeys([lambda z: z**0.3, lambda z: z**-0.3, lambda z: z ** (0.5 + 1j)], (-2,)),
    **dict.fromkeys([lambda z: z**z, lambda z: z**1.5, lambda z: z**0.5], (-2,)),
}
CUTS = [
    *((f, complex(t, zero), 1) for f, ts in ALONG_REAL.items() for t in ts for zero in (0.0, -0.0)),
    *((f, complex(z, t), 1j) for f in (td.asinh, td.atan) for t in (-2, 2) for z in (0.0, -0.0)),
]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_on_a_branch_cut_the_slope_is_that_of_the_side_which_the_value_took(dtype, device):
    for f, z, along in CUTS:
        points = np.array([z, z])
        # Only the part that moves is written, so the other keeps the sign of its zero.
        (points.real if along == 1 else points.imag)[:] += [1e-6, -1e-6]
        ahead, behind = f(td.asarray(points)).tolist()
        slope = (ahead - behind) / (2e-6 * along)
        assert_allclose(gradient(f, z, dtype, device), np.conj(slope), 1e-5, err_msg=f"{f} at {z}")


def test_the_imaginary_part_of_asin_rises_beyond_one():
    assert_allclose(gradient(lambda t: td.asin(t + 0j).imag, 2.0), 1 / sqrt(3))


LONG = [("float16", 6000, 2e-3), ("float32", 50_000, 1e-6)]


@pytest.mark.parametrize(("dtype", "count", "tolerance"), LONG)
@pytest.mark.parametrize("f", [special.softmax, special.log_softmax, special.logsumexp])
def test_values_do_not_drift_along_a_long_axis(f, dtype, count, tolerance):
    x = np.resize(np.array([0, -0.1, -0.1], dtype), (count, 2))
    found = f(x, 0)
    assert found.dtype == dtype
    assert_allclose(found.numpy(), f(x.astype(float), 0).numpy(), tolerance)


ALONG_ROWS = {
    "cumulative_sum": lambda x: td.cumulative_sum(x, axis=0),
    "outer": lambda x: linalg.outer(x[0], x[:, 1].detach()),
    "matrix_norm": lambda x: linalg.matrix_norm(x, ord=inf),
    **{f.__name__: lambda x, f=f: f(x, 0) for f in (td.mean, td.var, td.std, td.max, td.min)},
    **{f.__name__: lambda x, f=f: f(x, 0) for f in (special.softmax, special.log_softmax)},
    "logsumexp": lambda x: special.logsumexp(x, 0),
    "unique_values": td.unique_values,
    **{
        f"vector_norm {order}": lambda x, order=order: linalg.vector_norm(x, axis=0, ord=order)
        for order in (2, 3, inf)
    },
}


@pytest.mark.parametrize(("dtype", "count", "tolerance"), LONG)
@pytest.mark.parametrize("name", ALONG_ROWS)
def test_gradients_do_not_drift_along_a_long_axis(name, dtype, count, tolerance):
    f, x = ALONG_ROWS[name], np.resize(np.array([0.7, 0.1, 0.1], dtype), (count, 2))
    with np.errstate(all="ignore"):
        weights = np.resize(np.array([1.1, 3.3, 0.7, 0.9, 2.1], dtype), f(td.asarray(x)).shape)
    found, expected = (gradient(f, x, each, weights=weights) for each in (dtype, float))
    assert_allclose(found, expected, 0, 4 * tolerance * abs(expected).max())


def test_a_float16_mean_of_very_many_elements_keeps_its_share():
    x = leaf(np.zeros(3_000_000, np.float16))
    (3000 * td.mean(x)).backward()
    assert_allclose(x.grad[:5].numpy(), 1e-3, 1e-3)
