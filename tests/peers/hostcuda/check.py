"""Compare CuPy, run on the host by hostcuda, with NumPy. Exits non-zero unless all cases match."""

from __future__ import annotations

import contextlib
import io
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import hostcuda

machine = hostcuda.install(devices=2)

import cupy as cp  # noqa: E402

rng = np.random.default_rng(0)
A = rng.normal(size=(5, 7))
LONG = rng.normal(size=3000).astype(np.float32)  # spans several blocks
INDEX = np.array([4, 0, 4, 2, 0, 4])


def add_at(xp: Any, a: Any) -> Any:
    xp.add.at(a, xp.asarray(INDEX), a[xp.asarray(INDEX[::-1].copy())])
    return a


def assign(a: Any, key: Any, value: Any) -> Any:
    a[key] = value
    return a


# Each is called with (numpy, a copy of A) and with (cupy, a copy of A).
SAME_CALL: dict[str, Callable[[Any, Any], Any]] = {
    "round trip": lambda xp, a: a,
    "zeros": lambda xp, a: xp.zeros((2, 3), dtype="int16"),
    "arange": lambda xp, a: xp.arange(2, 900, 3),
    "arithmetic": lambda xp, a: a * a - 2.5,
    "exp, float32": lambda xp, a: xp.exp(xp.asarray(LONG)),
    "tanh": lambda xp, a: xp.tanh(a),
    "log, with NaNs": lambda xp, a: xp.log(a),
    "complex": lambda xp, a: xp.exp(a * 1j),
    "float16": lambda xp, a: a.astype("float16") * 3,
    "floor_divide": lambda xp, a: xp.arange(-7, 8) // 3,
    "where": lambda xp, a: xp.where(a > 0, a, 0.0),
    "broadcasting": lambda xp, a: a[:, None, :] + a[None, :, :1],
    "strided operands": lambda xp, a: xp.maximum(a.T[::-2], a[:, ::2].T),
    "astype": lambda xp, a: (a * 10).astype("int32"),
    "sum": lambda xp, a: xp.asarray(np.abs(LONG)).sum(),
    "mean over an axis": lambda xp, a: a.mean(axis=0, keepdims=True),
    "max over an axis": lambda xp, a: a.max(axis=1),
    "argmin": lambda xp, a: a.argmin(axis=1),
    "any": lambda xp, a: (a > 1).any(axis=0),
    "cumsum": lambda xp, a: xp.arange(3000).cumsum(),
    "integer indexing": lambda xp, a: a[xp.asarray(INDEX)],
    "mask indexing": lambda xp, a: a[a > 0],
    "slice assignment": lambda xp, a: assign(a, np.s_[1:4, ::2], 9.0),
    "mask assignment": lambda xp, a: assign(a, a < 0, 0.0),
    "add.at": add_at,
    "concatenate": lambda xp, a: xp.concatenate([a, a[:2]]),
    "sort": lambda xp, a: xp.sort(a, axis=0),
    "argsort": lambda xp, a: xp.argsort(a),
}
# These go through cuBLAS, cuSOLVER or cuFFT, and so agree to fewer digits.
BY_LIBRARIES: dict[str, Callable[[Any, Any], Any]] = {
    "matmul": lambda xp, a: a @ a.T,
    "solve": lambda xp, a: xp.linalg.solve(a[:, :5], a),
    "inv": lambda xp, a: xp.linalg.inv(a[:, :5]),
    "det": lambda xp, a: xp.linalg.det(a[:, :5]),
    "cholesky": lambda xp, a: xp.linalg.cholesky(a @ a.T),
    "qr": lambda xp, a: xp.linalg.qr(a.T)[0],
    "pinv": lambda xp, a: xp.linalg.pinv(a),
    "eigvalsh": lambda xp, a: xp.linalg.eigvalsh(a[:, :5]),
    "rfft and back": lambda xp, a: xp.fft.irfft(xp.fft.rfft(a), 7),
}


def compare(actual: Any, expected: Any) -> None:
    assert isinstance(actual, cp.ndarray), type(actual)
    expected = np.asarray(expected)
    rtol = 10 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    np.testing.assert_allclose(actual.get(), expected, rtol=rtol, strict=True)


def same_call(call: Callable[[Any, Any], Any]) -> None:
    with np.errstate(invalid="ignore"):
        compare(call(cp, cp.asarray(A)), call(np, A.copy()))


def by_a_library(call: Callable[[Any, Any], Any]) -> None:
    before = machine.library_calls.total()
    np.testing.assert_allclose(call(cp, cp.asarray(A)).get(), call(np, A), atol=1e-12, strict=True)
    assert machine.library_calls.total() > before


def raises(error: type[Exception], text: str, call: Callable[[], object]) -> None:
    np.testing.assert_raises_regex(error, text, call)


def elementwise_kernel() -> None:
    kernel = cp.ElementwiseKernel("T x, T y", "T z", "z = x > y ? x - y : sin(y)", "gap")
    compare(kernel(cp.asarray(A), cp.asarray(A[0])), np.where(A[0] < A, A - A[0], np.sin(A[0])))


REVERSE = cp.RawKernel(
    """extern "C" __global__ void reverse(double* x) {
      extern __shared__ double tile[];
      tile[threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
    }""",
    "reverse",
)


def reverse(x: Any) -> Any:
    REVERSE((1,), (x.size,), (x,), shared_mem=x.nbytes)
    return x


def raw_kernel() -> None:
    compare(reverse(cp.asarray(A)), A[::-1, ::-1])


