import itertools

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td
from tdispatch._core.base.dtypes import NAMES


def assert_is(found, expected):
    assert_array_equal(found.detach().to_device("cpu").numpy(), expected, strict=True)


def test_any_three_dtypes_promote_as_in_numpy():
    vectors = [td.ones(1, dtype) for dtype in NAMES]
    for three in itertools.product(vectors, repeat=3):
        assert td.concat(three).dtype == np.result_type(*(x.dtype for x in three))


@pytest.mark.parametrize("device", ["cpu", "strict"])
@pytest.mark.parametrize(("dtype", "number"), [("float32", 0.1), ("int8", 300), ("bool", 1j)])
def test_a_number_has_its_own_dtype_in_stack(device, dtype, number):
    one = np.ones((), dtype)
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        assert_is(td.stack([td.asarray(one, device=device), number]), np.stack([one, number]))


@pytest.mark.parametrize("number", [0.1, 2, 1j, np.float64(2)])
def test_a_number_promotes_as_in_numpy_in_a_flat_concat(number):
    x = np.ones((2, 2), "float32")
    assert_is(td.concat([x, number], axis=None), np.concatenate([x, number], axis=None))


def test_gradients_flow_through_nested_lists_of_tensors_arrays_and_numbers():
    t = td.asarray(2.0, requires_grad=True)
    matrix = td.stack([[t, 1], np.array([5.0, 6.0]), (0.5, t * t)], axis=1)
    assert_is(matrix, np.array([[2, 5, 0.5], [1, 6, 4]]))
    matrix.sum().backward()
    assert t.grad.item() == 5


@pytest.mark.parametrize("join", [td.concat, td.concatenate])
def test_a_list_may_be_joined_to_a_tensor(join):
    x = td.asarray([1.0, 2.0], requires_grad=True)
    joined = join([[0], x, [3 * x[0]]])
    assert_is(joined, np.arange(4.0))
    joined.sum().backward()
    assert x.grad.tolist() == [4, 1]
    assert join([[0], td.ones(2, device="meta")]).device == "meta"


@pytest.mark.parametrize("name", ["concat", "concatenate", "stack"])
def test_one_tensor_stands_for_its_rows(name):
    x = np.arange(12).reshape(2, 3, 2)
    assert_is(getattr(td, name)(td.asarray(x), 1), getattr(np, name)(x, 1))


@pytest.mark.parametrize("name", ["concatenate", "stack"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_large_strided_and_mixed_pieces_are_joined_as_in_numpy(name, axis):
    x = np.arange(30**3).reshape(30, 30, 30)
    pieces = [x, x.T, x[::-1].astype("float32"), np.broadcast_to(0.5, x.shape)]
    assert_is(getattr(td, name)(pieces, axis), getattr(np, name)(pieces, axis))


def test_stacked_tensors_get_gradients_that_share_no_memory():
    first, second = (td.asarray([1.0], requires_grad=True) for _ in range(2))
    seed = td.ones((3, 1))
    td.stack([first, second, first]).backward(seed)
    seed *= 0
    assert (first.grad.item(), second.grad.item()) == (2, 1)


def test_concatenate_writes_to_out_even_if_that_is_an_input():
    x = td.arange(4.0)
    assert td.concatenate([x[2:], x[:2]], out=x) is x
    assert td.concatenate([x, x], out=None).tolist() == [2, 3, 0, 1] * 2


@pytest.mark.parametrize(
    ("out", "options", "error"),
    [
        (np.zeros(3), {}, ValueError),
        (np.zeros(2, int), {}, TypeError),
        (np.zeros(2), {"dtype": int}, TypeError),
    ],
)
def test_concatenate_leaves_a_wrong_out_alone(out, options, error):
    with pytest.raises(error, match="core::concatenate"):
        td.concatenate([td.ones(2)], out=td.asarray(out), **options)
    assert not out.any()


@pytest.mark.parametrize(
    ("name", "arrays", "error", "message"),
    [
        ("stack", [], ValueError, "at least one"),
        ("stack", [np.ones(2), 1], ValueError, r"item 0 has \(2,\) and item 1 has \(\)"),
        ("stack", [1, np.ones(2)], ValueError, r"item 0 has \(\) and item 1 has \(2,\)"),
        ("stack", iter([1]), TypeError, "a list or a tuple"),
        ("concat", 3, TypeError, "a list or a tuple"),
        ("concat", [1, 2], ValueError, "Use stack"),
        ("concat", [np.ones((1, 2)), np.ones((1, 3))], ValueError, r"item 1 has \(1, 3\)"),
    ],
)
def test_a_refusal_names_the_operator_and_the_item(name, arrays, error, message):
    with pytest.raises(error, match=f"core::{name}.*{message}"):
        getattr(td, name)(arrays)


def test_a_list_that_contains_itself_is_an_error():
    endless = [td.ones(())]
    endless.append(endless)
    with pytest.raises(RecursionError):
        td.stack(endless)


def test_sizes_that_overflow_are_refused():
    huge = td.empty(2**62, td.int8, device="meta")
    for join in (td.concat, td.stack):
        with pytest.raises(ValueError, match="too big"):
            join([huge] * 4)


@pytest.mark.parametrize("shape", [(32, 1), (33, 1), (100, 7), (100, 8)])
def test_many_narrow_rows_are_joined_like_few_wide_ones(shape):
    a, b = np.random.default_rng(0).random((2, *shape))
    np.testing.assert_array_equal(td.concat([a, b], axis=1), np.concat([a, b], axis=1))
    np.testing.assert_array_equal(td.stack([a, b], axis=-1), np.stack([a, b], axis=-1))
    np.testing.assert_array_equal(td.repeat(a, 3), np.repeat(a, 3))
