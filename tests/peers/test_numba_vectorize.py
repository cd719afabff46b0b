"""`numba.vectorize` and `guvectorize` functions as operators and as kernels."""

import importlib.util
import itertools
import sys

import numba
import numpy as np
import pytest

import tdispatch as td

X = np.array([[0.5, 1.0, 2.0], [3.0, -1.5, 0.25]])


@pytest.fixture
def lib():
    with td.library.Library("vec", "DEF") as library:
        yield library


def product(a, b):
    return a * a * b


@numba.vectorize(["f4(f4, f4)", "f8(f8, f8)"], fastmath=True)
def listed(a, b):
    if a == 13:
        raise ValueError("unlucky")
    return a * a * b


def assert_same(ours, theirs):
    np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def tensors(values):
    return [td.asarray(value) if isinstance(value, np.ndarray) else value for value in values]


@pytest.mark.parametrize("kinds", [("i1", "i8", "f4", "f8"), ("f8", "i8", "c8")])
def test_a_bare_function_compiles_the_loops_that_its_own_calls_would(lib, kinds):
    """Numba casts to an earlier loop where it can, so its twin meets the same calls in order."""
    op = td.library.elementwise("vec::f", numba.vectorize(product), lib=lib)
    twin = numba.vectorize(product)
    calls = []
    for kind in kinds:
        x = np.arange(4).astype(kind)
        calls += [(x, x), (x, 2), (x, 0.5), (True, x), (x, np.float32(2)), (x, np.ones(4, "i2"))]
    for call in [*calls, (2, 3), (2, 0.5), *calls]:  # the early loops outlive the later ones
        assert_same(op(*tensors(call)), twin(*call))


def test_meta_compiles_too(lib):
    op = td.library.elementwise("vec::f", numba.vectorize(lambda a: a > 0), lib=lib)
    result = op(td.empty((10**6, 10**6), device="meta"))
    assert (result.shape, result.dtype) == ((10**6, 10**6), td.bool)


def test_listed_signatures_are_all_that_there_are(lib):
    op = td.library.elementwise("vec::f", listed, lib=lib)
    for kinds in itertools.product(["i1", "i8", "f2", "f4", "f8"], repeat=2):
        a, b = (X.astype(kind) for kind in kinds)
        assert_same(op(a, b), listed(a, b))
        assert_same(op(a, 2.5), listed(a, 2.5))
    with pytest.raises(TypeError, match="vec::f is not defined for complex128 and int"):
        op(X + 1j, 2)


@pytest.mark.parametrize("target", ["cpu", "parallel"])
def test_every_form_size_and_layout_has_numbas_values(lib, target):
    fn = numba.vectorize(["f8(f8, f8, f8)"], target=target)(lambda a, b, c: a * b - c)
    op = td.library.elementwise("vec::f", fn, lib=lib)
    for shape in [(0, 3), (2, 3), (60, 70), (700, 600)]:
        whole = np.random.default_rng(0).normal(size=shape)
        for a in (whole, whole.T, whole[::-1, ::2]):
            b, x = a[:1].astype("f4"), td.asarray(a)
            assert_same(op(x, b, 2), fn(a, b, 2))
            assert_same(op(x, x, x, out=td.empty(0)), fn(a, a, a))
            assert_same(op(x, x, x, out=td.zeros(a.shape, "f4")), fn(a, a, a).astype("f4"))
            assert_same(td.ops.vec.f_(x.copy(), b, x), fn(a, b, a))


def test_a_function_in_object_mode_takes_the_gil_for_itself(lib):
    fn = numba.vectorize(["f8(f8)"], forceobj=True)(lambda a: float(str(a)[:3]))
    op, x = td.library.elementwise("vec::f", fn, lib=lib), np.linspace(0, 9, 20_000)
    assert_same(op(x), fn(x))


def test_a_cached_function_is_an_operator(lib, tmp_path, monkeypatch):
    path = tmp_path / "cached_cube.py"
    path.write_text("import numba\n@numba.vectorize(cache=True)\ndef cube(a):\n    return a**3\n")
    for _ in range(2):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        monkeypatch.setitem(sys.modules, path.stem, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[path.stem])
        with td.library.Library("cached", "DEF") as own:
            op = td.library.elementwise("cached::cube", sys.modules[path.stem].cube, lib=own)
            assert_same(op(X), X**3)
            assert f"{path}:2" in str(op.table())


