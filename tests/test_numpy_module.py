"""`import tdispatch.numpy as np`."""

import inspect
import pickle
import subprocess
import sys

import numpy
import pytest
from numpy.testing import assert_array_equal
from numpy_calls import calls

import tdispatch as td
import tdispatch.numpy as np

MAKING = """
array([[1, 2], [3, 4]]); array(3.5, ndmin=2); array([1, 2], "float32", order="F"); asarray(range(3))
asarray([[1, 2]], order="C"); asanyarray((1.0, 2)); ascontiguousarray(2); asfortranarray([[1, 2]])
asarray_chkfinite([1.0]); zeros(3); zeros((2, 1), int, "F"); ones([2], dtype=bool); empty(0)
full((2, 2), [1, 2]); full(2, 0.5, "float32"); eye(2, 3, k=1); identity(2, int); arange(4)
arange(1, 2, 0.25); arange(stop=3); linspace(0, 1, 3); logspace(0, 2, 3); tri(3); indices((2, 3))
hamming(4); fromfunction(lambda i, j: i - j, (2, 3), dtype=int); frombuffer(b"ab", "uint8")
fromiter(range(3), float); ndarray((0, 2), dtype="int32"); mgrid[0:2, 0:1:3j]; ogrid[:2, :3]
r_[1:3, 0.5, [7]]; r_[np.ones(2, "float32"), 2.0]; r_["0,2", [1], [2]]; c_[[1, 2], 3:5]
meshgrid([1, 2], [3]); triu_indices(3); fft.fftfreq(4); vectorize(lambda x: x + 1)([1, 2])
sqrt(2.0); sum([[1, 2]], 1); add([1], 2); add(1, 2, np.empty((), int)); gcd(12, [8]); median([1, 4])
add.reduce([[1, 2]], 1, None, None, True); add.accumulate([1, 2], 0); multiply.outer([1, 2], [3])
where([True, False], 1, 2); where([0, 1]); einsum("i,i", [1, 2], [3, 4]); linalg.norm([3, 4])
loadtxt(["1 2"]); unique([2, 1, 2], return_counts=True); sum(np.ones(2), axis=0, keepdims=True)
"""


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize("call", calls(MAKING))
def test_what_makes_an_array_makes_a_tensor(call):
    found, expected = (parts(eval(f"np.{call}", {"np": module})) for module in (np, numpy))
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is td.Tensor
        assert_array_equal(ours.numpy(), theirs, strict=True)


@pytest.mark.parametrize(
    "call",
    calls(
        "array(['a', 'b']); unique(['b', 'a']); array([1, None]); zeros(2, 'datetime64[D]')",
        "sum(np.ma.masked_less([[1, 2]], 2), 0); polyder(np.poly1d([1, 2, 3])); shape([[1]])",
        "ones(2, np.longdouble); result_type(np.ones(1), 1j); allclose([1], 1); float32(2)",
    ),
)
def test_what_no_tensor_can_hold_is_numpys(call):
    found, expected = (eval(f"np.{call}", {"np": module}) for module in (np, numpy))
    assert type(found) is type(expected)
    assert numpy.all(found == expected)


@pytest.mark.parametrize("path", ["", ".linalg", ".fft", ".lib.stride_tricks"])
def test_it_has_all_of_numpys_names(path):
    ours, theirs = eval(f"np{path}"), eval(f"numpy{path}")
    names = [name for name in dir(theirs) if name[0] != "_" and name not in ("core", "f2py")]
    assert dir(ours) == dir(theirs)
    assert [name for name in names if not hasattr(ours, name)] == []
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        ours.nothing  # noqa: B018


