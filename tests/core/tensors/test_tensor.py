import gc
import weakref

import numpy as np
import pytest

import tdispatch as td

GRID = np.arange(24.0).reshape(4, 6)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.T,
        lambda a: a[::-1, ::2],
        lambda a: a[1, 2, ...],
        lambda a: a.reshape(2, 1, 2, 1, 3, 2),
        lambda a: a.reshape((1,) * 62 + a.shape),
    ],
)
def test_an_ndarray_and_its_tensor_share_memory_both_ways(view):
    array = view(GRID.copy())
    tensor = td.asarray(array)
    assert tensor.numpy().__array_interface__ == array.__array_interface__
    array += 1
    assert tensor.tolist() == array.tolist()
    tensor *= 2
    np.testing.assert_array_equal(array, (view(GRID) + 1) * 2)


@pytest.mark.parametrize(
    "array",
    [
        GRID.astype(">f8"),
        np.frombuffer(b"\0" + GRID.tobytes(), offset=1),
        np.broadcast_to(GRID[0], (3, 6)),
        np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"],
        GRID[:0],
    ],
    ids=["swapped", "unaligned", "zero strides", "odd strides", "empty"],
)
def test_an_ndarray_of_any_layout_gives_the_right_answer(array):
    np.testing.assert_array_equal(td.add(array, array).numpy(), array + array)


def test_a_result_hands_out_its_own_memory(x):
    result = x + x
    views = [result.numpy(), result.array, np.asarray(result), np.from_dlpack(result)]
    result += 1
    assert [view.tolist() for view in views] == [[3, 5, 7]] * 4


@pytest.mark.parametrize("size", [3, 100_000])
def test_an_ndarray_outlives_its_tensor(size):
    tensor = td.ones(size)
    array, gone = tensor.numpy(), weakref.ref(tensor)
    del tensor
    others = [td.zeros(size) for _ in range(20)]
    assert gone() is None
    assert (array.min(), others[0].numpy().max()) == (1, 0)


def test_a_tensor_keeps_its_ndarray_alive_and_no_longer():
    array = np.ones(3)
    tensor, gone = td.asarray(array)[1:], weakref.ref(array)
    del array
    gc.collect(0)
    assert gone() is not None
    del tensor
    assert gone() is None


def test_an_ndarray_is_untouched_when_its_tensor_is_resized(x):
    out = td.empty(0)
    before = out.numpy()
    td.add(x, x, out=out)
    assert (before.shape, out.numpy().tolist()) == ((0,), [2, 4, 6])


def test_changing_an_ndarrays_header_does_not_change_the_tensor(x):
    x.numpy().flags.writeable = False
    x += 1
    assert x.numpy().flags.writeable


def test_a_read_only_ndarray_stays_so():
    tensor = td.asarray(np.frombuffer(bytes(16)))
    with pytest.raises(ValueError, match="read-only"):
        tensor += 1
    assert not tensor[:1].numpy().flags.writeable


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((2**40, 2**40), "too big"),
        ((2**70,), "too big"),
        ((-1,), "negative"),
        ((1,) * 65, "at most 64"),
    ],
)
def test_a_shape_that_can_not_be_is_refused(device, shape, words):
    with pytest.raises(ValueError, match=words):
        td.empty(shape, device=device)


def test_a_tensor_is_not_made_by_its_class():
    with pytest.raises(TypeError, match="asarray"):
        td.Tensor([1.0])
    assert (td.Tensor.__new__(td.Tensor) + 1).tolist() == []


def test_a_tuple_that_the_collector_showed_is_not_changed_by_later_views(x):
    gc.collect()
    gc.disable()
    try:
        x[:]
        shown = [(item, list(item)) for item in gc.get_objects() if type(item) is tuple]
        view = x[:]
    finally:
        gc.enable()
    assert view.shape == x.shape
    assert all(a is b for item, before in shown for a, b in zip(item, before, strict=True))


def test_a_reused_tensor_has_room_for_its_elements_and_none_of_its_past():
    sizes = np.random.default_rng(0).integers(1, 140, 3000).tolist()
    kept = []
    for number, size in enumerate(sizes):
        kept.append((td.full((size,), float(number)), number))
        if number % 3:
            kept.pop(number * 7 % len(kept))
        assert not td.zeros(size).any()
    assert all(x.tolist() == [number] * sizes[number] for x, number in kept)