@pytest.mark.parametrize("size", [1, 3000, 300_000])
def test_an_error_in_the_function_is_the_calls(lib, size):
    op = td.library.elementwise("vec::f", listed, lib=lib)
    jitted, x = td.jit(lambda x: op(x, 2.0) + 1, strict=True), td.ones(size)
    for _ in range(3):
        assert_same(jitted(x), np.full(size, 3.0))
    x[-1] = 13
    for call in (jitted, lambda x: op(x, x), lambda x: op(x[::-1], 1, out=td.empty(size))):
        with pytest.raises(ValueError, match="unlucky"):
            call(x)


def test_what_numba_cannot_compile_is_its_own_error(lib):
    op = td.library.elementwise("vec::f", numba.vectorize(lambda a: a << 1), lib=lib)
    with pytest.raises(numba.TypingError, match="no loop of <lambda> for float64"):
        op(X)
    assert op(td.asarray([3])).tolist() == [6]


def test_derivatives_hold_under_jit_and_vmap(lib):
    fn = numba.vectorize(product)
    op = td.library.elementwise("vec::f", fn, lib=lib)
    op.register_derivative(
        x1=numba.vectorize(lambda grad, x1, x2: grad * 2 * x1 * x2),
        x2=lambda grad, x1: grad * x1 * x1,
    )
    for call in (fn, op):  # the function itself comes first, while it has no loops
        gradient = td.vmap(td.grad(lambda x, call=call: call(x, x).sum()))
        jitted = td.jit(gradient, strict=True)
        for step in range(5):
            assert_same(jitted(td.asarray(X + step)), 3 * (X + step) ** 2)
        assert jitted.runs < 5
    assert_same(td.vmap(fn, (0, None))(td.asarray(X), 2.0), X * X * 2)
    x = td.asarray(X, requires_grad=True)
    td.library.opcheck(op, (x, x))
    for call in (lambda out: fn(x, 2.0, out), lambda out: fn(x, 2.0, out=out)):
        (found,) = td.autograd.grad(call(td.empty(X.shape)).sum(), [x])
        assert_same(found, 4 * X)


def test_without_an_operator_no_gradient_is_lost():
    assert_same(numba.vectorize(product)(td.asarray(X), 2), X * X * 2)
    with pytest.raises(td.AutogradError, match=r"ufunc listed.*elementwise"):
        listed(td.asarray(X, requires_grad=True), 2)
    with pytest.raises(td.VmapError):
        td.vmap(lambda x: listed(x, 2))(td.asarray(X))


def test_a_vectorized_function_is_a_kernel_as_a_ufunc_is(lib):
    lib.define("plain(Tensor a, Tensor b) -> Tensor")
    lib.impl("plain", listed, "CPU")
    assert_same(td.ops.vec.plain(X, 2), X * X * 2)
    assert_same(td.ops.vec.plain(3.0, 2.0), 18.0)
    op = td.library.structured("vec::f(Tensor a, *, float b) -> Tensor", out="res", lib=lib)(
        lambda a, b: td.TensorSpec(a.shape, a.dtype)
    )
    op.register_kernel("cpu")(listed)
    assert_same(op(X, b=2, res=td.empty(0)), X * X * 2)


@pytest.mark.parametrize("types", [[["f8[:], f8[:]"]], []], ids=["listed", "bare"])
def test_a_guvectorized_function_fills_out(lib, types):
    @numba.guvectorize(*types, "(n)->(n)")
    def running(x, res):
        for i in range(x.size):
            res[i] = x[i] + (res[i - 1] if i else 0)

    with pytest.raises(TypeError, match="kernel of a structured operator"):
        td.library.elementwise("vec::f", running, lib=lib)
    op = td.library.structured("vec::f(Tensor x) -> Tensor", lib=lib)(
        lambda x: td.TensorSpec(x.shape, x.dtype)
    )
    op.register_kernel("cpu")(running)
    assert_same(op(X), X.cumsum(1))


def test_a_guvectorized_function_of_scalars_is_elementwise(lib):
    @numba.guvectorize(["f8, f8[:], i8[:]"], "()->(),()")
    def split(x, half, sign):
        half[0], sign[0] = x / 2, x > 0

    half, sign = td.library.elementwise("vec::f", split, lib=lib)(X.T)
    assert_same(half, X.T / 2)
    assert_same(sign, (X.T > 0).astype("i8"))


def test_elementwise_refuses_a_function_of_whole_arrays(lib):
    with pytest.raises(TypeError, match=r"product is compiled by numba\.jit.*numba\.vectorize"):
        td.library.elementwise("vec::f", numba.njit(product), lib=lib)
