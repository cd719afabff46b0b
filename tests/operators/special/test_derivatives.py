"""Derivatives of SciPy's functions, to the third order, and where their formulas change pieces.

References are closed forms, series, SciPy's own derivatives, and Cauchy's integral over its values.
"""

import math

import numpy as np
import pytest
import scipy.special as sp
from gradient_tools import check_twice, leaf

import tdispatch as td
from tdispatch import special
from tdispatch.testing.samples.scipy_loops import DOMAINS


def derivatives(f, x):
    """The first three, of a function that is real or holomorphic."""
    x = leaf(np.add(x, 0.0))
    found = [f(x)]
    for _ in range(3):
        slope = td.autograd.grad(found[-1], x, td.ones_like(found[-1]), create_graph=True)[0]
        found.append(td.conj(slope) + 0 * x)
    return [y.item() for y in found[1:]]


def by_contour(f, x, radius):
    turns = np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)
    values = f(x + radius * turns)
    return [math.factorial(n) * np.mean(values / turns**n) / radius**n for n in (1, 2, 3)]


def scaled_i(v):
    return lambda z: sp.ive(v, z) * np.exp(abs(z.real) - z * np.sign(z.real))


# A function, its continuation if that has another name, the circles' radius, and their centres.
HOLOMORPHIC = [
    ("gamma(x)", "", 0.2, [0.5, 20, -2.5, 1 + 2j, -3.5 + 0.2j, -3 + 25j]),
    ("gammaln(x)", "loggamma(x)", 0.2, [0.5, 20]),
    ("loggamma(x)", "", 0.2, [2 + 100j, -40.2 - 3j]),
    ("rgamma(x)", "", 0.5, [0, -1, -5, -5 + 1e-9, 0.49, 0.51, -2 + 0j, -2 + 3j]),
    ("psi(x)", "", 0.2, [0.5, -0.5, -70.3, 3j]),
    ("zeta(x)", "", 0.3, [2, 0.4, -0.49, -0.51, -2, -13.3]),
    ("zeta(x, 3)", "zeta(x) - 1 - 2 ** -x", 0.3, [1.7, 12]),
    ("poch(x, 3)", "x * (x + 1) * (x + 2)", 1, [0, -1, -2, -5, -4 + 1e-9, 0.3, 17]),
    ("poch(x, 0.5)", "gamma(x + 0.5) * rgamma(x)", 0.2, [0, -3, 17]),
    ("binom(x, 3)", "x * (x - 1) * (x - 2) / 6", 1, [0, 2, 3, 2.5, -1.5, 40]),
    ("binom(4, x)", "24 * rgamma(x + 1) * rgamma(5 - x)", 0.5, [0, -1, 6, 2.2]),
    ("beta(2.5, x)", "gamma(2.5) * gamma(x) * rgamma(x + 2.5)", 0.2, [0.5, 40, -2.5, -3.5]),
    ("gammainc(2, x)", "1 - np.exp(-x) * (1 + x)", 1, [0, 1e-30, 0.9, 1.1]),
    ("gammaincinv(1, x)", "-np.log(1 - x)", 0.3, [0, 0.3]),
    ("betainc(2, 3, x)", "x * x * (6 - 8 * x + 3 * x * x)", 1, [0, 1e-20, 0.4, 1 - 1e-9, 1]),
    ("betaincc(1, 500, x)", "(1 - x) ** 500", 0.002, [0, 0.01]),
    ("stdtr(1, x)", "np.arctan(x) / np.pi", 0.5, [0, 0.99, 1, 3]),
    ("erfcx(x)", "", 1, [0, 7.9, 8.1, -3 + 20j, 20 - 5j, 9j]),
    ("dawsn(x)", "", 1, [0, 7.9, -8.1, 20 + 3j]),
    ("wofz(x)", "", 1, [1 + 1j, 30 - 2j]),
    ("log_ndtr(x)", "", 0.2, [-11.4, -11.2, -3, 0, 2]),
    ("exprel(x)", "np.expm1(x) / x", 0.5, [0, 1e-9, 0.99, -1.01, 30]),
    ("boxcox(3, x)", "(3 ** x - 1) / x", 0.5, [0, 1e-8, 2]),
    ("boxcox(0, x)", "-1 / x", 0.5, [2]),
    ("spence(x)", "", 0.2, [1, 1 + 1e-9, 0.4, 2.8]),
    ("sici(x)[0]", "", 1, [0, 1e-9, 0.99, 1.01]),
    ("expn(1, x)", "exp1(x)", 0.2, [0.5, 20]),
    ("hyp2f1(-1, 2, 3, x)", "1 - 2 * x / 3", 1, [1, 5]),
    ("i0e(x)", "scaled_i(0)(x)", 3, [31.9, 32.1, -40]),
    ("i1e(x)", "scaled_i(1)(x)", 0.3, [0.99, 1.01, -33]),
    ("ive(4.5, x)", "scaled_i(4.5)(x)", 5, [42, 43]),
    ("k0e(x)", "kve(0, x)", 3, [31, 33]),
    ("k1e(x)", "kve(1, x)", 3, [31, 33]),
    ("kve(4.5, x)", "", 5, [42, 43, -50 + 9j]),
]


