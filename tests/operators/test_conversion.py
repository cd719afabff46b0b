"""`asarray` on every awkward array."""

import array
import gc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tdispatch as td


def grid():
    return np.arange(24.0).reshape(4, 6)


def unaligned():
    values = np.zeros(8 * 6 + 1, np.uint8)[1:].view(float)
    values[:] = range(6)
    return values


def field():
    records = np.zeros(5, [("tag", "i1"), ("value", "f8")])
    records["value"] = range(5)
    return records["value"]


def read_only():
    values = grid()
    values.flags.writeable = False
    return values


class Plain(np.ndarray):
    pass


SHARED = {
    "negative strides": lambda: grid()[::-1, ::-2],
    "zero strides": lambda: np.broadcast_to(np.arange(3.0), (2, 3)),
    "windows that overlap": lambda: as_strided(grid(), (5, 3), (8, 8), writeable=False),
    "a stride of one and a half elements": lambda: as_strided(
        np.arange(12, dtype="f4").view("c8"), (3,), (12,)
    ),
    "Fortran order": lambda: grid().T,
    "read-only": read_only,
    "empty": lambda: np.empty((2, 0, 3)),
    "0-d": lambda: np.array(1.5),
    "more axes than fit inline": lambda: np.arange(128.0).reshape((2,) * 7).T,
    "64 axes": lambda: np.arange(2.0).reshape((1,) * 63 + (2,)),
    "a subclass with the same arithmetic": lambda: grid().view(Plain),
    "long long": lambda: np.arange(3, dtype=np.longlong),
}
COPIED = {
    "the other byte order": lambda: grid().astype(np.dtype(float).newbyteorder()),
    "unaligned": unaligned,
    "odd strides": field,
}


@pytest.mark.parametrize("name", [*SHARED, *COPIED])
def test_any_layout_gives_the_right_answer(name):
    values = (SHARED | COPIED)[name]()
    x = td.asarray(values)
    assert (x.shape, x.dtype, x.dtype.isnative) == (values.shape, values.dtype.name, True)
    assert x.tolist() == values.tolist()
    assert (x * x + values).tolist() == (values * values + values).tolist()
    assert x.sum().item() == values.sum()
    assert x.copy().tolist() == x.astype(complex).tolist() == values.tolist()


@pytest.mark.parametrize("name", SHARED)
def test_memory_is_shared_where_it_can_be(name):
    values = SHARED[name]()
    for copy in (None, False):
        shared = td.asarray(values, copy=copy).numpy()
        assert shared.__array_interface__["data"] == values.__array_interface__["data"]
    for x in (td.asarray(values, copy=True), td.array(values)):
        x[...] = -1
        assert not (values == -1).any()


@pytest.mark.parametrize("name", COPIED)
def test_copy_false_refuses_what_cannot_be_shared(name):
    for source in (np.asarray, memoryview):
        with pytest.raises(ValueError, match="copy is False"):
            td.asarray(source(COPIED[name]()), copy=False)


@pytest.mark.parametrize(
    "call",
    [
        lambda: td.asarray([1.0], copy=False),
        lambda: td.asarray(1.0, copy=False),
        lambda: td.asarray(grid(), "float32", copy=False),
        lambda: td.asarray(grid(), device="meta", copy=False),
        lambda: td.asarray(grid(), copy=False, requires_grad=True),
    ],
)
def test_copy_false_refuses_any_other_need_to_copy(call):
    with pytest.raises(ValueError, match="copy"):
        call()


