"""Gradients at the ends of each dtype's range, for every built-in in the registry.

Where the inputs, the result, the incoming gradient and the true gradient all fit a narrow dtype,
its gradient is float64's. At an infinite input, it is the limit of those at large ones.
"""

import itertools
import warnings

import numpy as np
import pytest

import tdispatch as td
from tdispatch.library.trees import map_leaves
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.checks import as_function
from tdispatch.testing.draws import Draw
from tdispatch.testing.outcomes import leaves_of, on_device
from tdispatch.testing.samples import Call
from tdispatch.testing.samples.scipy_loops import DOMAINS

NARROW = ["float16", "float32", "complex64"]


def ufunc_of(name):
    reference = case_for(name).reference
    return reference if isinstance(reference, np.ufunc) else None


def by_its_variables(name):
    """An elementwise operator as a function of the operands that have derivatives, and their count.

    The others, such as the order of a Bessel function, come first.
    """
    domains = DOMAINS.get(name.removeprefix("special_"), ())
    orders = [2] * sum(not domain.has_derivative for domain in domains)
    op = case_for(name).op
    return lambda *inputs: leaves_of(op(*orders, *inputs)), ufunc_of(name).nin - len(orders)


ENDLESS = ("special_hyp1f1", "special_hyp2f1", "special_zeta")  # SciPy's loops, on large operands
ORIGINS = {
    name: case_for(name).op.table()["AutogradCPU"].origin
    for name in built_in_names()
    if name not in ENDLESS
}
WITH_FORMULA = [name for name, origin in ORIGINS.items() if origin == "Autograd"]
DIFFERENTIABLE = [
    name for name, origin in ORIGINS.items() if origin != "fallthrough" and not case_for(name).unset
]
ELEMENTWISE = [name for name in WITH_FORMULA if ufunc_of(name)]
OTHERS = [name for name in DIFFERENTIABLE if name not in ELEMENTWISE]

# The exceptions, each with the dtypes that it holds for.
ROUNDED_AWAY = "a slope far below the rounding of the result reads 0"
INACCURATE = {
    "tanh": (NARROW, ROUNDED_AWAY),
    "tan": (["complex64"], ROUNDED_AWAY),
    "special_expit": (["float32"], ROUNDED_AWAY),
    "special_riemann_zeta": (["complex64"], "it has no derivative there, and says so"),
    "array": (NARROW, "`copy=False` with a dtype is valid in one precision only"),
    "asarray": (NARROW, "`copy=False` with a dtype is valid in one precision only"),
    "linalg_qr": (NARROW, "the sample's own loss multiplies Q by R, which leaves the range"),
}
NOT_AT_INFINITY = dict.fromkeys(["var", "std", "fft_fft", "fft_ifft", "fft_rfft"], "it gives NaN")
FACTORIZING = "cholesky det eig eigh eigvals eigvalsh inv pinv qr slogdet solve svd svdvals"
FACTORIZING += " expm lstsq solve_banded solve_triangular"
NOT_AT_INFINITY |= {
    f"linalg_{name}": "LAPACK has no answer, and may not return"
    for name in f"{FACTORIZING} matrix_norm matrix_power matrix_rank norm".split()
}


def dtypes_for(name):
    excepted, _ = INACCURATE.get(name, ([], ""))
    return [dtype for dtype in NARROW if dtype not in excepted]


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


def double(x):
    return x.astype(np.result_type(x, np.float64))


def fits(x, dtype, room=2):
    """Which elements the dtype holds with all its digits, and a little room."""
    limits = np.finfo(dtype)
    return (x == 0) | ((abs(x) >= 4 * float(limits.tiny)) & (abs(x) <= float(limits.max) / room))


def tolerance(dtype):
    return np.finfo(dtype).eps ** 0.6


def differentiate(function, arrays, weights):
    """The inexact results, and the gradients when each is weighted by `weights(result)`."""
    inputs = [td.asarray(x, requires_grad=True) for x in arrays]
    results = [y for y in function(*(x.copy() for x in inputs)) if y.requires_grad]
    if not results:
        return [], []
    incoming = [td.asarray(weights(y)).astype(y.dtype) for y in results]
    grads = td.autograd.grad(results, inputs, incoming, materialize_grads=True)
    return [y.detach().numpy() for y in results], [grad.numpy() for grad in grads]


def sizes_in(dtype, count):
    top = float(np.finfo(dtype).max)
    return top ** np.linspace(-0.84, 0.98, count)


def points_in(dtype, count):
    sizes = np.concatenate([sizes_in(dtype, count), [0.3, 0.99, 1.01, 1.57, 3, 9, 80, 110]])
    turns = [1, -1] if np.dtype(dtype).kind == "f" else [0.6 + 0.8j, -0.96 - 0.28j]
    return np.outer(sizes, turns).ravel().astype(dtype)


