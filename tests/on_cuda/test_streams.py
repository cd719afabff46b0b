"""Work goes to the current stream of its tensors' device, and whatever reads comes after it.

On a GPU a slow kernel keeps the work queued, so a read that comes too soon finds the old values.
The stand-in refuses such a read.
"""

import pickle
from contextlib import contextmanager

import cupy
import cupyx
import pytest
from gpu import machine as stand_in

import tdispatch as td

DELAY = cupy.RawKernel(
    """extern "C" __global__ void delay(long long turns) {
        for (volatile long long turn = 0; turn < turns; turn = turn + 1) {}
    }""",
    "delay",
)


@pytest.fixture(params=["cuda:0", "cuda:1"])
def device(request):
    return request.getfixturevalue("second_gpu") if request.param == "cuda:1" else request.param


@contextmanager
def still_being_written(device):
    """A tensor that will be [1, 2]. Each device has its own stream, and device 0 is current."""
    x, steps = td.zeros(2, device=device), td.asarray([1.0, 2.0], device=device)
    x += steps - steps  # compiles the kernel
    x.array.device.synchronize()
    streams = []
    for index in reversed(range(x.device.index + 1)):
        with cupy.cuda.Device(index):
            streams.append(cupy.cuda.Stream(non_blocking=True).use())
    try:
        with x.array.device:
            DELAY((1,), (1,), (0 if stand_in else 5_000_000,))
        x += steps
        yield x
    finally:
        for stream in streams:
            with cupy.cuda.Device(stream.device_id):
                stream.synchronize()
                cupy.cuda.Stream.null.use()


READS = {
    "tolist": lambda x: x.tolist(),
    "item": lambda x: [x[0].item(), float(x[1])],
    "bool": lambda x: [1, 2] if x[1] == 2 else None,
    "repr": lambda x: [1, 2] if repr(x).startswith("Tensor([1., 2.]") else repr(x),
    "strided": lambda x: x[::-1].tolist()[::-1],
    "to the CPU": lambda x: x.to_device("cpu").tolist(),
    "to cuda:0": lambda x: x.to_device("cuda:0").tolist(),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).tolist(),
    "DLPack to the CPU": lambda x: td.from_dlpack(Only(x), device="cpu").tolist(),
}


class Only:
    """Another library's array, which has DLPack alone."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_read_comes_after_the_work_on_its_own_devices_stream(device, read):
    with still_being_written(device) as x:
        assert read(x) == [1, 2]


@pytest.mark.parametrize("copy", [None, True])
def test_dlpack_has_the_consumers_stream_wait_for_that_work(device, copy):
    with still_being_written(device) as x:
        with x.array.device:
            theirs = cupy.cuda.Stream(non_blocking=True)
        capsule = x.__dlpack__(stream=theirs.ptr, copy=copy)
        with x.array.device, theirs:
            assert cupy.from_dlpack(capsule).tolist() == [1, 2]


def test_the_array_interface_names_the_stream_of_that_work(device):
    with still_being_written(device) as x:
        named = type("Named", (), {"__cuda_array_interface__": x.__cuda_array_interface__})
        with x.array.device, cupy.cuda.Stream(non_blocking=True):
            assert td.asarray(named()).tolist() == [1, 2]


def test_pinned_memory_may_be_changed_once_it_has_been_moved():
    values = cupyx.empty_pinned(1000)
    values[:] = 1
    with still_being_written("cuda:0"):
        x = td.asarray(values, device="cuda")
        values[:] = 0
        assert not stand_in or stand_in.last_copied != values.ctypes.data
        assert x.tolist() == [1] * 1000


def test_work_goes_to_the_callers_stream(machine):
    x = td.asarray([[1.0, 2], [3, 5]], device="cuda", requires_grad=True)
    step = td.jit(lambda y: td.sin(y) * y + 1, strict=True)
    for _ in range(2):
        step(x.detach())
    before = machine.streams.copy()
    with cupy.cuda.Stream() as stream:
        td.sum(td.sort(td.tanh(x @ td.linalg.inv(x)))[[0]]).backward()
        td.fft.fft(step(x.detach()))
        assert x.grad.__cuda_array_interface__["stream"] == stream.ptr
    assert (set(machine.streams - before), step.replays) == ({stream.ptr}, 1)


def test_the_profiler_waits_for_each_call_unless_it_is_told_not_to(device):
    for wait, words in ((True, "; waiting for CUDA"), (False, "without waiting for CUDA")):
        with still_being_written(device) as x:
            waits = stand_in and stand_in.waits
            with td.profile(wait=wait) as profile:
                x += x
            with x.array.device:
                has_waited = (
                    stand_in.waits > waits if stand_in else cupy.cuda.get_current_stream().done
                )
            assert has_waited == wait
            assert profile.table().splitlines()[0].endswith(words)


def test_the_benchmark_of_a_call_waits_and_says_so(machine):
    waits = machine.waits
    layers = td.benchmark(td.negative, td.ones(2, device="cuda"))
    assert str(layers).splitlines()[0] == "core::negative on cuda:0 (2,); waiting for CUDA"
    assert machine.waits > waits
