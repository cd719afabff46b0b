"""The simulated machine, and the CUDA calls that act on it."""

import ctypes
import itertools
import mmap
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

from .compiling import Kernel

_CUDA_VERSION = 13000
_DEVICE_BYTES = 4 << 30
_MAX_BLOCK_THREADS = 1024
_FIBER_BYTES = 80 << 10  # at least sizeof(hostcuda::Fiber)
_SHARED_BYTES = 48 << 10
_PROPERTIES = {  # name in cudaDeviceProp: (cudaDeviceAttr, value)
    "maxThreadsPerBlock": (1, _MAX_BLOCK_THREADS),
    "sharedMemPerBlock": (8, _SHARED_BYTES),
    "warpSize": (10, 32),
    "multiProcessorCount": (16, 1),
    "major": (75, 8),
    "minor": (76, 0),
    "memoryPoolsSupported": (115, 0),
}
# cudaError_t values.
_INVALID_VALUE, _OUT_OF_MEMORY, _INVALID_CONFIGURATION, _INVALID_DEVICE = 1, 2, 9, 101


class WrongDeviceError(RuntimeError):
    """A kernel was launched with memory or a stream of a device that is not the current one."""


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


@dataclass(frozen=True)
class _Allocation:
    memory: mmap.mmap
    size: int
    device: int | None  # None for pinned host memory


class _PerThread(threading.local):
    device = 0  # as in CUDA, a new thread starts on device 0


class Machine:
    """The state of the simulated devices, for tests to inspect."""

    def __init__(self, devices: int) -> None:
        self.devices = devices
        self.launches: Counter[int] = Counter()  # kernels launched, by device
        self.streams: Counter[int] = Counter()  # the same, by stream
        self.waits = 0  # how often the host waited for a device, or read its memory
        self.copies: Counter[tuple[int | None, int | None]] = Counter()  # from where to where
        self._thread = _PerThread()
        self._allocations: dict[int, _Allocation] = {}

    @property
    def current_device(self) -> int:
        """The calling thread's current device."""
        return self._thread.device

    def owner(self, pointer: int) -> int | None:
        """The device whose memory `pointer` points into, or None for host memory."""
        for start, allocation in self._allocations.copy().items():  # a finaliser may free one
            if start <= pointer <= start + allocation.size:
                return allocation.device
        return None

    def allocated_bytes(self, device: int) -> int:
        """The memory held on `device`, including what CuPy's pool keeps for reuse."""
        return sum(a.size for a in self._allocations.copy().values() if a.device == device)