def test_a_read_only_array_is_never_written():
    x = td.asarray(read_only())
    for write in (lambda: x.__iadd__(1), lambda: x[0].fill(1), lambda: td.sin(x, out=x)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert_array_equal(x.numpy(), grid())


def test_a_buffer_is_shared_and_copied_as_an_array_is():
    buffer = array.array("d", [1, 2])
    shared, copied = td.asarray(buffer, copy=False), td.asarray(buffer, copy=True)
    buffer[0] = 5
    assert (shared.tolist(), copied.tolist()) == ([5, 2], [1, 2])


class Holder:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_an_object_with_array_is_copied_when_asked():
    values = grid()
    td.array(Holder(values))[...] = 0
    assert_array_equal(values, grid())


@pytest.mark.parametrize(
    "nest", [lambda a: a, lambda a: [a], lambda a: [[a], [td.ones(2)]], Holder]
)
def test_a_masked_array_is_refused_wherever_it_is(nest):
    with pytest.raises(TypeError, match="MaskedArray would lose its meaning"):
        td.asarray(nest(np.ma.masked_less([1.0, 2.0], 2)))


@pytest.mark.parametrize("dtype", ["object", "U3", "datetime64[s]", "longdouble", "V8"])
def test_any_other_dtype_is_refused_by_name(dtype):
    with pytest.raises(TypeError, match=np.dtype(dtype).name[:4] if dtype[0] > "Z" else dtype):
        td.asarray(np.zeros(2, dtype))


@pytest.mark.parametrize("obj", [None, "1", [None], ["a"], {1: 2}, {1}, iter([1]), 2**70])
def test_what_is_not_numbers_is_refused(obj):
    with pytest.raises(TypeError, match="core::asarray"):
        td.asarray(obj)


def test_ragged_deep_and_endless_lists_are_refused():
    endless, deep = [], td.ones(())
    endless.append(endless)
    for _ in range(65):
        deep = [deep]
    for obj in ([[1], [1, 2]], [td.ones(1), td.ones(2)], deep):
        with pytest.raises(ValueError, match=r"core::|dimensions"):
            td.asarray(obj)
    with pytest.raises((ValueError, RecursionError)):
        td.asarray(endless)


def test_sizes_that_overflow_are_refused():
    huge = td.asarray(np.broadcast_to(np.int8(0), (2**31, 2**31)))
    for device in ("cpu", "meta"):
        with pytest.raises(ValueError, match="too big"):
            td.asarray(huge, "complex128", device)
    with pytest.raises(OverflowError):
        td.asarray([300], "int8")


def test_a_cast_on_the_way_to_meta_allocates_nothing():
    huge = np.broadcast_to(np.int8(0), (2**25, 2**25))
    assert td.asarray(huge, "float32", "meta").dtype == "float32"


def test_tensors_numbers_and_arrays_mix_in_lists_and_gradients_flow():
    x = td.asarray([1.0, 2.0], "float32", requires_grad=True)
    mixed = td.asarray([[x[1], 5], x, np.array([7, 8])])
    assert (mixed.tolist(), mixed.dtype) == ([[2, 5], [1, 2], [7, 8]], "float64")
    mixed.sum().backward()
    assert x.grad.tolist() == [1, 2]


def test_a_tensor_and_an_ndarray_each_keep_the_memory_alive():
    x = td.asarray(np.arange(1000.0)[::2])
    small, large = (td.arange(size, dtype=float).numpy() for size in (4, 1000))
    gc.collect()
    others = [td.full(size, -1.0) for size in (4, 1000) * 50]
    assert_array_equal(x.numpy(), np.arange(0.0, 1000, 2))
    assert (small.tolist(), large.sum(), len(others)) == ([0, 1, 2, 3], 499500, 100)


def test_an_ndarray_view_survives_the_resizing_of_its_tensor():
    out = td.empty(0)
    view = out.numpy()
    td.add(td.ones(500), 1, out=out)
    assert (view.shape, out.numpy().shape, out.numpy().sum()) == ((0,), (500,), 1000)


@pytest.mark.filterwarnings("ignore:Setting the (shape|dtype):DeprecationWarning")  # NumPy 2.5
def test_reshaping_the_ndarray_in_place_does_not_change_the_tensor():
    values = grid()
    x = td.asarray(values)
    values.shape, x.numpy().dtype = (24,), np.int64
    assert_array_equal(x.numpy(), grid(), strict=True)


@pytest.mark.parametrize("size", [8, 40_000])
def test_operands_that_overlap_the_output_are_read_first(size):
    values = np.arange(float(size))
    x = td.array(values)
    x[1:] += x[:-1]
    x[::-1] = x
    td.subtract(x[0], td.asarray(x.numpy()[::-1]), out=x)
    values[1:] += values[:-1]
    assert_array_equal(x.numpy(), values[-1] - values)
