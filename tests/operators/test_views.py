import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td

core = td.ops.core

WRITABLE = {
    "expand_dims": ((0, -1),),
    "squeeze": (),
    "moveaxis": (0, -1),
    "matrix_transpose": (),
    "flip": ((0, 2),),
    "ravel": (),
}


@pytest.fixture(params=["cpu", "strict"])
def device(request):
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield request.param


@pytest.mark.parametrize("name", WRITABLE)
def test_a_write_through_a_view_reaches_its_base(name, device):
    values = np.arange(6.0).reshape(2, 1, 3)
    x = td.asarray(values, device=device, copy=True)
    for base, xp in ((x, core), (values, np)):
        getattr(xp, name)(base, *WRITABLE[name])[..., -1] = -1
    assert_array_equal(x.to_device("cpu").numpy(), values)


@pytest.mark.parametrize("name", WRITABLE)
def test_a_write_through_a_view_has_the_right_gradient(name):
    def squared_in_part(x):
        y = x * 1
        view = getattr(core, name)(y, *WRITABLE[name])
        view[..., -1] *= view[..., 0]
        return y

    x = td.asarray(np.arange(1.0, 7).reshape(2, 1, 3), requires_grad=True)
    assert td.autograd.gradcheck(squared_in_part, (x,))


def test_a_diagonal_is_read_only_and_follows_its_base(device):
    x = td.zeros((2, 2), device=device)
    for diagonal in (core.diagonal(x), td.diag(x)):
        x += 1
        assert diagonal.tolist() == [x[0, 0].item()] * 2
        with pytest.raises(ValueError, match="read-only"):
            diagonal[0] = 5


def test_the_rows_of_unstack_are_views_with_gradients():
    x = td.asarray(np.ones((2, 3)), requires_grad=True)
    y = x * 1
    first, second = td.unstack(y)
    second *= 3 * first
    y.sum().backward()
    assert x.grad.tolist() == [[4] * 3, [3] * 3]


def test_broadcast_arrays_gives_a_tuple_and_leaves_numbers_their_own_dtype():
    assert td.broadcast_arrays() == ()
    x, number = td.broadcast_arrays(td.ones(2, td.float32, device="meta"), 3)
    assert (x.dtype, number.dtype, number.shape, number.device) == (
        td.float32,
        td.int64,
        (2,),
        "meta",
    )


def test_broadcast_shapes_names_the_shapes_that_do_not_fit():
    assert (td.broadcast_shapes(), td.broadcast_shapes((2, 1), [3], 1)) == ((), (2, 3))
    with pytest.raises(ValueError, match=r"\(2,\).*\(3,\)"):
        td.broadcast_shapes((2,), (3,))


def test_views_work_up_to_64_dimensions_and_no_further():
    x = td.expand_dims(td.arange(2), range(63))
    assert td.squeeze(td.flip(td.moveaxis(x, 63, 0))).tolist() == [1, 0]
    assert core.diagonal(x, 1, 62, 63).shape == (1,) * 63
    for grow in (lambda: td.expand_dims(x, 0), lambda: td.stack([x])):
        with pytest.raises(ValueError, match="at most 64"):
            grow()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("squeeze", (1,), "axis 1 of shape .2, 3. has size 3"),
        ("expand_dims", ((0, -4),), "axis 0 is repeated"),
        ("flip", (10**30,), "out of bounds"),
        ("moveaxis", ((0, 1), 0), "differ in length"),
        ("diagonal", (0, 1, -1), "must differ"),
        ("ravel", ("K",), "'C' or 'F'"),
    ],
)
def test_a_refusal_names_the_operator_and_the_reason(name, arguments, message):
    with pytest.raises(ValueError, match=f"core::{name}.*{message}"):
        getattr(core, name)(td.ones((2, 3)), *arguments)


def test_a_huge_offset_gives_an_empty_diagonal_or_an_error():
    assert td.diag(td.ones((2, 2)), -(10**30)).shape == (0,)
    with pytest.raises(ValueError, match="too big"):
        td.diag(td.ones(2), 10**30)
