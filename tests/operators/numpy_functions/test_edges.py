"""What the sample calls don't reach: options by the dozen, special values, views and errors."""

import tracemalloc

import numpy as np
import pytest
from backends.libraries import strict
from numpy.testing import assert_allclose, assert_array_equal
from numpy_calls import ARRAYS, calls, evaluate

import tdispatch as td
import tdispatch.numpy as tnp

METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split()  # noqa: SIM905
ODD = np.array([0.0, -0.0, 1.0, -2.5, 3.0, 1e-310, 2.0**-30, 1e300, np.inf, -np.inf, np.nan])


def leaf(values):
    return td.asarray(values, requires_grad=True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_each_method_of_a_quantile_is_numpys(name, method):
    q = np.arange(41) / 40
    for size in (1, 2, 4, 5, 10):
        a = np.random.default_rng(size).normal(size=(3, size))
        a[0, 1:2] = np.nan
        expected = getattr(np, name)(a, q, 1, method=method)
        assert_allclose(getattr(tnp, name)(a, q, 1, method=method), expected, 1e-13, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["frexp", "modf", "spacing", "nan_to_num", "fix", "angle", "sinc"])
def test_special_values_are_numpys(name, dtype):
    with np.errstate(all="ignore"):
        x = ODD.astype(dtype)
        found, expected = np.array(getattr(tnp, name)(x)), np.array(getattr(np, name)(x))
    assert_allclose(found, expected, rtol=2 * np.finfo(dtype).eps, strict=True)
    assert np.all((np.signbit(found) == np.signbit(expected)) | np.isnan(expected))


def test_interp_beside_infinities_and_on_repeated_knots_is_numpys():
    xp, fp = [0, 1, 1, 2, 3, 4, 5, 5], [1, 2, 5, np.inf, np.inf, 0, 7, 8]
    x = [*np.arange(-1, 6.5, 0.5), np.nan, np.inf]
    assert_array_equal(tnp.interp(x, xp, fp), np.interp(x, xp, fp))


def test_an_element_on_an_edge_goes_to_numpys_bin():
    x = np.r_[np.linspace(0.1, 0.7, 61), np.nan, 9]
    for bins in (3, 6, 20, 60):
        assert_array_equal(
            tnp.histogram(x, bins, (0.1, 0.7))[0], np.histogram(x, bins, (0.1, 0.7))[0]
        )


def test_what_is_left_out_puts_no_nan_in_a_gradient():
    x = np.array([[np.nan, np.nan], [2.0, np.nan], [3.0, 5.0]])
    slopes = {np.nanmean: [[0, 0], [1, 0], [0.5, 0.5]], np.nanstd: [[0, 0], [0, 0], [-0.5, 0.5]]}
    slopes |= {np.nanmax: [[0, 0], [1, 0], [0, 1]], np.nanmedian: slopes[np.nanmean]}
    for fn, expected in slopes.items():
        assert_array_equal(td.grad(lambda x, fn=fn: np.nansum(fn(x, 1)))(x), expected)
    safe = td.grad(lambda x: np.divide(1, x, out=td.zeros(2), where=x != 0).sum())
    assert safe(np.array([0.0, 2.0])).tolist() == [0, -0.25]


def test_sinc_has_its_derivatives_at_and_near_zero():
    assert td.grad(td.grad(np.sinc))(0.0) == pytest.approx(-(np.pi**2) / 3)
    assert td.grad(np.sinc)(1e-9) == pytest.approx(-(np.pi**2) / 3 * 1e-9, rel=1e-12)


def test_a_correlation_that_rounds_to_one_keeps_its_gradient():
    x = np.array([1.0, 2.0, 4.0])
    assert_allclose(td.grad(lambda y: np.corrcoef(x, y)[0, 1])(3 * x), 0, atol=1e-15)
    assert abs(td.hessian(lambda y: np.corrcoef(x, y)[0, 1])(3 * x)).max() > 0.01


@pytest.mark.parametrize(
    "view",
    calls("split(y, 2)[1]; atleast_3d(y); flipud(y); lib.stride_tricks.sliding_window_view(y, 2)"),
)
def test_a_view_sees_a_later_write_and_its_gradient(view):
    def f(x):
        y = x * 1
        (seen,) = evaluate(view, np, {"y": y})
        y[3] = x[0] ** 2
        return seen.sum()

    x = np.array([3.0, 1.0, 1.0, 1.0])
    value, slopes = td.value_and_grad(f)(x)
    assert value == f(x)
    assert slopes.tolist() == [(f(x + e) - f(x - e)) / 2 for e in np.eye(4)]


@pytest.mark.parametrize(
    "f", [lambda x: np.convolve(x, x[:2000], "same"), lambda x: np.correlate(x, x[:-5])]
)
def test_the_gradient_of_a_convolution_takes_memory_in_proportion_to_its_operands(f):
    x = np.ones(6000)
    tracemalloc.start()
    try:
        td.grad(lambda x: f(x).sum())(x)
        assert tracemalloc.get_traced_memory()[1] < 40 * x.nbytes
    finally:
        tracemalloc.stop()


def test_backward_is_safe_from_a_later_write_to_an_ndarray_operand():
    x, weights = leaf([1.0, 2.0]), np.array([1.0, 3.0])
    loss = np.inner(x, weights) + np.convolve(x, weights, "valid")[0]
    weights[:] = 100
    loss.backward()
    assert x.grad.tolist() == [4, 4]


BAD = """
split(v, 2); array_split(v, 0); vsplit(v, 1); fliplr(v); rot90(m, 1, (0, 0)); hstack([m, v])
block([[v], v]); block([]); block((v, v)); delete(v, 9); insert(v, 9, 1); resize(v, -1)
choose(i + 5, [v, w]); select([v], [v]); select([k], [v, w]); take(v, [0], mode="round")
max(m, where=k); sum(m, where=v); nanargmax(g[1, ::2]); quantile(v, 1.5); percentile(v, -1)
partition(v, 5); average(m, weights=w); average(m, 0, w); average(v, weights=0 * w); cov(c)
cov(m, aweights=v); cov(m, fweights=w); bincount(i - 1, v); bincount(i, u); digitize(m, v)
histogram(g); histogram(v, 0); histogram(v, w); interp(v, t, u); interp(v, t, w, period=0)
gradient(v[:1]); gradient(v, u); gradient(m, 1, 2, 3); convolve(v, v[:0]); convolve(m, v)
lib.stride_tricks.sliding_window_view(v, 6); inner(u, v); cross(v, v); linalg.multi_dot([a])
linalg.multi_dot([a, u, a]); linalg.cond(v); linalg.lstsq(m, v); polyfit(v, u, 1); vander(m)
geomspace(0 * s, 2); isposinf(z); fmax.reduce(v[:0]); add.reduceat(v, [5]); matvec(v, v)
cbrt(v, out=zeros_like(u)); cbrt(v, out=zeros_like(v, int)); apply_along_axis(sum, 2, m)
"""
BAD_WRITES = """
put(y, [0, 5], 1); add.at(y, [0, 5], 1); multiply.at(y, [0, 5], 2); fill_diagonal(y, 1)
putmask(y, k[:2], 1); copyto(y, u); copyto(y, 1j); put_along_axis(y, i + 3, 1, 0)
matmul(m, v, out=y); clip(m, 0, 1, out=y); modf(v, out=(y, zeros_like(u)))
"""


@pytest.mark.parametrize("call", calls(BAD, BAD_WRITES))
def test_bad_input_is_numpys_kind_of_error_and_writes_nothing(call):
    with pytest.raises(Exception) as theirs:  # noqa: PT011
        evaluate(call, np, ARRAYS | {"y": ARRAYS["v"].copy()})
    tensors = {
        name: td.asarray(x, requires_grad=x.dtype.kind in "fc") for name, x in ARRAYS.items()
    }
    kinds = (ValueError, TypeError, IndexError, ZeroDivisionError)
    y = tensors["v"] * 1
    with pytest.raises(tuple(kind for kind in kinds if isinstance(theirs.value, kind))):
        evaluate(call, np, tensors | {"y": y})
    assert y.tolist() == ARRAYS["v"].tolist()


@pytest.mark.parametrize("name", ["matmul", "vecdot", "clip"])
def test_out_may_be_an_operand_and_gets_the_gradient(name):
    def f(x, xp):
        y = x * 1
        args = {"matmul": (y, y), "vecdot": (y[None], y[:, None]), "clip": (y, 1.5, 3.5)}[name]
        assert getattr(xp, name)(*args, out=y) is y
        return y.sum()

    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    value, slopes = td.value_and_grad(f)(x, td)
    steps = np.eye(4).reshape(4, 2, 2) / 4
    assert value == f(x, np)
    assert slopes.ravel().tolist() == [(f(x + e, np) - f(x - e, np)) * 2 for e in steps]


@pytest.mark.parametrize("method", METHODS)
def test_a_quantile_is_placed_in_the_precision_of_q(method):
    for size, q in ((11, np.float32(0.7)), (5, np.float32(0.2))):
        a = np.arange(float(size))
        assert_allclose(tnp.quantile(a, q, method=method), np.quantile(a, q, method=method), 1e-6)


def test_a_line_of_nans_puts_none_in_the_gradient_of_q():
    a = np.array([[1, 2], [np.nan, np.nan]])
    assert td.grad(lambda q: np.nansum(np.nanquantile(a, q, 1)))(0.3) == 1


def test_roots_that_are_conjugate_by_chance_keep_their_whole_gradient():
    def f(a):
        return abs(np.polyval(np.poly(tnp.array([a + 1j, -1j])), 1 + 2j))

    assert td.grad(f)(0.0) == pytest.approx(-(5**0.5))


@pytest.mark.parametrize(
    "call",
    calls(
        "roots([0, 1, -3, 2, 0, 0]); float_power([-inf], 0.5); histogram([1, 3], [0, 2, nan])[0]",
        "hypot.reduceat([-1.0, 2], [0, 1]); divide(ones(2), 0.0, out=zeros(2), where=False)",
        "choose([0, 1], [1.0, ones(2, 'float32')]); fft.fftfreq(sum([1, 2]))",
    ),
)
def test_an_odd_call_is_numpys(call):
    assert_array_equal(*evaluate(call, tnp, {}), *evaluate(call, np, {}), strict=True)


def test_an_infinite_tap_spoils_only_its_own_terms_on_another_backend():
    with strict():
        found = np.convolve(td.asarray([1.0, 2, 3], device="toy"), [1, np.inf])
        assert found.tolist() == [1, np.inf, np.inf, np.inf]


def test_at_takes_memory_in_proportion_to_its_indices():
    x = tnp.zeros(10**6)
    tnp.add.at(x, [1, 1], 1.0)
    tracemalloc.start()
    try:
        tnp.add.at(x, [1, 1], 1.0)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 100
    finally:
        tracemalloc.stop()
    assert x[1] == 4