def assert_elementwise(function, operands, dtype):
    """Over every combination of the operands' elements and of sizes of the incoming gradient."""
    *arrays, weights = map(np.ravel, np.meshgrid(*operands, sizes_in(dtype, 9).astype(dtype)))
    _, found = differentiate(function, arrays, lambda _: weights.real)
    (result,), expected = differentiate(function, map(double, arrays), lambda _: weights.real)
    seen = 0
    for ours, exact in zip(found, expected, strict=True):
        counts = fits(result, dtype) & (result != 0) & fits(exact, dtype)
        wrong = counts & ~(abs(ours - exact) <= tolerance(dtype) * abs(exact))
        rows = np.stack([*arrays, weights, ours, exact], axis=1)
        assert not wrong.any(), f"inputs, grad, found and expected:\n{rows[wrong][:5]}"
        seen += counts.sum()
    assert seen


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name in ELEMENTWISE
        for dtype in dtypes_for(name)
        if any(types[0] == np.dtype(dtype).char for types in ufunc_of(name).types)
    ],
)
def test_an_elementwise_gradient_is_float64s_wherever_it_fits(name, dtype):
    function, count = by_its_variables(name)
    operands = [points_in(dtype, 41 if count == 1 else 12)] * count
    assert_elementwise(lambda *inputs: function(*inputs)[:1], operands, dtype)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("power", [-3, -1.5, -1, -0.5, 0.125, 0.5, 1, 2, 3, 20])
def test_the_gradient_of_a_constant_power_is_float64s_wherever_it_fits(power, dtype):
    assert_elementwise(lambda x: [x**power], [points_in(dtype, 41)], dtype)


def samples_of(name, dtype, seeds):
    """Valid calls, each as a function of its inexact arrays, and those arrays in this precision."""
    case = case_for(name)

    def narrowed(value):
        if isinstance(value, np.ndarray) and value.dtype == np.float64:
            return value.astype(np.finfo(dtype).dtype)
        return value

    for seed in range(seeds):
        call = Call(*map_leaves(narrowed, tuple(case.sample(Draw(name, seed, dtype, smooth=True)))))
        function, inputs = as_function(case, on_device(call, "cpu"))
        try:
            function(*(x.detach().copy() for x in inputs))
        except (TypeError, ValueError, IndexError):  # the operator has no such dtype or call
            continue
        if inputs and all(x.size for x in inputs):
            yield function, [x.detach().numpy() for x in inputs]


def uneven(scale):
    """Weights that float16 holds exactly, and that no symmetry of an operator cancels."""
    return lambda y: scale * (1 + np.arange(y.size) ** 2 % 7 / 4).reshape(y.shape) / 2


def largest(x):
    return abs(x).max(initial=0)


@pytest.mark.parametrize("name", [name for name in OTHERS if dtypes_for(name)])
def test_any_other_gradient_is_float64s_wherever_it_fits(name):
    """Relative to its largest element. The first operand has one scale, and the rest another."""
    sizes = [(-2, -2), (-2, 0), (-1, 1), (0, 0), (1, -1), (2, 0), (2, 2)]
    seen = 0
    for dtype in dtypes_for(name):
        step = 2.0 ** (np.finfo(dtype).maxexp // 3)
        for function, (first, *rest) in samples_of(name, dtype, 3):
            for (size, other), weight in itertools.product(sizes, [-2, 0, 2]):
                scaled = [first * step**size, *(x * step**other for x in rest)]
                weights = uneven(step**weight)
                results, expected = differentiate(function, map(double, scaled), weights)
                if not all(fits(y, dtype).all() for y in results):
                    continue
                _, found = differentiate(function, scaled, weights)
                for ours, exact in zip(found, expected, strict=True):
                    if fits(largest(exact), dtype, room=32):  # for terms that cancel
                        allowed = 2 * tolerance(dtype) * largest(exact)
                        assert largest(ours - exact) <= allowed, (scaled, weight, ours, exact)
                        seen += size != 0
    assert seen or name not in WITH_FORMULA


def saturated(x):
    return np.where(abs(x) > 99, x * np.inf, x)


def assert_limits(function, arrays, weights):
    """Returns how many slopes had a finite limit, at a result that is its own limit too."""
    (_, near), (results, nearer), (limits, found) = (
        differentiate(function, [np.clip(x, -far, far) for x in arrays], weights)
        for far in (3e30, 7e60, np.inf)
    )
    if not all(map(np.allclose, map(saturated, results), map(saturated, limits))):
        return 0
    seen = 0
    for first, second, ours in zip(near, nearer, found, strict=True):
        settled = np.isfinite(second) & np.isclose(first, second, 1e-6, 1e-9)
        np.testing.assert_allclose(ours[settled], second[settled], 1e-6, 1e-9, err_msg=str(arrays))
        seen += settled.sum()
    return seen


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_an_elementwise_gradient_at_infinity_is_its_limit(name):
    (function, count), seen = by_its_variables(name), 0
    for point in itertools.product([-np.inf, -2, 0.5, 3, np.inf], repeat=count):
        if case_for(name).by_scipy and np.isinf(point).sum() > 1:
            continue  # a slope such as x / y has no limit there
        arrays = [np.array([x], float) for x in point]
        seen += assert_limits(function, arrays, uneven(1))
    assert seen


@pytest.mark.parametrize("name", [name for name in OTHERS if name not in NOT_AT_INFINITY])
def test_any_other_gradient_at_infinity_is_its_limit(name):
    seen = 0
    for function, arrays in samples_of(name, "float64", 6):
        for infinity, count in itertools.product([-np.inf, np.inf], [1, 2]):
            first = arrays[0].copy()
            first.flat[:count] = infinity
            seen += assert_limits(function, [first, *arrays[1:]], uneven(1))
    assert seen or name not in WITH_FORMULA
