"""NumPy's functions and ufuncs on tensors keep NumPy's meaning."""

import inspect
import operator
from collections import deque
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td
from tdispatch.operators.tensor.numpy_routes import ROUTES, route_of

ARRAYS = {
    "m": np.array([[4.0, 1.0, -2.0], [1.0, 5.0, 0.5], [-2.0, 0.5, 6.0]]),
    "v": np.array([0.5, -1.5, 2.5], dtype=np.float32),
    "c": np.arange(24.0).reshape(2, 3, 4) % 7,
    "i": np.array([2, 0, 1]),
}

OURS = """
np.sin(m); np.arctan2(m, v); np.abs(v); np.power(v, 2); np.rint(m); np.invert(i)
np.add(v, [1, 2, 3]); np.add(v, 2.0); np.add(v, np.float64(2)); np.add(np.array(2.0), v)
np.matmul(m, v); np.vecdot(m, v); np.divmod(m, 2); np.add.reduce(c)
np.maximum.reduce(c, 1, keepdims=True); np.add.accumulate(c); np.sum(c, 0)
np.sum(c, (0, 2), None, None, True); np.sum(a=c, axis=-1, dtype="float32"); np.prod(m, 1)
np.mean(c, 1, np.float32); np.std(c, 1, None, None, 1); np.var(c, ddof=1); np.max(c, 1, None, True)
np.amax(c); np.min(c); np.amin(c, 0); np.argmax(c, 1); np.argmin(v); np.all(c, 0); np.any(c)
np.count_nonzero(c, 1); np.cumsum(c); np.cumprod(m, 1)
np.cumulative_sum(m, axis=0, include_initial=True); np.cumulative_prod(v); np.diff(m, 1, 0, 0)
np.sort(c, 0); np.argsort(v); np.searchsorted(np.arange(3), v, "right"); np.isin(i, [0, 1])
np.isclose(m, v); np.round(m / 3, 2); np.around(v); np.real(v); np.imag(v); np.clip(m, 0, 1)
np.clip(v, None, [1, 2, 3]); np.clip(v, min=0.0); np.where(m > 1, v, 0.0); np.where(i)
np.nonzero(m); np.tril(m, -1); np.triu(m); np.diag(v, 1); np.diag(m); np.diagonal(c); np.trace(c)
np.trace(c, 1, 1, 2); np.zeros_like(v); np.ones_like(v, int); np.full_like(i, 2.5)
np.empty_like(m[:0]); np.astype(v, int); np.copy(m); np.broadcast_to(v, (2, 3))
np.broadcast_arrays(m, v, 1); np.concatenate([m, [[1, 2, 3]]]); np.concatenate((m, m), 1)
np.stack([v[0], 1.0]); np.stack((v, v), 1); np.unstack(c, axis=1); np.expand_dims(m, (0, 2))
np.squeeze(c[:1]); np.flip(c); np.flip(c, 1); np.moveaxis(c, 0, -1); np.swapaxes(c, 0, -1)
np.transpose(c); np.permute_dims(c, (1, 0, 2)); np.matrix_transpose(c); np.ravel(c.T)
np.reshape(c, (4, -1), "C"); np.roll(c, 1); np.roll(c, 2, 1); np.repeat(m, 2); np.repeat(m, i, 0)
np.tile(v, 2); np.pad(m, 1); np.pad(v, (1, 2), constant_values=3); np.take(m, i); np.take(m, [0], 1)
np.take_along_axis(m, i[None], 0); np.dot(m, v); np.dot(v, 2.0); np.outer(m, v)
np.tensordot(m, m, 1); np.einsum("ij,j", m, v); np.unique_all(c); np.unique_inverse(c)
np.unique_counts(c); np.unique_values(i[:1]); np.linalg.det(m); np.linalg.inv(m)
np.linalg.slogdet(m); np.linalg.solve(m, v); np.linalg.eigh(m); np.linalg.eigvalsh(m)
np.linalg.cholesky(m, upper=True); np.linalg.qr(m); np.linalg.svd(m, False); np.linalg.svdvals(m)
np.linalg.norm(m); np.linalg.norm(m, 1, 0); np.linalg.matrix_norm(m, ord=2)
np.linalg.vector_norm(m, axis=0); np.linalg.matrix_power(m, 3); np.linalg.matrix_rank(m)
np.linalg.pinv(m); np.linalg.cross(v, v + 1); np.linalg.outer(v, v); np.linalg.matmul(m, m)
np.linalg.vecdot(m, v); np.linalg.tensordot(m, m); np.linalg.trace(c); np.linalg.diagonal(c)
np.linalg.matrix_transpose(c); np.fft.fft(m, 4, 0); np.fft.ifft(v); np.fft.rfft(c, norm="ortho")
np.fft.irfft(m); np.fft.hfft(m); np.fft.ihfft(m); np.fft.fftn(c); np.fft.ifftn(c, axes=(0, 1))
np.fft.rfftn(c); np.fft.irfftn(c); np.fft.fftshift(c); np.fft.ifftshift(c, 1); np.einsum(m, [0, 0])
np.argsort(c, kind="stable"); np.sort(v, stable=True); np.linspace(v, 4, 3); np.meshgrid(v, [1, 2])
np.ravel(m[:2], "F"); np.concatenate([v, v], dtype="float16"); np.var(c, 0, "float32", correction=1)
"""
NUMPYS = """
np.median(m); np.cbrt(v); np.modf(v); np.add(v, v, dtype="float64"); np.add.outer(v, v)
np.subtract.reduce(m); np.sum(m, initial=1); np.max(m, where=m < 5, initial=0)
np.reshape(c, (6, 4), order="F"); np.take(v, [5], mode="clip"); np.pad(v, 1, "mean", stat_length=1)
np.zeros_like(v, shape=(2,)); np.linalg.svd(m, compute_uv=False); np.linalg.eigh(m, "U")
np.linalg.lstsq(m, v); np.histogram(v); np.block([[m, m]]); np.array2string(v); np.std(m, mean=m)
np.array([1, 2], like=v); np.array(v, like=v); np.array_equiv(v, v); np.vstack([[1, 2, 3], v])
np.linalg.eig(m); np.stack([v, v], dtype="float16"); np.stack(m); np.poly(v); np.linalg.qr(m, "r")
"""
NUMPYS_ALONE = """
np.add(v, Fraction(1, 2)); np.add(v, np.ones(3, np.longdouble)); np.sum(v, dtype=np.longdouble)
np.add(v, np.ma.masked_less(np.arange(3), 1)); np.einsum("ii", m, order="F")
np.where(v > 0, "a", "b"); np.concatenate(deque([v, v]))
np.pad(v, 1, "reflect", reflect_type="odd")
"""


