"""Every function of NumPy's takes a tensor that requires grad, or is listed here with a reason."""

import inspect
import re
from operator import attrgetter

import numpy as np
import pytest
from numpy_calls import MAPPED, ON_CPU, READING, calls

import tdispatch as td
from tdispatch.operators.numpy_functions import FUNCTIONS, built_in_of
from tdispatch.operators.tensor.numpy_fallback import WITHOUT_GRADIENT
from tdispatch.operators.tensor.numpy_overrides import DESCRIPTIONS, VARIADIC, name_of
from tdispatch.operators.tensor.numpy_routes import MAKERS, ROUTES

EMATH = ("arccos", "arcsin", "arctanh", "log", "log10", "log2", "logn", "power", "sqrt")
REFUSED = {
    "it takes integers alone, which have no gradient": [
        *("bitwise_count", "gcd", "lcm", "packbits", "ravel_multi_index", "unpackbits"),
    ],
    "it takes dates, which no tensor holds": [
        *("busday_count", "busday_offset", "datetime_as_string", "is_busday", "isnat"),
    ],
    "its dtype follows from the values. Make x complex, and call NumPy's own": [
        f"lib.scimath.{name}" for name in EMATH
    ],
}
GONE_SINCE = {"in1d", "trapz", "bias", "ddof"}  # deprecated names that NumPy 2.3 still has
NEW_SINCE = {"minmax", "top_k", "descending"}  # names that NumPy 2.4 lacks, and that are refused
# Options that no operator answers, of functions that are otherwise differentiable.
REFUSED_OPTIONS = {
    "np.quantile(x, 0.5, weights=np.ones((2, 2)), method='inverted_cdf')": "weights",
    "np.pad(x, 1, 'reflect', reflect_type='odd')": "an odd reflection",
    "np.pad(x, 1, lambda *args: None)": "a function that writes ndarrays",
    "np.linalg.qr(x, 'raw')": "LAPACK's own form",
    "np.linalg.svd(x, hermitian=True)": "it would read one triangle",
    "np.lib.stride_tricks.sliding_window_view(x, 1, 0, writeable=True)": "overlapping writes",
    "np.sum(x, dtype=np.longdouble)": "a dtype that no tensor has",
    "np.sum(x, 0, out=td.empty(2, int))": "an `out` of another dtype",
    "np.median(x, 0, out=np.empty(2))": "an ndarray can't hold a gradient",
    "np.fill_diagonal(np.eye(2), x[0])": "an ndarray can't hold a gradient",
    "np.subtract.reduce(x, initial=0, where=x > 1)": "`where` with an unusual ufunc",
    "np.reshape(x, 4, order='A')": "it goes by strides, which a transform's copy need not keep",
    "np.hypot.reduce(x)": "its steps have kinks where the whole has none",
    "np.roots(x[0] - 2)": "NumPy drops a last coefficient that is 0",
    "np.add(x, x, casting='no')": "a stricter casting",
}


def numpys_functions():
    """Those that hand a tensor over to us. NumPy converts the arguments of any other itself."""
    found = {}
    for module in (np, np.linalg, np.fft, np.emath, np.lib.stride_tricks):
        for value in map(vars(module).get, dir(module)):
            if isinstance(value, np.ufunc):
                found[value.__name__] = value
            elif type(value) is type(np.sum):
                found[name_of(value)] = value
    return found


def is_answered(name, fn):
    if isinstance(fn, np.ufunc):
        return built_in_of(fn) is not None
    return any(
        name in table for table in (ROUTES, VARIADIC, FUNCTIONS, DESCRIPTIONS, WITHOUT_GRADIENT)
    )


def test_what_has_no_operators_is_what_is_listed():
    functions = numpys_functions()
    assert len(functions) > 350
    refused = {name for name, fn in functions.items() if not is_answered(name, fn)}
    assert refused - GONE_SINCE - NEW_SINCE == {
        name for names in REFUSED.values() for name in names
    }


@pytest.mark.parametrize("name", [name for names in REFUSED.values() for name in names])
def test_a_listed_function_refuses_by_name(name):
    fn, x = numpys_functions()[name], td.ones(2).requires_grad_()
    takes_two = re.search("gcd|lcm|ravel|busday_|logn|power", name)
    with pytest.raises(td.AutogradError, match=f"NumPy's {fn.__name__},"):
        fn(x, *[(2,)] * bool(takes_two))


@pytest.mark.parametrize("call", REFUSED_OPTIONS)
def test_a_listed_option_refuses(call):
    x = td.asarray([[1.0, 2.0], [2.0, 5.0]], requires_grad=True)
    with pytest.raises(td.AutogradError, match="would lose the gradient"):
        eval(call, {"np": np, "td": td, "x": x})


def test_each_written_function_has_a_sample_call():
    called = set(re.findall(r"\w+", " ".join(calls(MAPPED, READING, ON_CPU))))
    missing = {name for name in FUNCTIONS if name.rpartition(".")[2] not in called}
    # These are for `tdispatch.numpy` or for methods, and are tested with those.
    assert missing - MAKERS.keys() == {
        *("asarray_chkfinite", "ascontiguousarray", "asfortranarray", "fromfunction"),
        *("require", "row_stack"),
        *("ndarray.astype", "ufunc.__call__"),
    }


@pytest.mark.parametrize(
    "name", [name for name in FUNCTIONS if not re.match("ufunc|nda|row_", name)]
)
def test_each_written_function_has_numpys_names_in_numpys_order(name):
    def by_position(fn):
        parameters = inspect.signature(fn).parameters.values()
        kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return [p.name if p.kind is kinds[1] else "/" for p in parameters if p.kind in kinds]

    theirs = attrgetter(name)(np)
    if inspect.isfunction(inspect.unwrap(theirs)):  # those in C have a signature only since 2.4
        expected = [
            key for key in by_position(theirs) if name != "corrcoef" or key not in GONE_SINCE
        ]
        assert by_position(FUNCTIONS[name].fn) == [key for key in expected if key not in NEW_SINCE]
    else:
        assert FUNCTIONS[name].fn.__code__.co_argcount


@pytest.mark.parametrize(
    "call",
    calls(
        "argwhere(x > 1); argwhere(x); digitize(x, [1.5]); isposinf(x); diag_indices_from(x)",
        "tril_indices_from(x); array_str(x); shares_memory(x, x); common_type(x); lexsort(x)",
        "einsum_path('ii', x)[1]; isclose(x, 2, atol=[0.5, 4]); min_scalar_type(x); nanargmax(x)",
    ),
)
def test_a_function_whose_result_has_no_gradient_takes_a_tensor_that_requires_one(call):
    array = np.array([[1.0, 2.0], [0.0, 5.0]])
    found = eval(f"np.{call}", {"np": np, "x": td.asarray(array, requires_grad=True)})
    assert np.array_equal(found, eval(f"np.{call}", {"np": np, "x": array}))


def test_a_tensor_that_requires_grad_is_saved(tmp_path):
    x = td.asarray([1.5, 2.5], requires_grad=True)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    np.savetxt(tmp_path / "x.txt", x)
    with np.load(tmp_path / "x.npz") as archive:
        found = [np.load(tmp_path / "x.npy"), archive["x"], np.loadtxt(tmp_path / "x.txt")]
    assert np.array_equal(found, [[1.5, 2.5]] * 3)
