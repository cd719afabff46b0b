"""`numba.njit` functions as kernels and derivatives."""

from functools import partial
from random import gauss

import numba
import numpy as np
import pytest

import tdispatch as td

X = np.array([[0.5, 1.0, 2.0], [3.0, -1.5, 0.25]])
pytestmark = pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")


@pytest.fixture
def lib():
    with td.library.Library("nb", "DEF") as library:
        yield library


@numba.njit
def scaled_square(x, k):
    return k * x * x


@pytest.fixture
def op(lib):
    schema = "(Tensor x, float k=3) -> Tensor"
    return td.library.custom_op("nb::f", scaled_square, schema=schema, lib=lib)


def assert_same(ours, theirs):
    np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def assert_replayed(function, expected, x):
    jitted = td.jit(function, strict=True)
    for step in range(5):
        assert_same(jitted(td.asarray(x + step)), expected(x + step))
    assert jitted.runs < 5


def test_a_kernel_gets_arrays_unasked(op):
    assert_same(op(X), 3 * X * X)
    assert_same(op(np.broadcast_to(X, (2, 2, 3))), np.stack([3 * X * X] * 2))
    assert_same(op(2.0), 12.0)
    assert_replayed(td.vmap(op), lambda x: 3 * x * x, X)
    assert_replayed(op, lambda x: 3 * x * x, np.array(2.0))


def test_a_table_says_where_it_was_written(op):
    place = f"{__file__}:{scaled_square.py_func.__code__.co_firstlineno}"
    for text in (str(op.table()), str(td.explain(op, td.ones(1)))):
        assert any("scaled_square" in line and place in line for line in text.splitlines())


def test_each_way_to_register_gives_arrays(lib, op):
    lib.define("g(Tensor x) -> Tensor")
    lib.impl("g", partial(scaled_square, k=2.0), "CPU")
    assert_same(td.ops.nb.g(X), 2 * X * X)
    assert_same(td.ops.nb.g(2.0), 8.0)

    @op.register_kernel("cpu")
    @numba.njit
    def _(x, k):
        return x[::-1]

    x = td.asarray(X.copy())
    op(x)[...] = 0  # which is no view of x
    assert_same(x, X)


def test_annotations_give_the_schema_and_a_write_is_declared(lib):
    @td.library.custom_op("nb::add_", mutates_args=["x"], lib=lib)
    @numba.njit
    def add_(x: td.Tensor, by: int = 2) -> None:
        x += by

    x = td.zeros(3)
    add_(x[1:])
    assert x.tolist() == [0, 2, 2]
    with pytest.raises(td.SchemaError, match=r"scaled_square.*pass schema="):
        td.library.custom_op("nb::f", scaled_square, lib=lib)


def test_arrays_false_still_gives_tensors(lib):
    lib.define("g(Tensor x) -> bool")
    is_tensor = numba.jit(forceobj=True)(lambda x: isinstance(x, td.Tensor))
    lib.impl("g", is_tensor, "CPU", arrays=False)
    assert td.ops.nb.g(X) is True


def test_a_kernel_that_does_not_fit_is_named(lib):
    lib.define("g(Tensor x) -> Tensor")
    lib.impl("g", scaled_square, "CPU")
    with pytest.raises(TypeError, match=r"can't call its kernel scaled_square.*'k'"):
        td.ops.nb.g(X)


def test_a_scalar_result_keeps_numbas_dtype(lib):
    total = numba.njit(lambda x: (x[0] + x[1], x[0] > 0, x.size))
    schema = "(Tensor x) -> (Tensor, Tensor, int)"
    op = td.library.custom_op("nb::f", total, schema=schema, lib=lib)
    for kind in ("f4", "i8", "f4"):
        value, is_positive, size = op(np.ones(2, kind))
        assert_same(value, np.array(2, kind))
        assert_same(is_positive, True)
        assert type(size) is int


def test_listed_signatures_take_read_only_arrays(lib):
    first = numba.njit("f4(f4[:])")(lambda x: x[0])
    op = td.library.custom_op("nb::f", first, schema="(Tensor x) -> Tensor", lib=lib)
    assert_same(op(np.broadcast_to(np.float32(2), 3)), np.float32(2))
    with pytest.raises(TypeError, match="No matching definition"):
        op(X)


