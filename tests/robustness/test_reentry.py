"""Python code that runs in the middle of a call: handlers, finalizers and the collector."""

import contextlib
import gc
import itertools
import warnings
import weakref
from functools import partial

import numpy as np
import pytest
from hostile import Emptying, quietly

import tdispatch as td


def grow(empty, shape=(3000, 2, 1, 1, 1, 2)):
    """Resize a tensor that has no elements, as an `out`."""
    if not empty.size:
        td.positive(td.ones(shape, dtype=empty.dtype), out=empty)


@contextlib.contextmanager
def on_warning(action):
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: action()
        yield


@contextlib.contextmanager
def on_collection(number, action):
    """Collect at nearly every allocation, and call `action` in one of the collections."""
    count, thresholds = itertools.count(), gc.get_threshold()

    def callback(phase, _info):
        if phase == "start" and next(count) == number:
            action()
        elif phase == "stop":
            kept.extend([[], [], {}, set()])  # so that the very next allocation collects again

    kept = []
    gc.callbacks.append(callback)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(callback)


def test_an_operand_that_a_warning_resizes_is_not_read_at_its_old_address():
    empty = td.empty(0, dtype="float32")
    with on_warning(lambda: grow(empty, (2_000_000,))):
        result = empty + 1e300
    assert (empty.size, result.size) == (2_000_000, 0)


def test_a_target_that_a_warning_resizes_is_not_assigned_to():
    empty = td.empty(0, dtype="float32")
    with on_warning(lambda: grow(empty, (5,))):
        empty[...] = 1e300
    assert empty.tolist() == [1] * 5


def test_an_out_that_a_warning_has_resized_is_not_resized_again():
    out = td.empty(0)
    with on_warning(lambda: grow(out, (5,))), pytest.raises(ValueError, match="changed by other"):
        td.divide(td.ones(3), td.zeros(3), out=out)
    assert out.tolist() == [1] * 5


def test_an_out_that_is_resized_as_its_old_memory_goes_is_not_filled_from_an_empty_result():
    array = np.empty(0)
    out = td.asarray(array)
    watch = weakref.ref(array, lambda _: grow(out, (4, 3)))
    del array
    with pytest.raises(ValueError, match="can't be written"):
        td.negative(td.ones((0, 3)), out=out)
    assert watch() is None
    assert out.tolist() == [[1] * 3] * 4


CALLS_ON_EMPTY = {
    "shape": lambda e: e.shape,
    "detach": lambda e: e.detach(),
    "copy": lambda e: e.copy(),
    "add": lambda e: e + td.ones(1, dtype="int8"),
    "transpose": lambda e: e.mT,
    "getitem": lambda e: e[..., None],
    "setitem": lambda e: e.__setitem__(..., e),
    "permute": lambda e: td.permute_dims(e, (4, 3, 2, 1, 0)),
    "reshape": lambda e: td.reshape(e, (0, 1, 1, 1, 2), copy=True),
    "broadcast": lambda e: td.broadcast_to(e, (2, 1, 1, 1, 1, 0)),
    "gather": lambda e: td.ops.core.gather(e, [0]),
    "masked_gather": lambda e: e[td.ones(1, dtype=bool)],
    "masked_scatter": lambda e: e.__setitem__(td.ones(1, dtype=bool), e),
    "sum": lambda e: e.sum(0),
    "sort": lambda e: td.sort(e, axis=0),
    "stack": lambda e: td.stack([e, e]),
    "concat": lambda e: td.concat([e, e], axis=None),
    "diff": lambda e: td.diff(td.ones((1, 1, 1, 1, 2)), prepend=e, append=e),
    "where": lambda e: td.where(e, e, 1),
    "matmul": lambda e: e.mT @ e,
    "roll": lambda e: td.roll(e, 1, 0),
    "nonzero": lambda e: td.nonzero(e),
    "zeros_like": lambda e: td.zeros_like(e),
}


@pytest.mark.parametrize("call", CALLS_ON_EMPTY.values(), ids=CALLS_ON_EMPTY)
def test_a_finalizer_may_resize_an_operand_at_any_point_of_a_call(call):
    call(td.ones((1, 1, 1, 1, 0)))
    grow(td.empty(0))
    for number in range(12):
        empty = td.ones((1, 1, 1, 1, 0))
        spares = [td.empty(1) for _ in range(4200)]  # with none left, each new tensor may collect
        with (
            contextlib.suppress(ValueError, IndexError),
            on_collection(number, partial(grow, empty)),
        ):
            call(empty)
        del spares
        assert np.array_equal(empty.numpy(), np.ones(empty.shape))


def test_a_library_may_be_closed_at_any_point_of_a_call_or_its_backward():
    for number in range(60):
        with td.library.Library("core", "IMPL") as override:
            override.impl("square", lambda x: x * x, "CPU")
            x = td.asarray([1.0, 2.0], requires_grad=True)
            td.square(x)
            with on_collection(number, override.close):
                td.sum(td.square(x[::-1])).backward()
        assert x.grad.tolist() == [2, 4]


def test_a_saved_value_may_be_written_at_any_point_of_backward():
    for number in range(60):
        x, factor = td.asarray([1.0, 2.0], requires_grad=True), td.asarray([3.0, 4.0])
        loss = td.sum(td.concat([x * factor, x * factor]))
        with on_collection(number, lambda factor=factor: factor.__imul__(0)):
            loss.backward()
        assert x.grad.tolist() == [6, 8]


def test_a_view_may_be_cut_from_its_base_while_its_history_is_rebuilt(define):
    actions = []

    def kernel(x):
        while actions:
            actions.pop()()
        return x[...]

    same = define("same(Tensor(a) x) -> Tensor(a)", kernel)
    base = td.zeros(0)
    view = same(same(base))

    def cut():
        base.requires_grad_(False)
        td.negative(td.ones(2), out=view)

    base.requires_grad_()
    actions.append(cut)
    assert view.grad_fn is None
    assert view.tolist() == [-1, -1]


def test_an_index_that_empties_its_list_is_read_as_the_list_was():
    sizes = []
    sizes += [Emptying(sizes), 3, 4]
    assert td.zeros(sizes).shape == (1, 3, 4)


def test_an_item_that_empties_its_list_is_converted_as_the_list_was(x):
    def emptied():
        items = []
        items += [Emptying(items), 2, 0]
        return items

    assert td.asarray([emptied()], "float32").tolist() == [[1, 2, 0]]
    assert x[emptied()].tolist() == [2, 3, 1]


def test_an_ndarray_can_be_reshaped_retyped_or_frozen_without_changing_its_tensor():
    array = np.arange(6.0)
    x = td.asarray(array)
    with pytest.raises(ValueError, match="resize"):
        array.resize(1000)
    with quietly():
        array.shape, array.dtype = (2, 3), np.int8
    array.setflags(write=False)
    assert (x + 1).tolist() == [1, 2, 3, 4, 5, 6]
    assert x.numpy().tolist() == [0, 1, 2, 3, 4, 5]


def test_an_ndarray_on_a_tensors_own_memory_cannot_be_resized_or_unfrozen():
    with pytest.raises(ValueError, match="own its data"):
        td.ones(3).numpy().resize(1000, refcheck=False)
    with pytest.raises(ValueError, match="WRITEABLE"):
        td.broadcast_to(td.ones(1), (5,)).numpy().setflags(write=True)