class Api:
    """Replacements for CuPy's runtime, driver and NVRTC bindings, under the same names."""

    def __init__(self, machine: Machine, runtime: ModuleType) -> None:
        self._machine = machine
        self._runtime = runtime
        self._handles = itertools.count(16)  # the lowest values name the default streams
        self._streams: dict[int, tuple[int, int, int]] = {}  # device, flags, priority
        self._events: dict[int, float] = {}
        self._modules: list[tuple[str, list[str]]] = []  # source, compiler options
        self._kernels: dict[int, Kernel] = {}
        self._shared = mmap.mmap(-1, _SHARED_BYTES, mmap.MAP_PRIVATE)
        self._fibers = mmap.mmap(-1, _MAX_BLOCK_THREADS * _FIBER_BYTES, mmap.MAP_PRIVATE)

    def _require(self, condition: bool, status: int) -> None:
        if not condition:
            raise self._runtime.CUDARuntimeError(status)

    def _nothing(self, *args: object, **kwargs: object) -> None:
        """For calls that have no effect where all work is synchronous."""

    def _zero(self, *args: object) -> int:
        return 0

    def _wait(self, *args: object) -> None:
        self._machine.waits += 1

    deviceSynchronize = streamSynchronize = eventSynchronize = _wait
    streamWaitEvent = _ensure_context = moduleUnload = funcSetAttribute = _nothing
    streamQuery = eventQuery = streamIsCapturing = _zero
    deviceCanAccessPeer = _zero  # so CuPy refuses, and does not just warn of, a foreign array

    # Devices

    def runtimeGetVersion(self) -> int:
        return _CUDA_VERSION

    driverGetVersion = runtimeGetVersion

    def getVersion(self) -> tuple[int, int]:
        return _CUDA_VERSION // 1000, 0

    def getDeviceCount(self) -> int:
        return self._machine.devices

    def getDevice(self) -> int:
        return self._machine.current_device

    def setDevice(self, device: int) -> None:
        self._require(0 <= device < self._machine.devices, _INVALID_DEVICE)
        self._machine._thread.device = device

    def deviceGetAttribute(self, attribute: int, device: int) -> int:
        self._require(0 <= device < self._machine.devices, _INVALID_DEVICE)
        known = dict(_PROPERTIES.values())
        self._require(attribute in known, _INVALID_VALUE)
        return known[attribute]

    def getDeviceProperties(self, device: int) -> dict[str, object]:
        self._require(0 <= device < self._machine.devices, _INVALID_DEVICE)
        properties = {name: value for name, (_, value) in _PROPERTIES.items()}
        return {"name": b"hostcuda", "totalGlobalMem": _DEVICE_BYTES, **properties}

    # Memory

    def _allocate(self, size: int, device: int | None) -> int:
        memory = mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE)  # an empty view may point past the end
        pointer = _address(memory)
        ctypes.memset(pointer, 0xFF, size)  # unwritten memory reads as NaN or -1, not as 0
        self._machine._allocations[pointer] = _Allocation(memory, size, device)
        return pointer

    def malloc(self, size: int) -> int:
        self._require(size <= self.memGetInfo()[0], _OUT_OF_MEMORY)
        return self._allocate(size, self.getDevice())

    def hostAlloc(self, size: int, flags: int) -> int:
        return self._allocate(size, None)

    def free(self, pointer: int) -> None:
        # Also called while the interpreter shuts down, so it must use no global names.
        self._machine._allocations.pop(pointer, None)

    freeHost = free

    def memGetInfo(self) -> tuple[int, int]:
        return _DEVICE_BYTES - self._machine.allocated_bytes(self.getDevice()), _DEVICE_BYTES

    def pointerGetMemoryType(self, pointer: int) -> int:
        return 0 if self._machine.owner(pointer) is None else 2  # unregistered, device

    def pointerGetAttributes(self, pointer: int) -> object:
        device = self._machine.owner(pointer)
        fields = (-2, 0, pointer) if device is None else (device, pointer, 0)
        return self._runtime.PointerAttributes(*fields, self.pointerGetMemoryType(pointer))

    def memcpy(self, target: int, source: int, size: int, kind: int, stream: int = 0) -> None:
        origin, destination = self._machine.owner(source), self._machine.owner(target)
        self._machine.copies[origin, destination] += 1
        self._machine.waits += origin is not None and destination is None
        ctypes.memmove(target, source, size)

    def memcpyPeer(
        self, target: int, to_device: int, source: int, from_device: int, size: int, stream: int = 0
    ) -> None:
        self.memcpy(target, source, size, 0)

    def memset(self, pointer: int, value: int, size: int, stream: int = 0) -> None:
        ctypes.memset(pointer, value, size)

    memcpyAsync, memcpyPeerAsync, memsetAsync = memcpy, memcpyPeer, memset

    # Streams and events

    def streamCreate(self, flags: int = 0, priority: int = 0) -> int:
        stream = next(self._handles)
        self._streams[stream] = self.getDevice(), flags, priority
        return stream

    streamCreateWithFlags = streamCreateWithPriority = streamCreate

    def streamGetFlags(self, stream: int) -> int:
        return self._streams.get(stream, (0, 0, 0))[1]

    def streamGetPriority(self, stream: int) -> int:
        return self._streams.get(stream, (0, 0, 0))[2]

    def streamDestroy(self, stream: int) -> None:
        self._streams.pop(stream, None)

    def eventCreate(self, flags: int = 0) -> int:
        return next(self._handles)

    eventCreateWithFlags = eventCreate

    def eventRecord(self, event: int, stream: int) -> None:
        self._events[event] = time.perf_counter()

    def eventElapsedTime(self, start: int, end: int) -> float:
        return 1000 * (self._events[end] - self._events[start])

    def eventDestroy(self, event: int) -> None:
        self._events.pop(event, None)

    # Kernels

    def compile_module(
        self,
        source: str,
        options: Sequence[str] = (),
        *,
        name_expressions: Sequence[str] | None = None,
        **ignored: object,
    ) -> object:
        """Stands in for NVRTC. Each kernel of the module is compiled when first looked up."""
        from cupy.cuda.function import Module

        entry = source, [o for o in options if o.startswith(("-I", "-D", "-U"))]
        self._modules.append(entry)
        module = Module()
        module.load(b"%d" % (self._modules.index(entry) + 1))
        module._set_mapping({name: name for name in name_expressions or ()})
        return module

    def moduleLoadData(self, image: bytes) -> int:
        return int(image)

    def moduleGetFunction(self, module: int, name: str) -> int:
        function = next(self._handles)
        self._kernels[function] = Kernel(name, *self._modules[module - 1])
        return function

    def launchKernel(self, function: int, *launch: int) -> None:
        *shape, shared_bytes, stream, args, _ = launch  # shape: grid x, y, z, then block x, y, z
        kernel, device = self._kernels[function], self.getDevice()
        threads = shape[3] * shape[4] * shape[5]
        self._require(all(shape) and threads <= _MAX_BLOCK_THREADS, _INVALID_CONFIGURATION)
        self._require(shared_bytes <= _SHARED_BYTES, _INVALID_VALUE)
        used = [("memory", self._machine.owner(pointer)) for pointer in kernel.pointers(args)]
        if stream in self._streams:
            used.append(("a stream", self._streams[stream][0]))
        for what, owner in used:
            if owner not in (None, device):
                raise WrongDeviceError(
                    f"{kernel.name} was launched on device {device} with {what} of device {owner}"
                )
        self._machine.launches[device] += 1
        self._machine.streams[stream] += 1
        fibers = _address(self._fibers) if kernel.has_barriers else None
        kernel.launch(args, (ctypes.c_uint * 6)(*shape), _address(self._shared), fibers)
