import array_api_strict
import numpy as np
import pytest

import tdispatch as td
from tdispatch.testing.draws import Draw

SPECIAL = [0.0, -0.0, np.nan, np.inf, 1e-7, -2.0]


@pytest.fixture(params=["cpu", "strict"])
def device(request):
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield request.param


def test_the_condition_takes_no_part_in_promotion(device):
    for dtype in ("float32", "int8"):
        condition = td.asarray([2, 0], dtype=dtype, device=device)
        assert td.where(condition, 0.1, 300).tolist() == [0.1, 300]
        assert td.where(condition, 2**62 + 1, 0).tolist() == [2**62 + 1, 0]
    small = td.ones(2, dtype="uint8", device=device)
    assert td.where(td.ones(2, device=device), small, 3).dtype == np.uint8


@pytest.mark.parametrize("size", [2, 20_000])
def test_where_refuses_a_number_that_its_dtype_would_wrap(size):
    with pytest.raises(OverflowError, match="300"):
        td.where(td.ones(size), td.ones(size, dtype="int8"), 300)


@pytest.mark.parametrize("other", ["complex128", "int16"])
def test_where_on_large_operands_is_numpys(other):
    draw = Draw("where", 0, "complex128")
    args = draw.array((150, 1), bool), draw.array((150, 130)), draw.array((130,), other)
    np.testing.assert_array_equal(td.where(*args).numpy(), np.where(*args), strict=True)


def test_where_lists_the_shapes_that_do_not_broadcast():
    with pytest.raises(ValueError, match=r"core::where: shapes \(2,\) and \(\) and \(3,\)"):
        td.where(td.ones(2), 0, td.ones(3))


def test_clip_gives_x_the_gradient_on_its_bounds():
    x = td.asarray([-1.0, 0.0, 0.5, 1.0, 2.0, 3.0], requires_grad=True)
    low, high = td.asarray(0.0, requires_grad=True), td.asarray(1.0, requires_grad=True)
    td.clip(x, low, high).sum().backward()
    assert (x.grad.tolist(), low.grad.item(), high.grad.item()) == ([0, 1, 1, 1, 0, 0], 1, 2)


def test_clip_between_equal_bounds_follows_the_bound():
    bound = td.asarray(1.0, requires_grad=True)
    td.clip(td.asarray([0.0, 2.0]), bound, bound).sum().backward()
    assert bound.grad.item() == 2


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64", "int64"])
def test_an_integer_beyond_the_dtype_is_no_bound(dtype):
    limits = np.iinfo(dtype)
    x = td.asarray([limits.min, limits.max], dtype=dtype)
    assert td.clip(x, limits.min - 1, limits.max + 1).tolist() == x.tolist()
    assert td.clip(x, limits.min + 1, limits.max - 1).tolist() == [limits.min + 1, limits.max - 1]


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(6,), (256,), (257,), (3, 5, 7), (100, 100)])
def test_nonzero_elements_are_those_that_numpy_finds(dtype, shape):
    x = np.resize(np.array(SPECIAL, dtype), shape)
    for view in (x, x.T, x[..., ::-2]):
        assert td.count_nonzero(view).item() == np.count_nonzero(view)
        assert [i.tolist() for i in td.nonzero(view)] == [i.tolist() for i in np.nonzero(view)]


def test_the_sign_bit_of_an_integer_counts():
    assert td.count_nonzero(td.asarray([-(2**63), 0])).item() == 1


def test_nonzero_refuses_a_0d_tensor(device):
    with pytest.raises(ValueError, match="core::nonzero: a 0-d tensor"):
        td.nonzero(td.ones((), device=device))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_argmax_of_a_large_tensor_is_the_first_of_its_ties(axis):
    x = Draw("argmax", 0, "int8").array((150, 130))
    assert td.argmax(x, axis).tolist() == np.argmax(x, axis).tolist()


@pytest.mark.parametrize("sorter", [None, np.arange(2)])
@pytest.mark.parametrize(
    ("dtype", "values"), [("float32", [0.1, 0.2]), ("uint64", [2**60, 2**60 + 1])]
)
def test_searchsorted_finds_a_number_where_it_was_stored(dtype, values, sorter):
    x = td.asarray(values, dtype=dtype)
    assert [td.searchsorted(x, value, "right", sorter).item() for value in values] == [1, 2]


def test_searchsorted_places_an_integer_beyond_the_dtype():
    x = td.asarray([1, 2], dtype="uint8")
    assert [td.searchsorted(x, value).item() for value in (-1, 300)] == [0, 2]


def test_searchsorted_names_the_argument_that_is_wrong(device):
    x = td.ones(2, device=device)
    with pytest.raises(ValueError, match="'x1' must be a vector"):
        td.searchsorted(x[None], x)
    with pytest.raises(ValueError, match="'side' must be 'left' or 'right', got 'up'"):
        td.searchsorted(x, x, "up")
    with pytest.raises(TypeError, match="'sorter' must hold integers"):
        td.searchsorted(x, x, sorter=x)
    with pytest.raises(ValueError, match=r"'sorter' must have the shape \(2,\)"):
        td.searchsorted(x, x, sorter=td.zeros(1, dtype=int, device=device))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("size", [31, 32, 101])
def test_where_takes_any_nonzero_byte_for_true_beside_lines_and_numbers(size, dtype):
    rng = np.random.default_rng(size)
    condition = rng.choice(np.uint8([0, 0, 1, 2, 128]), size).view(bool)
    a, b = rng.uniform(-99, 99, (2, size)).astype(dtype)
    for first, second in [(a, b), (a, b[:1]), (a[:1], b), (a[:1], b[:1]), (a[::-1], b)]:
        found = td.where(*map(td.asarray, (condition, first, second)))
        assert found.tolist() == np.where(condition, first, second).tolist()
