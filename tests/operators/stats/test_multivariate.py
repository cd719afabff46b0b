import numpy as np
import pytest
import scipy.stats
from gradient_tools import check_twice, leaf

import tdispatch as td
from tdispatch.stats import dirichlet, multinomial
from tdispatch.stats import multivariate_normal as mvn

RNG = np.random.default_rng(0)
ROOT, MEAN, POINTS = RNG.normal(size=(3, 3)), RNG.normal(size=3), RNG.normal(size=(4, 1, 2, 3))
COV = ROOT @ ROOT.T + np.eye(3)
ALPHA, SHARES = np.array([0.6, 2.0, 3.5]), np.array([0.2, 0.3, 0.5])


def assert_scipys(name, methods, *args):
    for method in methods:
        with np.errstate(invalid="ignore"):
            expected = getattr(getattr(scipy.stats, name), method)(*args)
        found = getattr(getattr(td.stats, name), method)(*args)
        np.testing.assert_allclose(found.numpy(), expected, 1e-11, strict=True)


@pytest.mark.parametrize("allow_singular", [False, True])
@pytest.mark.parametrize(
    "args",
    [
        (POINTS, MEAN, COV),
        (POINTS[0, 0, 0], None, COV),
        (POINTS[:0, 0, 0], MEAN, COV),
        (POINTS, MEAN, 2),
        (POINTS, MEAN, [1, 2, 3]),
        (0.5, MEAN, COV),
        (0.5, None, 1),
        ([0.5, 1, 2], 1, 2),
        ([[0.5], [np.nan], [np.inf]], [1], [[2]]),
    ],
)
def test_the_normal_has_scipys_values_and_shapes(args, allow_singular):
    assert_scipys("multivariate_normal", ["logpdf", "pdf"], *args, allow_singular)
    assert_scipys("multivariate_normal", ["entropy"], *args[1:])


def test_a_singular_normal_has_a_density_within_its_range_if_that_is_allowed():
    cov, points = ROOT[:, :2] @ ROOT[:, :2].T, MEAN + np.stack([ROOT[:, 0], ROOT[:, 2]])
    assert_scipys("multivariate_normal", ["logpdf", "pdf"], points, MEAN, cov, True)
    assert_scipys("multivariate_normal", ["entropy"], MEAN, cov)
    with pytest.raises(np.linalg.LinAlgError):
        mvn.logpdf(points, MEAN, np.ones((3, 3)))


@pytest.mark.parametrize(
    "args",
    [
        (MEAN, MEAN, -COV),
        (MEAN, MEAN, -COV, True),
        (MEAN, MEAN, COV * np.nan),
        (MEAN, MEAN, COV[:2]),
        (MEAN, MEAN[:2], COV),
        (MEAN[:2], MEAN, COV),
        (MEAN, COV, COV),
        (MEAN, MEAN, COV[None]),
    ],
)
def test_the_normal_refuses_what_scipy_does(args):
    for module in (scipy.stats, td.stats):
        with pytest.raises(ValueError, match=r"\w"):
            module.multivariate_normal.logpdf(*args)


@pytest.mark.parametrize("allow_singular", [False, True])
@pytest.mark.parametrize("root", [ROOT, np.eye(3)], ids=["any", "with equal eigenvalues"])
def test_the_normals_gradients_match_finite_differences(root, allow_singular):
    def f(x, mean, root):
        frozen = mvn(mean, root @ root.T, allow_singular)
        return frozen.logpdf(x), frozen.entropy()

    check_twice(f, leaf(POINTS[0, 0]), leaf(MEAN), leaf(root))
    check_twice(lambda variances: mvn.pdf(MEAN, None, td.diag(variances)), leaf())


def test_a_singular_normal_has_gradients_along_covariances_of_its_rank():
    def f(root, weights):
        return mvn.logpdf(root @ weights, None, root @ root.T, allow_singular=True)

    check_twice(f, leaf(ROOT[:, :2]), leaf([0.3, -0.8]))


def test_a_point_that_is_masked_out_adds_nothing_to_the_normals_gradient():
    def first(cov, points):
        return mvn.logpdf(points, MEAN, cov).reshape(-1)[0]

    points = np.array([[1, 2, 3], [np.inf, 0, 0], [0, np.nan, 0]])
    np.testing.assert_allclose(td.grad(first)(COV, points), td.grad(first)(COV, points[0]))


@pytest.mark.parametrize(
    "x", [SHARES, SHARES[:2], [0.5, 0, 0.5], np.stack([SHARES, SHARES[::-1]], 1), [[0.1], [0.2]]]
)
def test_dirichlet_has_scipys_values_and_shapes(x):
    assert_scipys("dirichlet", ["logpdf", "pdf"], x, ALPHA)


@pytest.mark.parametrize(
    ("x", "alpha"),
    [
        (SHARES, -ALPHA),
        (SHARES, [ALPHA] * 3),
        (SHARES[:1], ALPHA),
        (SHARES * 0.9, ALPHA),
        ([0.6, 0.6], ALPHA),
        ([0, 0.5, 0.5], ALPHA),
    ],
)
def test_dirichlet_refuses_what_scipy_does(x, alpha):
    for module in (scipy.stats, td.stats):
        with pytest.raises(ValueError, match=r"must"):
            module.dirichlet.logpdf(x, alpha)


def test_shares_in_float32_may_miss_1_by_their_rounding():
    found = dirichlet(ALPHA).logpdf(SHARES.astype("f4")).item()
    assert found == pytest.approx(scipy.stats.dirichlet.logpdf(SHARES, ALPHA), rel=1e-6)