def calls(text):
    return [call.strip() for line in text.splitlines() for call in line.split(";") if call.strip()]


def evaluate(call, convert):
    names = {name: convert(array.copy()) for name, array in ARRAYS.items()}
    return eval(call, {"np": np, "Fraction": Fraction, "deque": deque, **names})


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def tracked(array):
    return td.asarray(array, requires_grad=array.dtype.kind == "f")


@pytest.mark.parametrize("call", calls(OURS))
def test_a_call_that_means_the_same_runs_an_operator(call):
    results, expected = parts(evaluate(call, tracked)), parts(evaluate(call, np.asarray))
    for result, wanted in zip(results, expected, strict=True):
        assert type(result) is td.Tensor
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(result.detach().numpy(), wanted, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    "call", [*calls(NUMPYS + NUMPYS_ALONE), "np.pad(v, 1, 'linear_ramp')", "np.sum(v[0], 0)"]
)
def test_any_other_call_gives_what_numpy_gives(call):
    results, expected = parts(evaluate(call, td.asarray)), parts(evaluate(call, np.asarray))
    for result, wanted in zip(results, expected, strict=True):
        assert type(result) is type(wanted)
        assert_array_equal(result, wanted, strict=True)


@pytest.mark.parametrize("call", calls(NUMPYS_ALONE))
def test_a_call_that_only_numpy_can_answer_refuses_to_lose_a_gradient_or_to_move_data(call, strict):
    with pytest.raises(td.AutogradError, match="detach"):
        evaluate(call.replace("v > 0", "v"), tracked)
    with pytest.raises((TypeError, ValueError), match=r"to_device|core::"):
        evaluate(call, lambda array: td.asarray(array, device=strict))