def test_its_submodules_can_be_imported_in_every_way():
    program = (
        "import numpy, tdispatch as td\n"
        "assert td.numpy.__version__ == numpy.__version__\n"
        "import tdispatch.numpy.random as npr, tdispatch.numpy.linalg as la\n"
        "from tdispatch.numpy import *\n"
        "from tdispatch.numpy.lib.stride_tricks import sliding_window_view\n"
        "from tdispatch.numpy.polynomial.legendre import leggauss\n"
        "from tdispatch.numpy.testing import assert_allclose\n"
        "assert npr is random is numpy.random and la is linalg\n"
        "assert leggauss is numpy.polynomial.legendre.leggauss\n"
        "assert numpy.random.__spec__.name == 'numpy.random'\n"
        "assert numpy.polynomial.legendre.__name__ == 'numpy.polynomial.legendre'\n"
        "assert type(la.inv(sliding_window_view([1.0, 2, 5], 2))) is td.Tensor\n"
        "try: import tdispatch.numpy.nothing\n"
        "except ModuleNotFoundError: pass\n"
        "else: raise SystemExit(1)"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


def test_gradients_flow_through_the_tensors_in_a_list():
    def f(x):
        rows = np.array([[x[0], 2], [x[1], x[0]]])
        return (
            np.sum([rows[0, 0] * rows[1, 0], np.r_[x, 3] @ np.c_[x[:1], 1, 1][0]])
            + np.exp([x[1]])[0]
        )

    assert td.grad(f)(numpy.array([2.0, 0.0])).tolist() == [4, 4]
    pair = list(td.ones(2).requires_grad_())
    assert (np.shape(pair), np.ndim(pair), np.iscomplexobj(pair)) == ((2,), 1, False)


def test_ndarray_stands_for_both_kinds_of_array():
    class Mine(np.ndarray):
        pass

    assert all(isinstance(x, np.ndarray) for x in (np.ones(1), numpy.ones(1), Mine(1)))
    assert issubclass(td.Tensor, np.ndarray)
    assert not isinstance([1], np.ndarray | None)
    assert not isinstance(np.ones(1), Mine)
    assert [np.isscalar(x) for x in (np.ones(1), np.ones(1)[0], 2, [2])] == [0, 1, 1, 0]


def test_a_function_is_named_pickled_and_kept_in_a_class_like_numpys():
    class Layer:
        activation = np.tanh

    assert Layer().activation(0.0) == 0
    assert (np.add.nin, np.abs is np.absolute, np.median.__doc__) == (2, True, numpy.median.__doc__)
    assert inspect.signature(np.median) == inspect.signature(numpy.median)
    assert all(pickle.loads(pickle.dumps(f)) is f for f in (np.sin, np.hstack, np.linalg.inv))


def test_its_functions_go_through_the_dispatcher_and_keep_a_users_error():
    def fail(*_args, **_kwargs):
        raise ValueError("mine")

    with td.library.Library("core", "IMPL") as lib:
        for name in ("sin", "concat"):
            lib.impl(name, fail, "CPU")
        for call in (lambda: np.sin(1.0), lambda: np.sin([1.0]), lambda: np.hstack([[1], [2]])):
            with pytest.raises(ValueError, match=r"^mine$"):
                call()


def test_a_users_function_that_fails_has_run_once():
    seen = []
    with pytest.raises(ValueError, match="math domain|positive"):  # noqa: RUF043
        np.apply_along_axis(lambda x: seen.append(x) or __import__("math").log(-1), 0, [1.0])
    assert len(seen) == 1


def test_an_ndarray_that_is_written_is_written():
    array = numpy.zeros((2, 2))
    np.fill_diagonal(array, np.arange(1, 3))
    np.add.at(array, (0, 1), 5)
    np.negative(array, array)
    assert array.tolist() == [[-1, -5], [0, -2]]


def test_under_jit_a_call_on_numpy_is_a_read_and_the_warning_points_here():
    def runs_of(module):
        jitted = td.jit(lambda x: x - module.median(x))
        for i in range(20):
            assert jitted(td.asarray([i, 2.0 * i, 4.0 * i])).tolist() == [-i, 0, 2 * i]
        return jitted.runs

    assert runs_of(np) == 2
    with pytest.warns(td.JitWarning, match="tdispatch.numpy"):
        assert runs_of(numpy) == 20


def test_under_jit_its_random_numbers_are_never_frozen():
    jitted = td.jit(lambda x: x + np.random.rand())
    with pytest.warns(td.JitWarning, match="random"):
        assert len({jitted(np.zeros(1)).item() for _ in range(12)}) == 12


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("arcsin", "Write tdispatch.asin or tdispatch.numpy.arcsin"),
        ("cumsum", "Write tdispatch.cumulative_sum or tdispatch.numpy.cumsum"),
        ("hstack", "Write tdispatch.numpy.hstack"),
        ("trace", "Write tdispatch.linalg.trace or tdispatch.numpy.trace"),
        ("softmax", "Write tdispatch.special.softmax"),
        ("jacobain", "Did you mean 'jacobian'"),
    ],
)
def test_tdispatch_itself_gives_the_right_spelling(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(td, name)


@pytest.mark.parametrize(
    "view",
    calls(
        "g.reshape(2, order='F'); g.ravel('K'); g.T.ravel('A'); np.require(g, None, 'CW')",
        "g.astype(float, order='C', copy=False); np.array(g, copy=False, order='C', ndmin=3)",
        "np.asfortranarray(g); np.asarray(g, order='C'); np.array(g, copy=None, subok=True)",
    ),
)
def test_what_is_a_view_in_numpy_is_one_that_autograd_follows(view):
    def f(x):
        g = np.zeros((2, 1))
        v = eval(view, {"np": np, "g": g}).reshape(2)
        g[:, 0] = x
        v[0] *= 3
        return np.sum(v * x)

    assert td.grad(f)(numpy.array([1.0, 2.0])).tolist() == [6, 4]


def test_a_view_that_only_numpy_can_make_is_refused():
    with pytest.raises(TypeError, match="could not follow"):
        np.lib.stride_tricks.as_strided(np.ones(4), (2,), (16,))


@pytest.mark.parametrize(
    "write",
    calls(
        "a[i][0] = 1; a[i][0] += 1; a[i][1:] *= 2; a[i].fill(1)",
        "np.add(1, 2 * a[0], out=a[i, None][0]); a[i].sort()",
    )
    + (["r = a[i]; r *= 2"] if sys.version_info < (3, 14) else []),
)
def test_a_write_to_the_copy_that_a_0d_index_gives_warns(write):
    with pytest.warns(UserWarning, match=r"writes to a copy.*x\[int\(i\)\]"):
        exec(f"def f(a, i):\n    {write}\nf(np.ones((2, 2)), np.argmax([0, 1]))")


def test_a_write_that_reaches_its_tensor_or_is_meant_for_a_copy_does_not_warn():
    a, i = np.ones((2, 2)), np.argmax([0, 1])
    a[i] += 1
    a[:, i] **= 2
    a[i, 0] = a[i].sum()
    a[i] @= np.eye(2)
    a[int(i)][1] -= 1
    own, element, product, rows = a[i].copy(), a[i, i], a[i] * 2, a[i[None]]
    for other in (own, element, product, rows):
        other[...] = 0
    assert a.tolist() == [[1, 1], [6, 3]]


def test_a_list_times_a_0d_integer_warns_that_it_is_not_repeated():
    n = np.prod([2, 2])
    for product in (lambda: [1] * n, lambda: n * (1,)):
        with pytest.warns(UserWarning, match=r"int\(n\)"):
            assert product().tolist() == [4]
    assert ([1] * (n / 2)).tolist() == ([1] + n - 3).tolist() == [2]  # noqa: RUF005


def test_under_jit_a_float_argument_promotes_weakly_in_r_():
    joined = td.jit(lambda x, s: np.r_[x, s])
    assert {joined(np.ones(1, "float32"), s).dtype.name for s in (1.5, 2.5, 3.5)} == {"float32"}


@pytest.mark.parametrize("order", [*"CFAKcfak"])
def test_an_order_lays_out_and_reads_as_in_numpy(order):
    block = numpy.arange(24.0).reshape(2, 3, 4)
    for array in (block, block.T, block.T[::2], block.transpose(1, 0, 2)):
        x = td.asarray(array)
        assert x.ravel(order).tolist() == array.ravel(order).tolist()
        for copy in (True, False):
            ours, theirs = (y.astype(float, order=order, copy=copy) for y in (x, array))
            assert ours.ravel("K").tolist() == theirs.ravel("K").tolist()
    with pytest.raises(ValueError, match="order"):
        x.astype(float, order="Z")


@pytest.mark.parametrize("order", ["A", "K"])
def test_an_order_that_goes_by_strides_is_refused_for_a_transforms_copy(order):
    with pytest.raises(ValueError, match="order must be 'C' or 'F'"):
        td.grad(lambda x: x.ravel(order)[1])(numpy.ones((2, 6))[:, ::2].T)