@pytest.mark.parametrize("p", [SHARES, [0, 0.5, 0.5], [-0.5, 0.5, 1], [[SHARES], [SHARES[::-1]]]])
def test_multinomial_has_scipys_values_and_shapes(p):
    counts = [[1, 2, 3], [0, 0, 6], [1, 1, 1], [-1, 4, 3], [0.5, 2.5, 3]]
    for n in (6, -1):
        assert_scipys("multinomial", ["logpmf", "pmf"], counts, n, p)


def test_gradients_on_the_simplex_match_finite_differences():
    for method in (dirichlet.logpdf, dirichlet.pdf):
        check_twice(method, leaf(SHARES[:2]), leaf(ALPHA))
    for method in (multinomial.logpmf, multinomial.pmf):
        check_twice(lambda x, f=method: f([1, 0, 3], 4, td.special.softmax(x)), leaf())
    slopes = td.grad(lambda p: multinomial.pmf([1, 1], 2, p))(np.array([0.0, 1.0]))
    np.testing.assert_allclose(slopes, [2, 0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mvn.logpdf(POINTS, x, COV + td.diag(x)).sum(),
        lambda x: mvn.entropy(None, COV + td.diag(x)),
        lambda x: dirichlet.logpdf(td.special.softmax(x), x),
        lambda x: multinomial.logpmf([1, 0, 3], 4, td.special.softmax(x)),
    ],
)
def test_vmap_and_jit_give_what_plain_calls_do(f):
    rows, gradient = td.asarray(np.random.default_rng(1).uniform(1, 2, (4, 3))), td.grad(f)
    expected, jitted = [gradient(row) for row in rows], td.jit(gradient, strict=True)
    np.testing.assert_allclose(td.vmap(gradient)(rows), expected, 1e-11)
    np.testing.assert_array_equal([jitted(row) for row in rows], expected)
    assert jitted.replays == 2


def test_the_normal_reads_only_the_lower_triangle():
    for cov in ([[1.0, 0], [1, 1]], [[2.0, 7], [1, 1]]):
        assert_scipys("multivariate_normal", ["logpdf"], [1.0, 1], None, cov, True)
        assert_scipys("multivariate_normal", ["entropy"], None, cov)


@pytest.mark.parametrize("kind", [np.array, td.asarray, np.ndarray.tolist])
def test_a_frozen_distribution_keeps_what_scipys_copies(kind):
    cov, p = kind(np.array([1.0, 2])), kind(np.array([0.25, 0.75]))
    normal, counts = mvn([0, 0], cov, seed=1), multinomial(2, p, seed=1)
    cov[0], p[0], p[1] = 5.0, 0.5, 0.5
    normal.cov[...] = 0
    expected = scipy.stats.multivariate_normal([0, 0], [1, 2]).logpdf([1, 1])
    assert normal.logpdf([1, 1]).item() == pytest.approx(expected)
    assert (normal.mean.tolist(), normal.cov.tolist(), normal.dim) == ([0, 0], [[1, 0], [0, 2]], 2)
    assert counts.pmf([2, 0]).item() == pytest.approx(1 / 16)
    assert dirichlet([1, 1], seed=1).pdf([0.5]).item() == pytest.approx(1)


def test_the_normal_is_factored_when_it_is_frozen(monkeypatch):
    with pytest.raises(np.linalg.LinAlgError):
        mvn(MEAN, -COV)
    frozen, expected = mvn(MEAN, COV), mvn.logpdf(POINTS, MEAN, COV)
    monkeypatch.delattr("tdispatch.operators.linalg.cholesky")
    np.testing.assert_array_equal(frozen.logpdf(POINTS), expected)


@pytest.mark.parametrize("allow_singular", [False, True])
def test_a_frozen_normal_has_gradients_wherever_it_was_made(allow_singular):
    x, mean, cov = td.asarray(POINTS[0, 0, 0]), leaf(MEAN), leaf(COV)
    expected = td.grad(mvn.logpdf, (0, 1, 2))(POINTS[0, 0, 0], MEAN, COV)
    with td.no_grad():
        frozen = mvn(mean, cov, allow_singular)
    for _ in range(2):
        frozen.logpdf(x).backward()
    np.testing.assert_allclose(mean.grad, 2 * expected[1])
    np.testing.assert_allclose(cov.grad, 2 * expected[2])
    np.testing.assert_allclose(td.grad(frozen.logpdf)(x).detach(), expected[0])
    jitted = td.jit(td.grad(mvn(MEAN.tolist(), COV.tolist(), allow_singular).logpdf), strict=True)
    np.testing.assert_allclose([jitted(x) for _ in range(3)], [expected[0]] * 3)
    assert jitted.replays == 1
    assert mvn([0, 0, 0], 2, allow_singular).logpdf(x.to_device("meta")).device == "meta"


def test_shares_may_miss_1_by_the_rounding_of_earlier_steps():
    logits = np.array([100.0, 101, 102])
    for p in (np.exp(logits - np.logaddexp.reduce(logits)), list(np.float32([0.1, 0.2, 0.7]))):
        expected = np.log(3 * p[0] * p[2] ** 2)
        assert multinomial.logpmf([1, 0, 2], 3, p).item() == pytest.approx(expected, rel=1e-6)
    assert np.isnan(multinomial.logpmf([1, 0, 2], 3, [0.3333] * 3).item())
    for x in (np.float32([0.2, 0.8]), list(np.float32([0.2, 0.8]))):
        assert dirichlet.logpdf(x, [1, 2, 1]).item() == pytest.approx(np.log(4.8))