def test_a_list_of_tensors_comes_as_a_tuple(lib):
    both = numba.njit(lambda xs: xs[0][0] + xs[1][0])
    op = td.library.custom_op("nb::f", both, schema="(Tensor[] xs) -> Tensor", lib=lib)
    assert_same(op([X[0], X[1, ::-1]]), X[0, 0] + X[1, -1])


def by_keyword(x, *, k, out):
    for i in range(x.size):
        out[i] = k * x[i]


def by_position(x, out, k):
    for i in range(x.size):
        out[i] = k * x[i]


def by_another_name(x, k, result):
    for i in range(x.size):
        result[i] = k * x[i]


@pytest.mark.parametrize("fill", [by_keyword, by_position, by_another_name])
def test_a_structured_kernel_takes_out_in_any_way(lib, fill):
    op = td.library.structured("nb::f(Tensor x, *, int k=2) -> Tensor", inplace=True, lib=lib)(
        lambda x, k: td.TensorSpec(x.shape, x.dtype)
    )
    op.register_kernel("cpu")(numba.njit(fill))
    x = X[0]
    assert_same(op(x), 2 * x)
    assert_same(op(x, k=3, out=td.empty(0)), 3 * x)
    assert_same(td.ops.nb.f_(td.asarray(x.copy())), 2 * x)
    assert_replayed(td.vmap(op), lambda x: 2 * x, X)


def assert_differentiable(op):
    gradient = td.grad(lambda x: op(x).sum())
    assert_replayed(td.vmap(gradient), lambda x: 6 * x, X)
    assert_replayed(gradient, lambda x: 6 * x, np.array(2.0))
    assert_same(td.jacobian(op)(td.asarray(X[0])), np.diag(6 * X[0]))
    with pytest.raises(td.AutogradError, match="differentiated"):
        td.hessian(lambda x: op(x).sum())(td.asarray(X[0]))


def test_a_formula_gets_arrays_unasked(op):
    op.register_derivative(x=numba.njit(lambda grad, k, x: grad * 2 * k * x))
    assert_differentiable(op)


def test_a_formula_with_listed_signatures_takes_grad(op):
    op.register_derivative(x=numba.njit("f8[:](f8[::1], f8[:])")(lambda grad, x: grad * 6 * x))
    assert_same(td.grad(lambda x: op(x).sum())(td.asarray(X[0])), 6 * X[0])


def test_a_backward_reads_what_is_on_ctx(op):
    def setup(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.k = inputs[1]

    @numba.njit
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * 2 * ctx.k * x * ctx.needs_input_grad[0], None

    op.register_autograd(backward, setup_context=setup)
    assert_differentiable(op)
    with pytest.raises(TypeError, match="Leave it plain Python"):
        op.register_autograd(backward, setup_context=numba.njit(setup))


def test_jit_replays_a_function_that_calls_numba_itself():
    assert_replayed(lambda x: x * scaled_square(2.0, 0.5), lambda x: x * 2, X)


@pytest.mark.parametrize("draw", [lambda: np.random.rand() * 0, lambda: gauss(0.0, 0.0)])
def test_jit_does_not_replay_numbas_random_numbers(draw):
    noise = numba.njit(draw)
    with pytest.raises(td.JitError, match="draws random numbers from noise"):
        assert_replayed(lambda x: x + noise(), lambda x: x, X)


def test_one_array_returned_twice_is_two_tensors(lib):
    @td.library.custom_op("nb::f", schema="(Tensor x) -> (Tensor, Tensor)", lib=lib)
    @numba.njit
    def twice(x):
        y = 2 * x
        return y, y[::-1]

    first, second = twice(X)
    first *= 10
    assert_same(second, 2 * X[::-1])


def test_keyword_only_parameters_and_a_number_for_a_result(lib):
    @td.library.custom_op("nb::f", lib=lib)
    @numba.njit
    def total(x: np.ndarray, *, first: int = 0, last: int = 1) -> np.ndarray:
        return x[first : last + 1].sum()

    assert_same(total(np.float32([1, 2, 4]), last=2), np.float32(7))
    assert_same(total(np.float64([1, 2, 4]), first=1), 2.0)
