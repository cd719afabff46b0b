import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td

ARITHMETIC = [
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift",
    "rshift", "matmul",
]  # fmt: skip
COMPARISONS = ["lt", "le", "eq", "ne", "gt", "ge"]
BINARY = [*(getattr(operator, name) for name in ARITHMETIC + COMPARISONS), divmod]
IN_PLACE = [getattr(operator, f"i{name.rstrip('_')}") for name in ARITHMETIC]
ARRAY = np.array([[1, 2], [3, 4]], dtype=np.int16)
OTHERS = [
    ARRAY.T,
    [2, 1],
    (2, 1),
    range(1, 3),
    2,
    1.5,
    True,
    np.int8(2),
    np.float32(2),
    np.array(2),
]


def outcome(fn, *args):
    try:
        return fn(*args)
    except (TypeError, ValueError) as error:
        return TypeError if isinstance(error, TypeError) else ValueError


def assert_same(result, expected):
    if isinstance(expected, tuple):
        for pair in zip(result, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, type):
        assert result is expected
    else:
        assert type(result) is td.Tensor
        assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("op", BINARY)
def test_an_operator_takes_an_ndarray_a_list_or_a_number_on_either_side(op):
    for other in OTHERS:
        assert_same(outcome(op, td.asarray(ARRAY), other), outcome(op, ARRAY, other))
        assert_same(outcome(op, other, td.asarray(ARRAY)), outcome(op, other, ARRAY))


@pytest.mark.parametrize("op", IN_PLACE)
def test_an_in_place_operator_writes_or_refuses_as_numpys_does(op):
    for other in [*OTHERS, np.eye(2), np.ones((3, 2, 2), int)]:
        x, array = td.array(ARRAY), ARRAY.copy()
        result, expected = outcome(op, x, other), outcome(op, array, other)
        assert result is x if expected is array else isinstance(result, type)
        assert_same(x, array)


def test_matmul_in_place_has_the_gradient_of_the_product():
    w = td.asarray([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    x = td.asarray([[5.0, 6.0]])
    x @= w
    x.sum().backward()
    assert w.grad.tolist() == [[5, 5], [6, 6]]


@pytest.mark.parametrize("op", [operator.add, operator.imatmul, operator.lt, divmod])
def test_an_operand_that_is_no_array_is_left_to_python(op):
    with pytest.raises(TypeError, match="support"):
        op(td.ones((1, 1)), object())


def test_round_is_as_for_numpys_scalars():
    assert repr(round(td.asarray(2.5))) == "2"
    assert_same(round(td.asarray(2.567), 2), np.asarray(round(np.float64(2.567), 2)))
    assert_same(round(td.asarray([0.5, 1.5])), np.array([0.0, 2.0]))


def test_in_looks_at_the_elements():
    x = td.asarray([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    assert [value in x for value in (3, 5, [1, 9], "a", None)] == [True, False, True, False, False]
    assert 2 in td.asarray(2)


def test_iteration_gives_views_of_rows_and_copies_of_elements():
    x = td.zeros((2, 2))
    for row in x:
        row += 1
        for element in row:
            element += 1
    assert x.tolist() == [[1, 1], [1, 1]]
    assert [int(item) for item in reversed(td.arange(3))] == [2, 1, 0]


@pytest.mark.parametrize("fn", [len, iter, hash])
def test_a_0d_tensor_has_no_length_no_items_and_no_hash(fn):
    with pytest.raises(TypeError):
        fn(td.asarray(1.0))