def second_device() -> None:
    before = machine.launches.copy()
    with cp.cuda.Device(1):
        y = cp.tanh(cp.asarray(A))
    assert (y.device.id, machine.owner(y.data.ptr), machine.current_device) == (1, 1, 0)
    assert machine.launches - before == {1: 1}
    compare(y, np.tanh(A))


def copy_between_devices() -> None:
    x = cp.asarray(A)
    with cp.cuda.Device(1):
        raises(hostcuda.UnorderedError, "default stream of device 0", x.copy)
        x.device.synchronize()
        y = x.copy()
    assert (machine.owner(x.data.ptr), machine.owner(y.data.ptr)) == (0, 1)
    compare(y, A)


def device_is_per_thread() -> None:
    with cp.cuda.Device(1), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: cp.zeros(1).device.id).result() == 0


def missing_device_guard() -> None:
    with cp.cuda.Device(1):
        x = cp.asarray(A)
    raises(ValueError, "different from the current device", lambda: x + 1)
    raises(hostcuda.WrongDeviceError, "memory of device 1", lambda: reverse(x))


def stream_of_another_device() -> None:
    x = cp.asarray(A)
    with cp.cuda.Device(1):
        stream = cp.cuda.Stream()
    launch = partial(REVERSE, (1,), (1,), (x,), stream=stream)
    raises(hostcuda.WrongDeviceError, "stream of device 1", launch)


def overlapping_copy() -> None:
    x = cp.arange(4.0)
    raises(hostcuda.OverlapError, "24 bytes", lambda: assign(x, np.s_[1:], x[:-1]))


def threads_out_of_order() -> None:
    """Either way round, a kernel that shifts in place needs an order that a GPU does not keep."""
    copy = cp.ElementwiseKernel("T x", "T y", "y = x", "racing")
    for source, target in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
        x = cp.arange(9.0)
        copy(x[source], x[target])
        assert x[target].tolist() != np.arange(9.0)[source].tolist()


def unordered_streams() -> None:
    first, second = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
    with first:
        too_soon, x = first.record(), cp.asarray(A) + 1
        in_time = first.record()
    second.wait_event(too_soon)
    with second:
        for use in (x.get, x.sum, lambda: x.fill(0)):
            raises(hostcuda.UnorderedError, "may still be writing", use)
        second.wait_event(in_time)
        x.sum()
    with first:
        x.sum()
        raises(hostcuda.UnorderedError, "may still be reading", lambda: x.fill(1))
        second.synchronize()
        x.fill(1)
    first.synchronize()


def the_default_stream_is_ordered_with_blocking_ones() -> None:
    with cp.cuda.Stream():
        x = cp.asarray(A) + 1
    compare(x, A + 1)


def a_read_or_an_event_on_another_devices_stream() -> None:
    with cp.cuda.Device(1):
        stream, consumer = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
        with stream:
            x = cp.asarray(A) + 1
    raises(hostcuda.UnorderedError, "a copy on the default stream", x.get)
    capsule = x.__dlpack__(stream=consumer.ptr)  # its event is one of device 0
    with x.device, consumer:
        raises(hostcuda.UnorderedError, "may still be writing", cp.from_dlpack(capsule).sum)
    raises(
        cp.cuda.runtime.CUDARuntimeError,
        "InvalidResourceHandle",
        partial(cp.cuda.Event().record, stream),
    )
    stream.synchronize()


def what_the_libraries_refuse() -> None:
    with contextlib.redirect_stderr(io.StringIO()) as reason:
        raises(RuntimeError, "CUFFT", lambda: cp.fft.irfft(cp.asarray([1j, 1, 1])))
    assert "must be real" in reason.getvalue()
    no_columns = partial(cp.linalg.solve, cp.ones((2, 1, 1)), cp.ones((2, 1, 0)))
    raises(ZeroDivisionError, "", no_columns)  # in CuPy's own code


def errors_reach_the_caller() -> None:
    raises(cp.cuda.runtime.CUDARuntimeError, "InvalidDevice", cp.cuda.Device(2).use)
    raises(cp.cuda.memory.OutOfMemoryError, "Out of memory", lambda: cp.empty(1 << 40))
    raises(NotImplementedError, "cupy.random", cp.random.default_rng)
    broken = cp.ElementwiseKernel("T x", "T y", "y = undeclared(x)", "broken")
    raises(hostcuda.CompileError, "undeclared", lambda: broken(cp.asarray(A)))


SCENARIOS = (
    elementwise_kernel,
    raw_kernel,
    second_device,
    copy_between_devices,
    device_is_per_thread,
    missing_device_guard,
    stream_of_another_device,
    overlapping_copy,
    threads_out_of_order,
    unordered_streams,
    the_default_stream_is_ordered_with_blocking_ones,
    a_read_or_an_event_on_another_devices_stream,
    what_the_libraries_refuse,
    errors_reach_the_caller,
)


def main() -> int:
    cases: dict[str, Callable[[], None]] = {k: partial(same_call, f) for k, f in SAME_CALL.items()}
    cases |= {name: partial(by_a_library, f) for name, f in BY_LIBRARIES.items()}
    cases |= {f.__name__: f for f in SCENARIOS}
    matched = 0
    for name, case in cases.items():
        try:
            case()
            matched += 1
        except Exception:
            print(f"FAILED: {name}\n{traceback.format_exc()}", file=sys.stderr)
    print(f"{matched}/{len(cases)} match")
    return 0 if matched == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
