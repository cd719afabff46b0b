import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdispatch as td


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii->i", [(2, 2, 2)]),
        ("baA", [(2, 3, 4)]),
        (" i j , j k -> k i ", [(2, 3), (3, 4)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...,i...->...", [(3, 2), (3, 4, 1)]),
        ("ij,ij->", [(1, 3), (2, 1)]),
        ("ij,jk", [(2, 1), (0, 3)]),
        ("i,i,i->i", [(3,), (3,), (3,)]),
        ("ab,bc,cd,da", [(2, 3), (3, 4), (4, 5), (5, 2)]),
        (",i->i", [(), (3,)]),
        ("bhqd,bhkd->bqhk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
    ],
)
def test_subscripts_mean_what_they_do_in_numpy(subscripts, shapes):
    operands = arrays(*shapes)
    assert_allclose(td.einsum(subscripts, *operands), np.einsum(subscripts, *operands), strict=True)


def test_subscripts_may_come_as_lists_after_each_operand():
    a, b = arrays((5, 2, 3), (3, 4))
    for call in [(a, [..., 30, 1], b, [1, 2]), (a, [0, 1, 2], b, (2, np.int8(3)), [3, 0])]:
        assert_allclose(td.einsum(*call), np.einsum(*call), strict=True)


def test_a_rearrangement_is_a_view_that_takes_writes_and_their_gradients():
    leaf = td.asarray(np.ones((2, 3)), requires_grad=True)
    x = leaf * 1
    td.einsum("ij->ji", x)[0] *= 5
    x.sum().backward()
    assert x.tolist() == leaf.grad.tolist() == [[5, 1, 1]] * 2


def test_a_chain_is_multiplied_in_an_order_that_stays_small():
    sizes = []

    class Watch(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            result = op(*args, **kwargs)
            sizes.append(result.size)
            return result

    tall, wide, vector = (td.ones(shape) for shape in [(100, 2), (2, 100), (100,)])
    with Watch():
        result = td.einsum("ij,jk,k->i", tall, wide, vector)
    assert max(sizes) <= 200
    assert result.tolist() == [200] * 100


def test_dtype_and_out_are_numpys():
    a = np.full(3, 100, np.int8)
    assert_array_equal(td.einsum("i->", a), np.einsum("i->", a), strict=True)
    assert td.einsum("i,i", a, a, dtype="int64", optimize="optimal").item() == 30000
    out = td.zeros(())
    assert td.einsum("i->", a, out=out) is out
    assert out.item() == 300


def test_a_wrong_out_is_left_alone():
    out = td.zeros(2, dtype="int32")
    with pytest.raises(TypeError, match="can't cast float64 to int32"):
        td.einsum("i->i", np.ones(2), out=out)
    with pytest.raises(ValueError, match=r"out has shape \(2,\)"):
        td.einsum("i->", np.ones(2, "int32"), out=out)
    assert out.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("subscripts", "shapes", "message"),
    [
        ("i,j", [(2,)], "2 operands are named, but 1 came"),
        ("ij", [(2,)], "does not fit operand 0"),
        ("i", [(2, 2)], "does not fit operand 0"),
        ("ij...", [(2,)], "does not fit operand 0"),
        ("i1", [(2, 2)], "'1' is neither a letter"),
        ("...i...", [(2, 2)], "'.' is neither a letter"),
        ("i->i->i", [(2,)], "'-' is neither a letter"),
        ("i->ii", [(2,)], "the output has 'i' twice"),
        ("i->j", [(2,)], "'j' but no operand does"),
        ("...i->i", [(2, 2)], "the output needs '...'"),
        ("ii", [(1, 2)], "the sizes for 'i' disagree"),
        ("i,i", [(2,), (3,)], "the sizes for 'i' disagree"),
        ("...,...", [(2,), (3,)], "the sizes for '...' disagree"),
    ],
)
def test_what_numpy_refuses_is_refused_with_the_reason(subscripts, shapes, message):
    with pytest.raises(ValueError, match=r"."):
        np.einsum(subscripts, *arrays(*shapes))
    with pytest.raises(ValueError, match=f"core::einsum: .*{message}"):
        td.einsum(subscripts, *arrays(*shapes))


def test_wrong_lists_of_subscripts_are_refused():
    with pytest.raises(ValueError, match="from 0 to 51, got 52"):
        td.einsum(np.ones(2), [52])
    with pytest.raises(TypeError, match="a list of ints"):
        td.einsum(np.ones(2), "i")
    with pytest.raises(ValueError, match="at least one operand"):
        td.einsum("i")