def function_of(text, module):
    names = {name: getattr(module, name) for name in special.__all__}
    return eval(f"lambda x: {text}", names | {"np": np, "scaled_i": scaled_i})


@pytest.mark.parametrize("row", HOLOMORPHIC, ids=lambda row: row[0])
def test_three_derivatives_are_those_of_cauchys_integral(row):
    text, continued, radius, centres = row
    for x in centres:
        expected = by_contour(function_of(continued or text, sp), x, radius)
        found = derivatives(function_of(text, special), x)
        floor = 1e-10 * max(map(abs, expected)) + 1e-13 * (abs(expected[0]) > 1e-9)
        np.testing.assert_allclose(found, expected, 1e-7, floor, err_msg=f"at {x}")


@pytest.mark.parametrize(
    ("text", "order", "reference"),
    [
        *((f"j{n}(x)", n, sp.jvp) for n in (0, 1)),
        *((f"i{n}(x)", n, sp.ivp) for n in (0, 1)),
        *((f"y{n}(x)", n, sp.yvp) for n in (0, 1)),
        *((f"k{n}(x)", n, sp.kvp) for n in (0, 1)),
        ("jn(2, x)", 2, sp.jvp),
        ("iv(1, x)", 1, sp.ivp),
        ("yn(np.uint8(0), x)", 0, sp.yvp),
        ("yv(0.3, x)", 0.3, sp.yvp),
        ("kv(0.3, x)", 0.3, sp.kvp),
    ],
)
def test_the_derivatives_of_bessel_functions_are_scipys(text, order, reference):
    for x in [1e-7, 0.99, 1.01, 50] + [0, -2] * (text[0] in "ji"):
        expected = [reference(order, x, n) for n in (1, 2, 3)]
        np.testing.assert_allclose(derivatives(function_of(text, special), x), expected, 1e-11)


@pytest.mark.parametrize(
    ("text", "factor", "power"),
    [
        ("erfcx(x)", np.pi**-0.5, -1),
        ("dawsn(x)", 0.5, -1),
        *((text, (2 * np.pi) ** -0.5, -0.5) for text in ("i0e(x)", "i1e(x)", "ive(0.3, x)")),
        *((text, (np.pi / 2) ** 0.5, -0.5) for text in ("k0e(x)", "k1e(x)", "kve(0.3, x)")),
        ("poch(x, 0.5)", 1, 0.5),
        ("beta(x, 2)", 1, -2),
        ("exprel(-x)", 1, -1),
        ("log_ndtr(-x)", -0.5, 2),
    ],
)
def test_far_out_the_derivatives_are_those_of_the_leading_power(text, factor, power):
    x = 5e8
    expected = [factor * sp.poch(power - n + 1, n) * x ** (power - n) for n in (1, 2, 3)]
    expected[2] = expected[2] or -2 / x**3  # from the -log(x) in `log_ndtr`
    np.testing.assert_allclose(derivatives(function_of(text, special), x), expected, 1e-7)


def test_the_slopes_of_the_incomplete_integrals_hold_for_huge_parameters():
    a = 1e14  # where both are normal distributions
    assert td.grad(lambda x: special.gammainc(a, x))(a) == pytest.approx(
        (2 * np.pi * a) ** -0.5, rel=1e-12, abs=0
    )
    assert td.grad(lambda x: special.betainc(a, a, x))(0.5) == pytest.approx(
        2 * (a / np.pi) ** 0.5, rel=1e-12
    )


