import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdispatch as td


class Foreign:
    """An array of a library that has no backend, only DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


@pytest.fixture
def strict():
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


@pytest.mark.parametrize("dtype", ["bool", "uint16", "float16", "complex128"])
@pytest.mark.parametrize("source", [np.asarray, Foreign, td.asarray])
def test_memory_is_shared_both_ways_unless_a_copy_is_asked_for(source, dtype):
    array = np.arange(12).astype(dtype).reshape(3, 4).T[::-2]
    for copy in (None, False, True):
        x = td.from_dlpack(source(array), copy=copy)
        for result in (x.numpy(), np.from_dlpack(td.asarray(array), copy=copy)):
            assert_array_equal(result, array, strict=True)
            assert np.shares_memory(result, array) == (not copy)


def test_a_read_only_tensor_stays_read_only():
    x = td.from_dlpack(Foreign(td.broadcast_to(td.ones(1), (2,))))
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 2


def test_a_backends_array_stays_on_its_device_unless_asked(strict):
    array = array_api_strict.asarray([1.0, 2.0])
    x = td.from_dlpack(array)
    assert (x.device, x.__dlpack_device__()) == (strict, array.__dlpack_device__())
    assert np.from_dlpack(x).tolist() == [1, 2]
    assert td.from_dlpack(array, device="cpu").numpy().tolist() == [1, 2]
    assert td.from_dlpack(np.ones(1), device=strict).device == strict
    with pytest.raises(BufferError, match="without a copy"):
        td.from_dlpack(array, device="cpu", copy=False)


def test_a_write_through_an_imported_tensor_keeps_saved_values_safe():
    x, w = td.ones(2), td.asarray([1.0, 1.0], requires_grad=True)
    loss = (w * x).sum()
    td.from_dlpack(x)[...] = 5
    loss.backward()
    assert (x.tolist(), w.grad.tolist()) == ([5, 5], [1, 1])


def test_what_cannot_be_exchanged_is_a_buffer_error():
    class Box:
        shape, dtype = (), np.dtype(float)

    with td.register_backend("Boxed", array_type=Box):
        for x in (
            td.empty(2, device="meta"),
            td.asarray(Box()),
            td.asarray(1.0, requires_grad=True),
        ):
            with pytest.raises(BufferError):
                np.from_dlpack(x)
    with pytest.raises(BufferError, match="device type 8"):
        td.from_dlpack(Foreign(np.ones(1), device=(8, 0)))
    with pytest.raises(BufferError, match="byte-swapped"):
        td.from_dlpack(np.ones(1, np.dtype(float).newbyteorder()), copy=False)


def test_an_object_without_dlpack_is_pointed_to_asarray():
    with pytest.raises(AttributeError, match="asarray"):
        td.from_dlpack([1.0])


def test_copy_false_reaches_the_producer_and_an_older_one_is_taken_at_its_word():
    array, asked = np.ones(2), []
    copying, older = Foreign(array), Foreign(array)
    copying.__dlpack__ = lambda **options: (
        asked.append(options["copy"]) or array.__dlpack__(**options | {"copy": True})
    )
    older.__dlpack__ = lambda stream=None: array.__dlpack__()
    with pytest.raises(BufferError, match="gave a copy"):
        td.from_dlpack(copying, copy=False)
    assert asked == [False]
    assert np.shares_memory(td.from_dlpack(older, copy=False).numpy(), array)


def test_a_view_that_its_library_has_only_as_a_copy_is_not_exported_as_writable(strict):
    x = td.asarray(np.arange(6.0).reshape(2, 3), device=strict)
    np.from_dlpack(x[::-1, 1:], copy=False)[0, 0] = 9
    assert x[1, 1].item() == 9
    base = td.asarray(array_api_strict.asarray(np.ones((2, 3), order="F")))
    view = base.reshape(-1)
    assert not np.from_dlpack(view).flags.writeable
    assert np.from_dlpack(view, copy=True).flags.writeable
    with pytest.raises(BufferError, match="only as a copy"):
        np.from_dlpack(view, copy=False)


def test_a_backends_read_only_view_is_exported_as_that(strict):
    z = td.asarray([1j], device=strict)
    assert not np.from_dlpack(z.imag).flags.writeable
    assert np.from_dlpack(z).flags.writeable
