"""SciPy's and users' ufuncs on tensors, and libraries that make ndarrays of them."""

import math

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.special
import scipy.stats

import tdispatch as td


def leaf():
    return td.asarray([0.5, 2.0], requires_grad=True)


def test_scipys_ufunc_is_scipys_until_it_is_recorded_or_batched():
    plain = td.asarray([0.5, 2.0])
    assert type(scipy.special.erf(plain)) is np.ndarray
    assert type(td.vmap(scipy.special.erf)(plain)) is td.Tensor
    assert td.grad(scipy.special.gammaln)(1.0) == pytest.approx(-np.euler_gamma)
    assert td.grad(scipy.special.digamma)(1.0) == pytest.approx(math.pi**2 / 6)
    assert td.grad(lambda q: scipy.special.zeta(2, q))(1.0) == pytest.approx(-2.4041138063)
    assert td.grad(scipy.special.log1p)(1.0) == 0.5
    assert td.grad(scipy.special.expit)(0.0) == 0.25
    assert td.grad(lambda y: scipy.special.xlogy.outer([1, 2], y).sum())(2.0) == 1.5


def test_a_ufunc_reaches_the_newest_operator_that_was_made_from_it_while_that_is_open():
    def declare(lib, slope):
        op = td.library.elementwise(f"{lib.ns}::struve", scipy.special.itstruve0, lib=lib)
        op.register_derivative(x=lambda grad: slope * grad, lib=lib)

    slope = td.grad(scipy.special.itstruve0)
    with td.library.Library("older", "DEF") as older:
        declare(older, 2)
        with td.library.Library("newer", "DEF") as newer:
            declare(newer, 3)
            assert slope(0.5) == 3
        assert slope(0.5) == 2
        assert type(scipy.special.itstruve0(td.ones(2))) is np.ndarray
    with pytest.raises(td.AutogradError, match="itstruve0.*elementwise"):  # noqa: RUF043
        slope(0.5)


@pytest.mark.parametrize("ufunc", [np.sin, np.cbrt, np.modf, scipy.special.erf])
def test_a_users_operator_never_displaces_a_built_in(ufunc):
    slope = td.grad(lambda x: np.sum(np.stack([ufunc(x)] if ufunc.nout == 1 else ufunc(x))))
    before = slope(0.5)
    with td.library.Library("mine", "DEF") as lib:
        td.library.elementwise("mine::same", ufunc, lib=lib)
        assert slope(0.5) == before


@pytest.mark.parametrize(
    ("call", "theirs", "ours"),
    [
        (scipy.stats.norm.logpdf, "scipy.stats.norm.logpdf", "tdispatch.stats.norm.logpdf"),
        (lambda x: scipy.stats.t(3).pdf(x), "scipy.stats.t.pdf", "tdispatch.stats.t.pdf"),
        (
            lambda x: scipy.stats.multivariate_normal.logpdf(x, [0, 0]),
            "scipy.stats.multivariate_normal.logpdf",
            "tdispatch.stats.multivariate_normal.logpdf",
        ),
        (scipy.special.logsumexp, "scipy.special.logsumexp", "tdispatch.special.logsumexp"),
        (lambda x: scipy.special.polygamma(1, x), "scipy.special.polygamma", "special.polygamma"),
        (
            lambda x: scipy.linalg.solve_triangular(np.eye(2), x),
            "scipy.linalg.solve_triangular",
            "tdispatch.linalg.solve_triangular",
        ),
        (lambda x: scipy.linalg.expm(td.diag(x)), "scipy.linalg.expm", "tdispatch.linalg.expm"),
        (lambda x: scipy.linalg.cholesky(td.diag(x)), "scipy.linalg.cholesky", "upper=not lower"),
        (lambda x: scipy.linalg.qr(td.diag(x)), "scipy.linalg.qr", "mode='complete'"),
        (lambda x: scipy.linalg.eigh(td.diag(x)), "scipy.linalg.eigh", "NumPy's arguments"),
        (scipy.fft.rfft, "scipy.fft.rfft", "tdispatch.fft.rfft"),
        (scipy.stats.dirichlet, "scipy.stats.dirichlet,", "tdispatch.stats.dirichlet instead"),
        (scipy.stats.norm.fit, "scipy.stats.norm.fit", "custom_op"),
        (scipy.stats.rayleigh.pdf, "scipy.stats.rayleigh.pdf", "custom_op"),
        (scipy.integrate.simpson, "scipy.integrate.simpson", "custom_op"),
        (np.ascontiguousarray, r"np.asarray\(x\)", "tdispatch.numpy"),
    ],
)
def test_a_refusal_names_the_librarys_function_and_what_replaces_it(call, theirs, ours):
    with pytest.raises(td.AutogradError, match=f"^{theirs}.*{ours}"):
        call(leaf())
    with pytest.raises(td.AutogradError, match=f"^{theirs}.*{ours}"):
        td.grad(lambda x: call(x).sum())(np.ones(2))
