"""Whatever its caller does to an ndarray operand after a call, backward uses the old values."""

import warnings

import numpy as np
import pytest
from gradient_tools import assert_close, leaf
from walks import walked_names

import tdispatch as td
from tdispatch.autograd import grad
from tdispatch.library.trees import map_leaves
from tdispatch.operators.tensor.numpy_routes import ROUTES
from tdispatch.testing.cases import case_for
from tdispatch.testing.draws import Draw
from tdispatch.testing.outcomes import arrays_of, run
from tdispatch.testing.samples import Call


def gradient(fn, call, position, spoils):
    """For one array of the call. The others stay ndarrays, and are then overwritten."""
    args, kwargs = map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, tuple(call))
    arrays = arrays_of((args, kwargs))
    x = leaf(arrays[position])
    given = map_leaves(lambda a: x * 1 if a is arrays[position] else a, (args, kwargs))
    outcome = run(fn, Call(*given))
    results = arrays_of(given[0][0] if outcome.returned is None else outcome.returned)
    results = [y for y in results if getattr(y, "requires_grad", False)]
    if outcome.error is not None or not results:
        return None
    seeds = [td.cos(td.arange(y.size)).reshape(y.shape).astype(y.dtype) for y in results]
    for array in arrays if spoils else ():
        array[...] = ~array if array.dtype == bool else 0 if array.dtype.kind in "iu" else 100
    with warnings.catch_warnings(action="ignore"):
        return grad(results, x, seeds)[0]


def count_protected(fn, calls):
    count = 0
    for call in calls:
        for position, array in enumerate(arrays_of(call)):
            try:
                expected = array.dtype.kind in "fc" and gradient(fn, call, position, False)
            except td.AutogradError:  # as for a write to an ndarray, or a call that is NumPy's
                continue
            if isinstance(expected, td.Tensor):
                np.testing.assert_array_equal(
                    gradient(fn, call, position, True), expected, str(call)
                )
                count += 1
    return count


def samples(name):
    return [case_for(name).sample(Draw(name, seed, float, smooth=True)) for seed in range(8)]


@pytest.mark.parametrize("name", walked_names())
def test_every_ndarray_operand_of_a_built_in_may_be_overwritten(name):
    case = case_for(name)
    protected = count_protected(case.op, samples(name))
    assert protected or case.op.table()["AutogradCPU"].origin != "Autograd"


def test_so_may_those_of_numpys_own_functions():
    names = [name for name in walked_names() if name.replace("linalg_", "linalg.") in ROUTES]
    counts = [count_protected(case_for(name).on_numpy, samples(name)) for name in names]
    assert sum(map(bool, counts)) > 40


MATRIX, VECTOR = np.arange(6.0).reshape(2, 3), np.arange(1.0, 4.0)


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, x: td.einsum("ij,j->i", a, x, dtype=td.float64),
        lambda a, x: np.einsum("ij,j->i", a, x, dtype=float),
        lambda a, x: td.einsum("ij,j->i", a, x, out=td.zeros(2)),
        lambda a, x: td.einsum(a, [0, 1], x, [1], dtype=float),
        lambda a, x: td.einsum(",j", a[0, 1, ...], x, dtype=float),
        lambda a, x: td.einsum("ij,j", memoryview(a), x, dtype=float),
        lambda a, x: td.broadcast_arrays(a, x)[0] * x,
        lambda a, x: td.meshgrid(a[0], x, copy=False)[0] * x,
        lambda a, x: td.astype(a, float, copy=False) * x,
        lambda a, x: td.reshape(a, -1)[:3] * x,
        lambda a, x: td.linalg.matrix_power(a[:, :2], 1) @ x[:2],
        lambda a, x: np.outer(a, x),
        lambda a, x: np.multiply(a, x, out=td.zeros((2, 3))),
        lambda a, x: a / x + x % (a + 1) + a @ x @ a,
        lambda a, x: x.dot(a.T) * x.clip(a[0], a[1]).sum(),
        lambda a, x: x * [a[0], a[1]],
        lambda a, x: td.special.logsumexp(x, b=a),
        lambda a, x: (x * 1).__imul__(a[1]),
    ],
)
def test_so_may_those_of_each_spelling(fn):
    assert count_protected(fn, [Call((MATRIX, VECTOR), {})])


@pytest.mark.parametrize("nest", [lambda a: a, lambda a: [a], lambda a: {"k": (td.asarray(a),)}])
def test_so_may_an_array_in_an_argument_of_any_type(lib, nest):
    lib.define("scale(Tensor x, Any by) -> Tensor")
    lib.impl("scale", lambda x, by: x * arrays_of(by)[0], "CPU")
    td.ops.grads.scale.register_derivative(x=lambda grad, by: grad * arrays_of(by)[0])
    x, factors = leaf(), VECTOR.copy()
    y = td.ops.grads.scale(x, nest(factors))
    factors[...] = 100
    assert_close(grad(y.sum(), x)[0], VECTOR)


@pytest.mark.parametrize("change", [0.0, -0.0, 1.0])
def test_calls_share_an_operands_copy_only_while_its_bits_stay(change):
    a, x = np.zeros((40, 40))[:, ::2], leaf(np.ones(20))
    first = x / (a + 1), x * a
    a[-1, -1] = change
    second = x * a
    seed = td.ones(a.shape)
    assert not grad(first[1], x, seed)[0].any()
    assert grad(second, x, seed)[0][-1] == change


def test_a_formula_that_writes_to_a_shared_copy_spoils_no_other_call(lib):
    lib.define("scale(Tensor x, Tensor by) -> Tensor")
    lib.impl("scale", lambda x, by: x * by, "CPU")
    td.ops.grads.scale.register_derivative(x=lambda grad, by: grad * by.__imul__(2) / 2, by=None)
    x, factors = leaf(np.ones(500)), np.full(500, 3.0)
    kept = td.ops.grads.scale(x, factors)
    for y in (td.ops.grads.scale(x, factors), kept):
        assert_close(grad(y.sum(), x)[0], factors)
        assert_close(grad(td.ops.grads.scale(x, factors).sum(), x, retain_graph=True)[0], factors)


def test_slices_of_an_array_that_keeps_changing_each_keep_their_own_values():
    rng = np.random.default_rng(0)
    table, x = rng.random((40, 400)), leaf(np.ones(400))
    loss, expected = 0, np.zeros(400)
    for step in range(400):
        rows = table[rng.integers(30) :: rng.choice([1, -1, 3])][:5]
        loss, expected = loss + (rows * x).sum(), expected + rows.sum(0)
        if step % 17 == 0:
            table[rng.integers(40), rng.integers(400)] += 1
    table[...] = 0
    assert_close(grad(loss, x)[0], expected)