def test_an_inverse_keeps_its_slope_where_its_value_rounds_to_1():
    slope = td.grad(lambda y: special.betaincinv(1, 0.1, y))(0.999)
    assert slope == pytest.approx(10 * 0.001**9, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("text", "at", "slope"),
    [
        ("xlogy(0, x)", 0, 0),
        ("xlog1py(0, x)", -1, 0),
        ("rel_entr(0, x)", 0, 0),
        ("kl_div(0, x)", 0, 1),
        ("entr(x)", 0, np.inf),
        ("i1e(x)", 0, 0.5),
        ("gammainc(0.5, x)", 0, np.inf),
        ("gammainc(1, x)", 0, 1),
        ("gammainc(500, x)", 0, 0),
        ("psi(x)", -2, np.inf),
        ("psi(x)", -1e15 + 0.5, np.pi**2),  # which SciPy's `zeta` would take weeks for
        ("huber(0, x)", 0, 0),
        ("comb(x, 3)", 2, 0),
        ("factorial(x)", -1, 0),
    ],
)
def test_slopes_at_edges_are_the_closed_forms(text, at, slope):
    assert td.grad(function_of(text, special))(float(at)) == pytest.approx(slope)


def test_mixed_derivatives_hold_where_a_formula_masks_an_operand():
    check_twice(special.xlogy, leaf([0.0]), leaf([2.0]))
    check_twice(special.poch, leaf([-4.3, 0.0]), leaf([2.0, 1.5]))
    check_twice(special.binom, leaf([2.0, 4.0]), leaf([3.0, 0.0]))
    check_twice(special.boxcox, leaf([1.0, 2.0]), leaf([2.0, 0.0]))


def test_the_scaled_bessel_function_has_its_gradient_off_the_real_axis():
    check_twice(lambda z: special.ive(1.5, z), leaf([1 + 2j, -2 + 1j, 40 + 5j, -40 + 5j]))


@pytest.mark.parametrize(
    ("name", "position"),
    [
        (name, position)
        for name, domains in DOMAINS.items()
        for position, domain in enumerate(domains)
        if not domain.has_derivative
    ],
)
def test_an_argument_without_a_formula_raises_in_backward(name, position):
    op = getattr(special, name)
    args = [leaf(2.0 if domain.low == 1 else 0.4) for domain in DOMAINS[name]]
    assert td.isfinite(td.autograd.grad(op(*args), args[-1])[0])
    argument = op.schema.arguments[position].name
    with pytest.raises(td.AutogradError, match=f"{name} has no derivative for '{argument}'"):
        td.autograd.grad(op(*args), args[position])


def test_zeta_refuses_a_gradient_by_a_complex_exponent():
    with pytest.raises(td.AutogradError, match="no derivative for a complex 'x'"):
        abs(special.zeta(leaf(2 + 1j))).backward()


@pytest.mark.parametrize(
    ("f", "closed_form", "x"),
    [
        (lambda x: special.hyp1f1(-1, -4, x), lambda x: 1 + x / 4, 0.7),
        (lambda x: special.hyp1f1(-2, -4, x), lambda x: 1 + x / 2 + x * x / 12, 0.7),
        (lambda x: special.hyp2f1(-2, 1.5, -2, x), lambda x: (1 - x) ** -1.5, 0.7),
        (lambda x: special.hyp2f1(0, 1.5, 0, x), lambda x: (1 - x) ** -1.5, 0.7),
        (lambda a: special.beta(a, 2), lambda a: 1 / (a * (a + 1)), -5),
        (lambda b: special.betaln(2, b), lambda b: -td.log(b * (b + 1)), -5),
        (
            lambda n: special.binom(n, 200),
            lambda n: td.prod((n - td.arange(200)) / td.arange(1, 201)),
            3,
        ),
        (
            lambda k: special.binom(3, k),
            lambda k: -6 * td.sin(math.pi * (k - 200)) / math.pi / td.prod(k - td.arange(4)),
            200,
        ),
    ],
)
def test_derivatives_are_finite_where_poles_cancel(f, closed_form, x):
    assert f(float(x)).item() == pytest.approx(closed_form(td.asarray(float(x))).item())
    np.testing.assert_allclose(derivatives(f, x), derivatives(closed_form, x), 1e-10)


def test_a_series_whose_value_depends_on_scipys_version_has_that_values_slope():
    slope = td.grad(lambda x: special.hyp2f1(-1, 1.5, -1, x))(0.7)
    low, high = sp.hyp2f1(-1, 1.5, -1, [0.7 - 1e-6, 0.7 + 1e-6])
    assert slope == pytest.approx((high - low) / 2e-6)


def test_the_dimension_of_multigammaln_has_no_derivative():
    with pytest.raises(td.AutogradError, match="no derivative for 'd'"):
        td.grad(lambda d: special.multigammaln(5.0, d))(3.0)
    assert special.multigammaln(5.0, leaf(3.0)).item() == pytest.approx(sp.multigammaln(5, 3))