def has_signature(name):
    """NumPy's C functions have one only since 2.4."""
    try:
        inspect.signature(operator.attrgetter(name)(np))
    except ValueError:
        return False
    return True


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ROUTES
        if not name.startswith("ndarray.") and name != "arange" and has_signature(name)
    ],
)
def test_each_route_has_numpys_names_in_numpys_order(name):
    parameters = inspect.signature(operator.attrgetter(name)(np)).parameters.values()
    unnamed = sum(p.kind is p.POSITIONAL_ONLY for p in parameters)  # which NumPy may rename
    by_position = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    names = route_of(name).names[unnamed:]
    assert list(names[: len(by_position)]) == by_position[: len(names)]
    has_kwargs = any(p.kind is p.VAR_KEYWORD for p in parameters)
    assert has_kwargs or set(names) <= {p.name for p in parameters}


@pytest.mark.parametrize("compare", [np.allclose, np.array_equal])
def test_comparing_whole_tensors_gives_a_bool_as_in_numpy(compare):
    m = ARRAYS["m"]
    assert compare(tracked(m), m) is True
    assert compare(tracked(m), m + 1) is False
    assert compare(tracked(np.ones(2)), 1) is compare(np.ones(2), 1)


def test_gradients_flow_through_numpys_functions():
    x = tracked(ARRAYS["m"])
    np.sum(np.sin(x) * np.arange(3)).backward()
    assert_allclose(x.grad, np.cos(ARRAYS["m"]) * np.arange(3))


def test_under_no_grad_numpy_takes_a_tensor_that_requires_grad():
    x = tracked(ARRAYS["m"])
    with td.no_grad():
        assert np.median(x) == np.median(ARRAYS["m"])


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_functions_that_read_no_value_work_on_any_tensor(device):
    x = td.asarray(ARRAYS["v"], device=device, requires_grad=True)
    assert (np.shape(x), np.ndim(x), np.size(x), np.iscomplexobj(x)) == ((3,), 1, 3, False)
    assert np.result_type(x, 1.0) == np.float32


@pytest.mark.parametrize("convert", [td.asarray, tracked])
def test_an_operators_own_error_stands_where_numpy_would_do_no_better(convert):
    with pytest.raises(ValueError, match="core::reshape"):
        np.reshape(convert(ARRAYS["v"]), (2, 2))


def test_an_override_runs_for_numpys_spelling_and_its_exception_passes_through():
    def fail(*_args, **_kwargs):
        raise ValueError("mine")

    x = td.ones(2)
    with td.library.Library("core", "IMPL") as lib:
        for name in ("add", "sum"):
            lib.impl(name, fail, "CPU")
        for call in (lambda: np.ones(2) + x, lambda: np.add(x, [1]), lambda: np.sum(x), x.sum):
            with pytest.raises(ValueError, match=r"^mine$"):
                call()


@pytest.mark.parametrize("op", [operator.mul, operator.sub, operator.lt, operator.eq])
def test_a_numpy_scalar_on_the_left_goes_with_any_device_and_an_ndarray_does_not(op, strict):
    x = td.asarray(ARRAYS["v"], device=strict)
    result = op(np.float64(0.5), x)
    assert result.device == strict
    assert_array_equal(
        result.to_device("cpu").numpy(), op(np.float64(0.5), ARRAYS["v"]), strict=True
    )
    with pytest.raises(ValueError, match="one device"):
        op(np.ones(3), x)


def test_a_list_goes_to_the_tensors_device_but_an_array_in_it_does_not(strict):
    x = td.asarray([1.0], device=strict)
    assert np.concatenate([x, [2.0]]).device == np.add(x, [2.0]).device == strict
    with pytest.raises(ValueError, match="one device"):
        np.add(x, [td.asarray(2.0)])


