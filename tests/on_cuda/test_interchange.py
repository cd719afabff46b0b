"""DLPack and `__cuda_array_interface__`, both ways."""

import cupy
import numpy as np
import pytest

import tdispatch as td
from tdispatch._core.tensors.replayed_views import array_beneath
from tdispatch.testing import checks
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.outcomes import arrays_of, on_device, run

DLPACK = ("__dlpack__", "__dlpack_device__")
INTERFACE = ("__cuda_array_interface__",)


def on_gpu(values, device="cuda"):
    return td.asarray(values, device=device)


class Foreign:
    """Another library's array, with just the attributes that are named."""

    def __init__(self, array, names):
        vars(self).update({name: getattr(array, name) for name in names}, owner=array)


WAYS_IN = {
    "interface": lambda array, **options: td.asarray(Foreign(array, INTERFACE), **options),
    "DLPack": lambda array, **options: td.from_dlpack(Foreign(array, DLPACK), **options),
}
each_way_in = pytest.mark.parametrize("take", WAYS_IN.values(), ids=WAYS_IN)
each_way_out = pytest.mark.parametrize("leave", [cupy.asarray, cupy.from_dlpack])


@each_way_in
@each_way_out
def test_memory_is_shared_both_ways(take, leave):
    x = on_gpu([1.0, 2.0, 3.0])
    leave(x[::2])[1] = 7
    take(x.array, copy=False)[0] = 5
    take(x.array, copy=True)[1] = 9
    assert x.tolist() == [5, 2, 7]


def test_the_device_is_named():
    assert on_gpu([1.0]).__dlpack_device__() == (2, 0)
    assert not hasattr(td.ones(1), "__cuda_array_interface__")


@each_way_out
def test_no_way_out_drops_a_gradient(leave):
    with pytest.raises(td.AutogradError, match="detach"):
        leave(on_gpu([1.0]).requires_grad_())


@each_way_out
@pytest.mark.parametrize(
    "make", [lambda x: x + 1, lambda x: x.astype("float32"), lambda x: td.where(x > 1, x, 0)]
)
def test_a_write_through_an_exported_view_reaches_its_base(leave, make):
    base = make(on_gpu(np.arange(6.0).reshape(2, 3)).T)
    leave(base.T.reshape(-1))[1] = 50
    assert base[1, 0].item() == 50


def test_every_result_lies_as_numpys_would_so_no_view_is_a_private_copy():
    results = []

    def call(sample):
        args, kwargs = sample()
        args = [on_gpu(x.T).T if isinstance(x, np.ndarray) else x for x in args]
        placed = on_device(type(sample())(tuple(args), kwargs), "cuda")
        if run(sample.case.op, on_device(sample(), "cpu")).error is None:
            for y in arrays_of(run(sample.case.op, placed).returned):
                results.extend((sample.case.name, z) for z in (y, y.reshape(-1), y.T.reshape(-1)))
        return True

    for case in map(case_for, built_in_names()):
        if not case.by_scipy and not isinstance(case.reference, np.ufunc):
            checks.each_call(case, ["float64"], 1, call, smooth=True)
    assert len(results) > 300
    assert {name for name, y in results if array_beneath(y) is not None} == {
        "imag",
        "numpy_windows",
    }  # read-only


@each_way_in
def test_an_array_of_another_device_stays_there(second_gpu, take):
    x = on_gpu([1.0, 2.0], second_gpu)
    shared = take(x.array, copy=False)
    shared[0] = 5
    assert (shared.device, x.tolist()) == (second_gpu, [5, 2])
    with pytest.raises((ValueError, BufferError), match="without a copy"):
        take(x.array, device="cuda:0", copy=False)


@each_way_in
def test_what_is_read_only_stays_so(take):
    x = on_gpu([1.0, 2.0])
    frozen = take(td.broadcast_to(x, (3, 2)))
    with pytest.raises(ValueError, match="read-only"):
        frozen[0] = 5
    assert frozen.tolist() == [[1, 2]] * 3


def test_an_interface_that_names_the_hosts_memory_is_refused():
    values = np.ones(2)
    wrong = type("Wrong", (), {"__cuda_array_interface__": values.__array_interface__})
    with pytest.raises(ValueError, match="no GPU's memory"):
        td.asarray(wrong())


@each_way_in
def test_memory_that_was_imported_twice_is_known_to_overlap(take):
    array = cupy.arange(6.0)
    target, source = take(array[1:]), take(array[:-1])
    target += source
    assert array.tolist() == [0, 1, 3, 5, 7, 9]


def test_dlpack_gives_a_copy_when_asked_and_refuses_one_that_is_forbidden():
    x = on_gpu([1.0, 2.0])
    cupy.from_dlpack(x, copy=True)[0] = 7
    assert np.from_dlpack(x, device="cpu").tolist() == x.tolist() == [1, 2]
    with pytest.raises(BufferError, match="without a copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="without a copy"):
        td.from_dlpack(Foreign(x.array, DLPACK), device="cpu", copy=False)


def test_copy_false_is_passed_on_to_the_producer():
    array, asked = cupy.ones(2), []
    foreign = Foreign(array, DLPACK)
    foreign.__dlpack__ = lambda **options: (
        asked.append(options["copy"]) or array.__dlpack__(**options)
    )
    td.from_dlpack(foreign, copy=False)
    assert asked == [False]


def test_managed_memory_is_shared_both_ways():
    array = cupy.ndarray(2, float, cupy.cuda.malloc_managed(16))
    x = td.from_dlpack(Foreign(array, DLPACK), copy=False)
    x[...] = 3
    cupy.from_dlpack(x)[0] = 4
    assert (x.__dlpack_device__()[0], array.tolist()) == (13, [4, 3])


def test_read_only_managed_memory_is_read_only_on_the_host_too():
    x = td.asarray(cupy.ndarray(2, float, cupy.cuda.malloc_managed(16)))
    assert np.from_dlpack(x, device="cpu").flags.writeable
    assert not np.from_dlpack(td.broadcast_to(x, (2, 2)), device="cpu").flags.writeable


def test_a_broadcast_array_of_cupys_is_read_only():
    x = td.asarray(cupy.broadcast_to(cupy.ones(2), (3, 2)))
    with pytest.raises(ValueError, match="read-only"):
        x += 1


def test_pytorch_shares_memory_both_ways_on_its_own_stream():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch on a GPU")
    x = td.zeros(1 << 24, device="cuda") + 1
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.from_dlpack(x)
        theirs *= 3
        back = td.from_dlpack(theirs)
    assert td.sum(back).item() == 3 << 24
    td.asarray(theirs, copy=False)[0] = 5
    assert x[0].item() == theirs[0].item() == 5
