"""The functions that are made of others, and the module with and without SciPy."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.special
from gradient_tools import check_twice, leaf
from processes import output_of

import tdispatch as td
from tdispatch.testing.samples.scipy_loops import DOMAINS

EDGES = np.array([-np.inf, -3, -1.5, -1, 0, 1e-300, 0.5, 1, 2, 7, 170, 800, np.inf, np.nan])
COUNTS = np.array([[-2], [0], [1], [3], [7.5]])


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("softplus", [EDGES[:-1]], {}),
        ("polygamma", [np.arange(4)[:, None], EDGES[1:]], {}),
        ("polygamma", [1, 2], {}),
        ("multigammaln", [EDGES[7:], 2], {}),
        ("zeta", [EDGES], {}),
        ("zeta", [COUNTS, EDGES[1:]], {}),
        ("factorial", [EDGES], {}),
        ("factorial", [np.int8([-1, 0, 5])], {}),
        ("factorial", [np.int32([126])], {}),  # SciPy 1.18 overflows on that as an int8
        ("factorial", [np.array([-2.5, -2, -1, 3])], {"extend": "complex"}),
        ("factorial", [np.array([-2.5, 1j])], {"extend": "complex"}),
        ("comb", [EDGES, COUNTS], {}),
        ("comb", [EDGES, COUNTS], {"repetition": True}),
        ("digamma", [EDGES], {}),
        ("jn", [COUNTS, EDGES], {}),
    ],
)
def test_values_are_scipys(name, args, kwargs):
    expected = getattr(scipy.special, name)(*args, **kwargs)
    found = getattr(td.special, name)(*args, **kwargs)
    np.testing.assert_allclose(found.numpy(), expected, 1e-13, strict=True)


@pytest.mark.parametrize("name", ["polygamma", "multigammaln", "zeta", "factorial", "comb"])
def test_parameters_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(m, name)) for m in (td.special, scipy.special))
    assert list(ours.parameters) == list(theirs.parameters)


def test_gradients_match_finite_differences():
    check_twice(td.special.softplus, leaf())
    check_twice(td.special.factorial, leaf())
    check_twice(lambda a: td.special.multigammaln(a, 2), leaf())
    check_twice(td.special.comb, leaf([5.0, 2.0]), leaf([2.0, 3.0]))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: td.special.factorial(3, exact=True), "use math.factorial"),
        (lambda: td.special.factorial(3, extend="other"), "'zero' or 'complex'"),
        (lambda: td.special.comb(3, 2, exact=True), "use math.comb"),
        (lambda: td.special.multigammaln([3, 0.5], 2), "must exceed"),
        (lambda: td.special.multigammaln(3, 1.5), "positive integer"),
    ],
)
def test_a_bad_argument_is_named(call, text):
    with pytest.raises(ValueError, match=text):
        call()


def test_each_ufunc_is_exported_under_its_own_name():
    names = [name for name in DOMAINS if not name.endswith(("zeta", "polygamma"))]
    assert [getattr(scipy.special, name).__name__ for name in names] == names
    assert {*names} <= {*td.special.__all__}


def test_out_is_written():
    out = td.zeros(2)
    assert td.special.zeta(np.array([2.0, 4.0]), out=out) is out
    assert td.special.erf(out, out=out).tolist() == pytest.approx(
        scipy.special.erf([np.pi**2 / 6, np.pi**4 / 90])
    )


def test_a_released_pickle_of_logsumexp_loads():
    assert pickle.loads(b"ctdispatch.operators.special\nlogsumexp\n.") is td.special.logsumexp


def test_scipy_is_imported_by_the_first_call_that_needs_it_and_may_wrap_its_ufuncs():
    script = """
        import sys
        from tdispatch.special import *
        print("tdispatch.operators.stats" in sys.modules)
        expit(0), softmax(1.0), log_softmax(1.0), logsumexp(1.0), softplus(0)
        td.stats.norm.logpdf(0), td.stats.multivariate_normal.logpdf([0, 0], [0, 0])
        print("scipy" in sys.modules)
        print(round(td.grad(digamma)(1.0) * 6 / np.pi**2, 9), erf(0).item())
        print(isinstance(sys.modules["scipy.special"].erf, np.ufunc))
    """
    assert output_of(script, SCIPY_ARRAY_API="1") == ["False", "False", "1.0", "0.0", "False"]


def test_without_scipy_only_a_call_that_needs_it_fails():
    script = """
        import contextlib, io, sys
        sys.modules["scipy"] = None
        from tdispatch.special import *
        from tdispatch.stats import norm
        from tdispatch.testing import conformance
        from tdispatch.tools import command_line

        assert "erf" in dir(td.special) and expit(0) == 0.5 and norm.pdf(0) > 0
        with contextlib.redirect_stdout(io.StringIO()) as out:
            command_line.main(["ops", "special"])
            status = conformance.main(["cpu", "--only", "special_*", "--seeds", "1"])
        assert "core::special_gammainc(Tensor a, Tensor x)" in out.getvalue()
        assert "refused special_erf: td.special.erf needs SciPy" in out.getvalue()
        print(status, out.getvalue().count("refused special_"))

        x = td.ones(1).requires_grad_()
        for call in (erf, sici, zeta, td.vmap(erf), norm.cdf, lambda x: erf(1.0, out=td.zeros(()))):
            try:
                call(x)
            except ModuleNotFoundError as error:
                print(str(error).partition(" needs SciPy")[0])
    """
    needing = [f"td.special.{name}" for name in ("erf", "sici", "zeta", "erf", "ndtr", "erf")]
    assert output_of(script) == ["0", str(len(DOMAINS)), *needing]