def test_an_ndarray_that_is_updated_in_place_stays_that_ndarray():
    array = before = np.ones(3)
    array += td.asarray([1.0, 2.0, 3.0])
    array @= td.eye(3)
    assert array is before
    assert array.tolist() == [2, 3, 4]
    with pytest.raises(td.AutogradError):
        array += tracked(np.ones(3))
    assert array.tolist() == [2, 3, 4]


WRITES = """
np.add(v, 1, out=x); np.add(v, 1, x); np.sin(1.0, out=x); np.cbrt(v, out=x); np.matmul(m, v, out=x)
np.add(v, 1, out=x, where=v > 0); np.modf(v, out=(x, None)); np.sum(m, 0, None, x)
np.cumsum(v, out=x); np.median(m, 0, x); np.add.reduce(m, out=x); np.add.at(x, [0, 0], 1)
np.copyto(x, v); np.copyto(dst=x, src=v); np.put(x, [1], 9); np.putmask(x, v > 0, 9)
np.place(x, v > 0, [8, 9]); np.fill_diagonal(x[None], 9); np.put_along_axis(x, i, v, 0)
np.clip(v, 0, 1, out=x); np.nan_to_num(x, False); np.concatenate([v[:1], v[1:]], out=x)
np.dot(m, m[0], x); np.einsum("ii->i", m, out=x); x.sort(); x.fill(2); m.sum(0, out=x); m.max(0, x)
"""


@pytest.mark.parametrize("call", calls(WRITES))
def test_a_write_by_numpy_is_declared_so_saved_values_are_safe(call):
    start = np.array([3.0, np.inf, 1.0])
    array, x, w = start.copy(), td.array(start), tracked(np.ones(3))
    loss = (w * x).sum()
    tensors = {name: td.asarray(value) for name, value in ARRAYS.items()}
    expected = eval(call, {"np": np, "x": array, **ARRAYS})
    result = eval(call, {"np": np, "x": x, **tensors})
    assert (parts(result)[0] is x) == (parts(expected)[0] is array)
    assert_allclose(x.numpy(), array)
    loss.backward()
    assert_array_equal(w.grad.numpy(), start)


def test_a_gradient_flows_into_an_out_tensor():
    x, out = tracked(np.ones(2)), td.zeros(2)
    np.multiply(x, 3, out=out)
    out.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_numpy_does_not_resize_an_out_tensor():
    with pytest.raises(ValueError, match="broadcast"):
        np.add(td.ones(2), 1, out=td.empty(0))


def test_numpy_can_write_to_a_tensor_in_no_other_way():
    x = td.asarray([3.0, 1.0, 2.0])
    with pytest.raises(ValueError, match="read-only"):
        np.median(x, overwrite_input=True)
    with pytest.raises(ValueError, match="read-only"):
        np.atleast_2d(x)[0, 0] = 0
    with pytest.raises(ValueError, match="read-only"):
        np.add.at(td.broadcast_to(x, (2, 3)), 0, 1)
    assert x.tolist() == [3, 1, 2]


@pytest.mark.parametrize("options", [{}, {"rcond": None}, {"rtol": None}, {"rtol": 1e-20}])
@pytest.mark.parametrize(("small", "dtype"), [(6e-16, "float64"), (1e-9, "float32")])
def test_numpys_pinv_keeps_its_own_cutoff(small, dtype, options):
    matrix = np.diag([1, small]).astype(dtype)
    found = np.linalg.pinv(td.asarray(matrix), **options)
    assert found.dtype == dtype
    np.testing.assert_allclose(found.numpy(), np.linalg.pinv(matrix, **options), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda w: np.zeros(2).__iadd__(w), "add into an ndarray.*make that ndarray a tensor"),
        (lambda w: np.array([w[0], w[1]]), "tdispatch.asarray keeps it"),
        (np.emath.sqrt, "NumPy's sqrt, which.*custom_op"),
    ],
)
def test_a_refusal_to_lose_a_gradient_says_how_to_keep_it(call, words):
    with pytest.raises(td.AutogradError, match=words):
        call(td.asarray([1.0, 2.0], requires_grad=True))
