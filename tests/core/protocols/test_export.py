import array
import math
import operator

import numpy as np
import pytest
import scipy.special

import tdispatch as td

WAYS_OUT = {
    "np.asarray": np.asarray,
    "np.array of a list": lambda x: np.array([x, x]),
    "np.float64": np.float64,
    "numpy": lambda x: x.numpy(),
    "array": lambda x: x.array,
    "memoryview": memoryview,
    "np.frombuffer": np.frombuffer,
    "np.from_dlpack": np.from_dlpack,
    "td.from_dlpack": td.from_dlpack,
    "float": float,
    "complex": complex,
    "math.sin": math.sin,
    "array.array": lambda x: array.array("d", [x]),
    "assignment to a slice": lambda x: np.zeros(2).__setitem__(slice(None), x),
    "assignment to an element": lambda x: np.zeros(2).__setitem__(0, x),
    "a NumPy function": np.emath.sqrt,
    "a ufunc": scipy.special.cosdg,
}


@pytest.mark.parametrize("name", WAYS_OUT)
def test_a_way_out_refuses_a_tensor_that_requires_grad_only_while_recording(name):
    way_out, x = WAYS_OUT[name], td.asarray(1.0, requires_grad=True)
    for tensor in (x, x * 2, x[...]):
        with pytest.raises((td.AutogradError, ValueError)) as caught:
            way_out(tensor)
        # Where NumPy wanted one number, it puts an error of its own in front.
        assert "detach()" in str(caught.value.__cause__ or caught.value)
    way_out(x.detach())
    for scope in (td.no_grad(), td.exclude_keys("Autograd")):
        with scope:
            way_out(x)


def test_a_view_is_refused_once_its_base_requires_grad():
    base = td.zeros(2)
    view = base[:1]
    base += td.asarray(1.0, requires_grad=True)
    with pytest.raises(td.AutogradError):
        view.numpy()


def test_item_tolist_and_comparing_always_work():
    x = td.asarray([1.5], requires_grad=True)
    assert (x.item(), x.tolist(), bool(x > 1), int(x[0])) == (1.5, [1.5], True, 1)


@pytest.mark.parametrize("way_out", [np.asarray, memoryview, td.Tensor.numpy, np.emath.sqrt])
def test_data_does_not_leave_another_device_unasked(way_out):
    class Box:
        shape, dtype = (), np.dtype(float)

    with (
        td.register_backend("Boxed", array_type=Box, to_host=lambda _box: np.ones(())),
        pytest.raises((TypeError, BufferError), match="to_device"),
    ):
        way_out(td.asarray(Box()))


@pytest.mark.parametrize("way_out", [np.asarray, float, bool, td.Tensor.item, td.Tensor.tolist])
def test_a_meta_tensor_says_that_it_has_no_data(way_out):
    with pytest.raises(ValueError, match="no data"):
        way_out(td.empty((), device="meta"))


def test_a_buffer_has_the_tensors_layout_and_outlives_it():
    values = np.arange(400, dtype=np.float32).reshape(20, 20)
    x = td.array(values).T[::-2]
    view, expected = memoryview(x), memoryview(values.T[::-2])
    assert (view.format, view.shape, view.strides) == ("f", expected.shape, expected.strides)
    view[0, 0] = expected[0, 0] = -1
    assert x[0, 0] == -1
    del x
    td.full((20, 20), 7, dtype="float32")
    assert view.tolist() == expected.tolist()
    assert memoryview(td.broadcast_to(td.ones(1), (2,))).readonly


def test_array_copies_only_when_asked_or_needed():
    x = td.ones(2)
    assert np.shares_memory(x.__array__(copy=False), x.numpy())
    assert not np.shares_memory(np.array(x), x.numpy())
    with pytest.raises(ValueError, match="copy"):
        x.__array__("float32", copy=False)


@pytest.mark.parametrize(
    ("convert", "value", "error"),
    [
        (float, [1.0], TypeError),
        (float, 1j, TypeError),
        (int, 1j, TypeError),
        (operator.index, 1.0, TypeError),
        (operator.index, True, TypeError),
        (bool, [1, 2], ValueError),
        (bool, [], ValueError),
        (td.Tensor.item, [1, 2], ValueError),
    ],
)
def test_a_conversion_to_a_number_loses_nothing(convert, value, error):
    with pytest.raises(error):
        convert(td.asarray(value))
