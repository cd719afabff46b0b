"""Distributions of one variable: SciPy's values, and gradients that masks don't spoil."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
import scipy.stats
from gradient_tools import check_twice, leaf

import tdispatch as td

inf, nan = np.inf, np.nan
# Ordinary shape parameters.
CONTINUOUS = {
    **dict.fromkeys(("norm", "cauchy", "laplace", "logistic", "gumbel_r", "expon", "uniform"), ()),
    **dict.fromkeys(("t", "gamma", "chi2", "invgamma", "lognorm"), (2.6,)),
    "beta": (2.6, 1.4),
}
DISCRETE = {
    **dict.fromkeys(("poisson", "bernoulli", "geom"), (0.3,)),
    "binom": (5, 0.3),
    "nbinom": (2.6, 0.3),
}
SHAPES = CONTINUOUS | DISCRETE
CUMULATIVE = ("cdf", "logcdf", "sf", "logsf")
POINTS = [-inf, -30, -1, 0, 1e-9, 0.3, 1, 2, 2.5, 5, 30, inf, nan]
PARAMETERS = [-1, 0, 0.3, 1, 2, 5, 40, nan]


def methods_of(name):
    own = ("pdf", "logpdf", "ppf") if name in CONTINUOUS else ("pmf", "logpmf")
    return (*own, *CUMULATIVE)


def ours(name, method):
    return getattr(getattr(td.stats, name), method)


def scipys(name, method, *args):
    with warnings.catch_warnings(action="ignore"):
        return getattr(getattr(scipy.stats, name), method)(*args)


def ordinary_call(name):
    """Points within the support, then the shapes, `loc` and `scale`."""
    if name in DISCRETE:
        return [np.array([0.0, 1.0]) + (name == "geom"), *SHAPES[name]]
    return [np.array([0.35, 0.8]), *SHAPES[name], 0.1, 1.3]


@pytest.mark.parametrize("name", SHAPES)
def test_values_are_scipys_inside_and_outside_the_support_and_for_invalid_parameters(name):
    placings = [(0, 1), (-1, 2), (0, 0), (0, -1), (nan, 1), (inf, 1), (0, inf)]
    placings = placings if name in CONTINUOUS else [(0,), (-1,), (0.5,), (nan,)]
    rows = itertools.product(POINTS, *[PARAMETERS] * len(SHAPES[name]), placings)
    columns = np.array([(*row[:-1], *row[-1]) for row in rows]).T
    for method in methods_of(name):
        found, expected = ours(name, method)(*columns).numpy(), scipys(name, method, *columns)
        # SciPy takes some logarithms after the value has underflowed, or has been rounded to 1.
        counts = ~((expected == -inf) & (found < -700))
        if name in DISCRETE and method == "logcdf":  # which may be 0 where its `cdf` is NaN
            expected[np.isnan(scipys(name, "cdf", *columns))] = nan
        floor = 1e-15 if method in ("logcdf", "logsf", "logpdf", "logpmf", "ppf") else 1e-300
        wrong = counts & ~np.isclose(found, expected, 1e-11, floor, equal_nan=True)
        assert not wrong.any(), f"{method}: {np.c_[columns.T, found, expected][wrong][:8].tolist()}"


@pytest.mark.parametrize(
    ("name", "method", "args"),
    [
        ("norm", "logcdf", (-1e5,)),
        ("norm", "logsf", (-30,)),
        ("norm", "ppf", (1e-300,)),
        ("t", "logpdf", (3, 1e15)),
        ("t", "logpdf", (3, inf)),
        ("t", "logpdf", (1e100, 0.01)),
        ("t", "cdf", (-1e30, 3)),
        ("cauchy", "logpdf", (1e300,)),
        ("cauchy", "ppf", (1 - 1e-15,)),
        ("logistic", "logpdf", (-1e4,)),
        ("gamma", "logpdf", (1e12, 1e12)),
        ("gamma", "logsf", (600, 3)),
        ("gamma", "logsf", (1e-5, 3)),
        ("beta", "pdf", (0.250001, 1e10, 3e10)),
        ("beta", "pdf", (1e-12, 2, 1e12)),
        ("beta", "pdf", (0.5, 1e-30, 1e-30)),
        ("binom", "pmf", (3 * 10**11, 10**12, 0.3)),
        ("binom", "pmf", (2, 10**12, 1e-12)),
        ("binom", "cdf", (2, 10**9, 1e-9)),
        ("nbinom", "pmf", (10**9, 1e9, 0.5)),
        ("geom", "pmf", (10**6, 1e-6)),
        ("poisson", "logpmf", (10**12, 1e12)),
    ],
)
def test_values_are_scipys_in_far_tails_and_for_huge_parameters(name, method, args):
    expected = scipys(name, method, *args)
    assert ours(name, method)(*args).item() == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_logarithm_goes_on_where_scipys_steps_leave_the_range():
    assert td.stats.laplace.logpdf(1000).item() == -1000 - np.log(2)
    expected = td.stats.cauchy.logpdf(1e200).item()
    assert td.stats.t.logpdf(1e200, 1).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", SHAPES)
def test_gradients_match_finite_differences_in_every_continuous_argument(name):
    args = ordinary_call(name)
    for method in methods_of(name):
        is_closed_form = method.endswith(("pdf", "pmf")) or name == "lognorm"
        if name in CONTINUOUS:
            varied = range(len(args)) if is_closed_form else [0, len(args) - 2, len(args) - 1]
        else:
            varied = [1, 2] if name == "nbinom" and is_closed_form else [len(args) - 1]

        def f(*tensors, method=method, varied=varied):
            given = dict(zip(varied, tensors, strict=True))
            value = ours(name, method)(*(given.get(i, x) for i, x in enumerate(args)))
            return td.where(td.isinf(value), 0, value)

        check_twice(f, *(leaf(args[i]) for i in varied))


@pytest.mark.parametrize("name", SHAPES)
def test_an_element_that_is_masked_out_adds_nothing_to_a_gradient(name):
    """Each bad element is outside the support, on its edge, or has an invalid parameter."""
    (points, *parameters) = ordinary_call(name)
    points = np.array([points[0], -inf, -1e3, -1, 0.1, 1.4, 1e3, inf, nan, 1, 1])
    shifts = np.array([0] * 9 + [-9, nan])
    for method in methods_of(name):
        has_shapes = method.endswith(("pdf", "pmf")) and name != "binom"
        first = len(parameters) - (1 if name in DISCRETE else 2)
        varied = tuple(range(0 if has_shapes else first, len(parameters)))

        def loss(*parameters, count, method=method):
            *others, last = parameters
            value = ours(name, method)(points[:count], *others, last + shifts[:count])
            return td.where(td.arange(count) == 0, value, 0).sum()

        found, expected = (td.grad(loss, varied)(*parameters, count=n) for n in (len(points), 1))
        np.testing.assert_allclose(found, expected, err_msg=method, equal_nan=False)


@pytest.mark.parametrize(
    ("f", "at", "slope"),
    [
        (lambda mu: td.stats.poisson.logpmf(0, mu), 0.0, -1),
        (lambda mu: td.stats.poisson.pmf(1, mu), 0.0, 1),
        (lambda p: td.stats.binom.logpmf(0, 7, p), 0.0, -7),
        (lambda p: td.stats.binom.pmf(6, 7, p), 1.0, -7),
        (lambda p: td.stats.binom.pmf(1, 700, p), 0.0, 700),
        (lambda p: td.stats.binom.cdf(0, 0, p), 0.0, 0),
        (lambda p: td.stats.geom.pmf(2, p), 1.0, -1),
        (lambda x: td.stats.gamma.pdf(x, 2), 0.0, 1),
        (lambda x: td.stats.gamma.logpdf(x, 1), 0.0, -1),
        (lambda s: td.stats.gamma.pdf(0, 1.5, scale=s), 2.0, 0),
        (lambda x: td.stats.laplace.cdf(x), 0.0, 0.5),
        (lambda x: td.stats.laplace.logcdf(x), 0.0, 1),
        (lambda q: td.stats.laplace.ppf(q), 0.5, 2),
        (lambda x: td.stats.uniform.logpdf(x), 0.5, 0),
        (lambda x: td.stats.norm.logcdf(x), -1e9, 1e9),
        (lambda x: td.stats.poisson.cdf(x, 2), 1.5, 0),
        (lambda q: td.stats.uniform.ppf(q, 0, 2), 0.0, 2),
        (lambda q: td.stats.uniform.ppf(q, 0, 2), 1.0, 2),
        (lambda q: td.stats.expon.ppf(q), 0.0, 1),
        (lambda q: td.stats.chi2.ppf(q, 2), 0.0, 2),
        (lambda q: td.stats.gamma.ppf(q, 2), 0.0, inf),
        (lambda q: td.stats.beta.ppf(q, 3, 1), 1.0, 1 / 3),
        (lambda s: td.stats.lognorm.ppf(0, s, scale=s), 2.0, 0),
        (lambda p: td.stats.binom.logsf(2, 5, p), 0.0, 0),
    ],
)
def test_slopes_at_edges_are_the_closed_forms(f, at, slope):
    assert td.grad(f)(at) == pytest.approx(slope, rel=1e-11)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: td.stats.gamma.logpdf(0, a),
        lambda a: td.stats.gamma.logpdf(0, a / 4),
        lambda a: td.stats.gamma.pdf(0, a / 4, scale=a),
        lambda a: td.stats.beta.logpdf(1, a, a),
        lambda a: td.stats.poisson.logpmf(3, a - 2),
        lambda a: td.stats.norm.logpdf(inf, a, a),
    ],
)
def test_an_infinite_value_has_the_gradient_0(f):
    value, slope = td.value_and_grad(f)(2.0)
    assert np.isinf(value)
    assert slope == 0


@pytest.mark.parametrize(
    ("f", "argument"),
    [
        (lambda k: td.stats.poisson.logpmf(k, 2), "k"),
        (lambda loc: td.stats.poisson.pmf(3, 2, loc), "loc"),
        (lambda n: td.stats.binom.cdf(1, n, 0.5), "n"),
        (lambda n: td.stats.nbinom.logsf(1, n, 0.5), "n"),
        (lambda df: td.stats.chi2.sf(1, df), "df"),
        (lambda b: td.stats.beta.logsf(0.5, 1, b), "b"),
        (lambda n: td.stats.binom.logpmf(1, n, 0.5), "n"),
        (lambda a: td.stats.gamma.cdf(1, a), "a"),
        (lambda df: td.stats.t.ppf(0.2, df), "df"),
    ],
)
def test_an_argument_without_a_derivative_raises_in_backward(f, argument):
    text = f"no derivative for '{argument}'"
    for value in (f(leaf(2.0)), td.vmap(f)(leaf([2.0, 2.0])).sum()):
        with pytest.raises(td.AutogradError, match=text):
            value.backward()
    with pytest.raises(td.AutogradError, match=text):
        td.vmap(td.grad(f))(td.asarray([2.0, 2.0]))


@pytest.mark.parametrize("name", SHAPES)
def test_vmap_jit_and_meta_give_what_plain_calls_do(name):
    x, *others, last = ordinary_call(name)

    def total(last, x):
        return sum(ours(name, method)(x, *others, last).sum() for method in methods_of(name)[1:4])

    both = td.value_and_grad(total)
    jitted = td.jit(both, strict=True)
    lasts, rows = td.asarray([last, last, last / 2, -1]), td.asarray(np.stack([x, x, x - 1, x]))
    expected = [both(*pair) for pair in zip(lasts, rows, strict=True)]
    np.testing.assert_array_equal(
        [jitted(*pair) for pair in zip(lasts, rows, strict=True)], expected
    )
    assert jitted.replays == 2
    np.testing.assert_allclose(np.transpose(td.vmap(both)(lasts, rows)), expected, rtol=1e-13)
    assert both(lasts[0].to_device("meta"), rows[0].to_device("meta"))[1].device == "meta"


@pytest.mark.parametrize("name", ["lognorm", "invgamma"])
def test_a_quantile_rises_steeply_from_an_edge_without_density(name):
    with np.errstate(divide="ignore"):
        assert td.grad(ours(name, "ppf"))(0.0, 2) == inf


@pytest.mark.parametrize(
    ("f", "closed_form", "points"),
    [
        (lambda x: td.stats.gamma.logsf(x, 2), lambda x: td.log1p(x) - x, [3, 400, 720, 800]),
        (lambda x: td.stats.poisson.logcdf(1, x), lambda x: td.log1p(x) - x, [3, 720, 1e9]),
        (lambda x: td.stats.invgamma.logcdf(x, 1), lambda x: -1 / x, [1, 1e-3, 1e-9]),
        (lambda x: td.stats.gamma.logcdf(x, 9), lambda x: 9 * td.log(x) - np.log(362880), [1e-40]),
        (td.stats.gumbel_r.logsf, lambda x: -x, [400, 720, 800]),
        (lambda x: td.stats.beta.logcdf(x, 2000, 1), lambda x: 2000 * td.log(x), [0.9, 0.7, 0.1]),
        (lambda p: td.stats.binom.logcdf(0, 2000, p), lambda p: 2000 * td.log1p(-p), [0.1, 0.9]),
        (lambda p: td.stats.nbinom.logsf(1999, 1, p), lambda p: 2000 * td.log1p(-p), [0.1, 0.9]),
        (lambda x: td.stats.t.logsf(x, inf), td.stats.norm.logsf, [1, 27, 50]),
        (lambda x: td.stats.t.logsf(x, 2), lambda x: -2 * td.log(x) - np.log(2), [1e90, 1e120]),
    ],
)
def test_the_logarithm_of_a_tail_and_its_derivatives_go_on_past_underflow(f, closed_form, points):
    points = td.asarray(points, float)
    for _ in range(3):
        expected = td.vmap(closed_form)(points)
        floor = 1e-12 * (not expected.any())
        np.testing.assert_allclose(td.vmap(f)(points), expected, 1e-7, floor)
        jitted = td.jit(f, strict=True)
        np.testing.assert_allclose([jitted(x) for x in points], expected, 1e-7, floor)
        f, closed_form = td.grad(f), td.grad(lambda x, g=closed_form: g(x) + 0 * x * x)


def test_a_far_tail_of_poisson_is_the_sum_of_its_masses():
    expected = np.logaddexp.reduce(scipy.stats.poisson.logpmf(np.arange(173, 200), 1))
    assert td.stats.poisson.logsf(172, 1).item() == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("method", CUMULATIVE)
def test_a_count_is_named_as_in_scipy(method):
    expected = scipys("poisson", method, 2, 2)
    assert ours("poisson", method)(k=2, mu=2).item() == pytest.approx(expected)
    assert getattr(td.stats.poisson(2), method)(x=2).item() == pytest.approx(expected)


def test_a_float_is_an_input_of_a_jitted_density():
    f = td.jit(lambda x, scale: td.stats.t.logpdf(x, 3, 0, scale), strict=True)
    for scale in (1.0, 2.0, 3.0, 4.0):
        assert f(td.ones(()), scale).item() == td.stats.t.logpdf(1, 3, 0, scale).item()
    assert f.replays == 2


def test_arguments_of_any_kind_broadcast_and_give_float64():
    args = np.float32([[0.5], [1.5]]), [1, 2, 3], np.int8(-1), td.asarray([[[2.0]], [[3.0]]], "f2")
    found = td.stats.gamma.logpdf(*args)
    expected = scipy.stats.gamma.logpdf(*(np.asarray(x, float) for x in args))
    np.testing.assert_allclose(found.numpy(), expected, strict=True)
    assert td.grad(lambda x: td.stats.norm.logpdf([x, 2 * x]).sum())(1.0) == -5
    with pytest.raises(TypeError, match="complex"):
        td.stats.norm.pdf(np.array(1j))


def test_a_frozen_distribution_takes_scipys_keywords_and_can_be_pickled():
    frozen = pickle.loads(pickle.dumps(td.stats.beta(b=2, a=3, scale=4)))
    assert frozen.cdf(1).item() == pytest.approx(scipy.stats.beta(b=2, a=3, scale=4).cdf(1))
    assert pickle.loads(pickle.dumps(td.stats.norm)) is td.stats.norm
    with pytest.raises(TypeError, match="'df'"):
        td.stats.t.logpdf(1)


@pytest.mark.parametrize("p", [1e-5, 2e-7, 5e-8, 1e-12, 1e-16])
def test_a_log_tail_keeps_its_digits_where_one_minus_p_does_not(p):
    k = float(round(400 / p))  # a geometric distribution's tail is (1 - p) ** (k + 1)
    value, slope = td.value_and_grad(lambda p: td.stats.nbinom.logsf(k, 1, p))(p)
    assert value == pytest.approx((k + 1) * np.log1p(-p), rel=1e-11)
    assert slope == pytest.approx(-(k + 1) / (1 - p), rel=1e-9)
    expected = np.log(scipy.stats.binom.cdf(3, k, p))
    assert td.stats.binom.logcdf(3, k, p).item() == pytest.approx(expected, rel=1e-8)
