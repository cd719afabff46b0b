import inspect

import numpy as np
import pytest
import scipy.special

import tdispatch as td

inf, nan = np.inf, np.nan
ROWS = [
    [1000.0, 1000.0, 999.0],
    [-1000.0, -1001.0, -2000.0],
    [0.0, -50.0, -60.0],
    [1e300, 1.0, -1e300],
    [-inf, 1.0, 2.0],
    [-inf, -inf, -inf],
    [inf, 1.0, -inf],
    [inf, inf, 0.0],
    [nan, 1.0, inf],
]


def gradient(fn, values, weights=1.0):
    x = td.asarray(values, requires_grad=True)
    result = fn(x)
    result.backward(td.ones_like(result) * td.asarray(weights))
    return x.grad.numpy()


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_signatures_are_scipys(name):
    ours, theirs = (
        inspect.signature(getattr(module, name)) for module in (td.special, scipy.special)
    )
    assert [(p.name, p.default) for p in ours.parameters.values()] == [
        (p.name, p.default) for p in theirs.parameters.values()
    ]


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_large_and_infinite_values_are_scipys(name):
    x = np.array(ROWS)
    with np.errstate(invalid="ignore", divide="ignore"):
        found, expected = getattr(td.special, name)(x, 1), getattr(scipy.special, name)(x, 1)
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-14)


@pytest.mark.parametrize("return_sign", [False, True])
@pytest.mark.parametrize("b", [None, [0.0, 1.0, 2.0], [-1.0, -3.0, 0.5], [0.0] * 3, [1.0, -1.0, 0]])
def test_logsumexp_with_weights_is_scipys_and_warns_no_one(b, return_sign):
    a, b = np.array([[700.0, 700.0, 699.0], *ROWS[2:3], *ROWS[4:6]]), b and np.array(b)
    found = td.special.logsumexp(a, 1, b, True, return_sign)
    expected = scipy.special.logsumexp(a, 1, b, True, return_sign)
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-14)


@pytest.mark.parametrize("level", [-1000.0, 1000.0])
def test_a_negative_sum_is_nan_at_any_scale_unless_its_sign_is_asked_for(level):
    a, b = np.full(2, level), np.array([1.0, -2.0])
    assert np.isnan(td.special.logsumexp(a, b=b).item())
    assert [x.item() for x in td.special.logsumexp(a, b=b, return_sign=True)] == [level, -1]


def test_logsumexp_of_complex_numbers_is_scipys():
    a = np.array([1000 + 4j, 999 - 2j, -5j])
    for return_sign in (False, True):
        found = td.special.logsumexp(a, return_sign=return_sign)
        expected = scipy.special.logsumexp(a, return_sign=return_sign)
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-13)


def test_logsumexp_of_nothing_is_minus_infinity():
    assert td.special.logsumexp(td.zeros((2, 0)), 1).tolist() == [-inf, -inf]


def test_the_gradient_of_logsumexp_is_its_limit_at_infinities():
    found = gradient(lambda x: td.special.logsumexp(x, 1), ROWS[:-1])
    np.testing.assert_allclose(found[:5], scipy.special.softmax(ROWS[:5], 1), rtol=1e-14)
    assert found[5:].tolist() == [[1 / 3] * 3, [1, 0, 0], [0.5, 0.5, 0]]


def test_an_exponent_without_weight_has_gradient_zero():
    b = td.asarray([[0.0, 0.0, 2.0], [0.0, 0.0, 0.0]])
    found = gradient(lambda a: td.special.logsumexp(a, 1, b), [[inf, 1e4, 1.0], [1.0, 2.0, 3.0]])
    assert found.tolist() == [[0, 0, 1], [0, 0, 0]]


def test_logsumexp_is_differentiable_twice_at_ties_and_at_a_weight_of_zero():
    a = td.asarray([1.0, 1.0, 2.0], requires_grad=True)
    b = td.asarray([1.0, 2.0, 0.0], requires_grad=True)
    assert td.autograd.gradcheck(lambda a, b: td.special.logsumexp(a, b=b), (a, b))
    assert td.autograd.gradgradcheck(lambda a, b: td.special.logsumexp(a, b=b), (a, b))


def test_masked_and_huge_scores_have_finite_gradients():
    scores, first = [1e4, 1e4, -inf], [1.0, 0.0, 0.0]
    assert gradient(td.special.softmax, scores, first).tolist() == [0.25, -0.25, 0]
    np.testing.assert_allclose(gradient(td.special.log_softmax, scores, first), [0.5, -0.5, 0])


def test_softmax_of_unsigned_integers_does_not_wrap():
    found = td.special.softmax(td.asarray([0, 1], dtype="uint8"))
    np.testing.assert_allclose(found.numpy(), scipy.special.softmax([0.0, 1.0]))


def test_softmax_over_an_empty_axis_is_refused_by_name():
    with pytest.raises(ValueError, match="core::special_softmax has no value over the empty axis"):
        td.special.softmax(td.zeros((2, 0)), 1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_expit_is_scipys_and_warns_no_one(dtype):
    x = np.array([*np.linspace(-800, 800, 321), -inf, inf, nan], dtype)
    wide = x if dtype == "float32" else x.astype(float)  # SciPy's releases differ for float16
    found, expected = td.special.expit(x).numpy(), scipy.special.expit(wide)
    limits = np.finfo(expected.dtype)
    np.testing.assert_allclose(found, expected, 2 * limits.eps, limits.tiny, strict=True)


def test_the_gradient_of_expit_is_accurate_in_both_tails():
    x = np.array([-inf, -600.0, -40.0, 40.0, 600.0, inf])
    np.testing.assert_allclose(gradient(td.special.expit, x), np.exp(-abs(x)), rtol=1e-14)


@pytest.mark.parametrize("name", ["expit", "softplus"])
def test_a_logistic_function_writes_to_out(name):
    x, out = np.array([-800.0, 0.5, 30]), td.empty(3)
    assert getattr(td.special, name)(x, out=out) is out
    np.testing.assert_allclose(out, getattr(scipy.special, name)(x))
    array = np.empty(3)
    getattr(td.special, name)(x, out=array)
    np.testing.assert_array_equal(array, out)
