"""The calls of CUDA's runtime and driver, as they act on the simulated machine."""

import ctypes
import itertools
import mmap
import time
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from .compiling import Kernel, note_source
from .machine import Machine, address_of
from .ordering import Clock, Stream

_CUDA_VERSION = 13000
_DEVICE_BYTES = 4 << 30
_MAX_BLOCK_THREADS = 1024
_PARAMETER_BYTES = 4096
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
_INVALID_VALUE, _OUT_OF_MEMORY, _INVALID_CONFIGURATION = 1, 2, 9
_INVALID_DEVICE, _INVALID_HANDLE = 101, 400
_PINNED, _ON_DEVICE, _MANAGED = 1, 2, 3  # cudaMemoryType values
_NON_BLOCKING = 1  # a stream's flag


class OverlapError(RuntimeError):
    """CUDA leaves a copy between overlapping areas undefined."""


class _Event(NamedTuple):
    device: int
    clock: Clock
    time: float


class Api:
    """Replacements for CuPy's runtime, driver and NVRTC bindings, under the same names."""

    FREE: tuple[str, ...] = ()

    def __init__(self, machine: Machine, runtime: ModuleType) -> None:
        self._machine = machine
        self._runtime = runtime
        self._handles = itertools.count(16)  # the lowest values name the default streams
        self._options: dict[int, tuple[int, int]] = {}  # of each stream: flags, priority
        self._events: dict[int, _Event] = {}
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

    _ensure_context = moduleUnload = funcSetAttribute = streamDestroy = _nothing
    # Work is over at once. But that it was seen to be over orders nothing, which is the stricter.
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
        self._machine.thread.device = device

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

    def malloc(self, size: int) -> int:
        self._require(size <= self.memGetInfo()[0], _OUT_OF_MEMORY)
        return self._machine.allocate(size, self.getDevice())

    def mallocManaged(self, size: int, flags: int = 0) -> int:
        return self._machine.allocate(size, self.getDevice(), is_managed=True)

    def hostAlloc(self, size: int, flags: int) -> int:
        return self._machine.allocate(size, None)

    def free(self, pointer: int) -> None:
        self._machine.free(pointer)

    freeHost = free

    def memGetInfo(self) -> tuple[int, int]:
        return _DEVICE_BYTES - self._machine.allocated_bytes(self.getDevice()), _DEVICE_BYTES

    def pointerGetMemoryType(self, pointer: int) -> int:
        found = self._machine.allocation(pointer)
        if found is None:
            return 0  # unregistered
        return _PINNED if found.device is None else _MANAGED if found.is_managed else _ON_DEVICE

    def pointerGetAttributes(self, pointer: int) -> object:
        device = self._machine.owner(pointer)
        fields = (-2, 0, pointer) if device is None else (device, pointer, 0)
        return self._runtime.PointerAttributes(*fields, self.pointerGetMemoryType(pointer))

    def memcpy(self, target: int, source: int, size: int, kind: int, handle: int = 0) -> None:
        if abs(target - source) < size:
            raise OverlapError(f"a copy of {size} bytes goes {target - source:+} bytes on")
        machine, stream = self._machine, self._machine.stream(handle)
        origin, destination = machine.owner(source), machine.owner(target)
        machine.order.submit(stream)
        for pointer, owner, writes in ((source, origin, False), (target, destination, True)):
            if owner is not None:
                machine.order.use(stream, pointer, pointer + size, writes, "a copy")
        machine.copies[origin, destination] += 1
        machine.last_copied = source
        if origin is not None and destination is None:
            self.streamSynchronize(handle)
        ctypes.memmove(target, source, size)

    def memcpyPeer(
        self, target: int, to_device: int, source: int, from_device: int, size: int, handle: int = 0
    ) -> None:
        self.memcpy(target, source, size, 0, handle)

    def memset(self, pointer: int, value: int, size: int, handle: int = 0) -> None:
        stream = self._machine.stream(handle)
        self._machine.order.submit(stream)
        self._machine.use("a memset", stream, pointer, pointer + size, True)
        ctypes.memset(pointer, value, size)

    memcpyAsync, memcpyPeerAsync, memsetAsync = memcpy, memcpyPeer, memset

    # Streams and events

    def streamCreate(self, flags: int = 0, priority: int = 0) -> int:
        handle, is_blocking = next(self._handles), not flags & _NON_BLOCKING
        self._machine.add_stream(handle, Stream(self.getDevice(), handle, False, is_blocking))
        self._options[handle] = flags, priority
        return handle

    streamCreateWithFlags = streamCreateWithPriority = streamCreate

    def streamGetFlags(self, handle: int) -> int:
        return self._options.get(handle, (0, 0))[0]

    def streamGetPriority(self, handle: int) -> int:
        return self._options.get(handle, (0, 0))[1]

    def eventCreate(self, flags: int = 0) -> int:
        event = next(self._handles)
        self._events[event] = _Event(self.getDevice(), {}, 0)
        return event

    eventCreateWithFlags = eventCreate

    def eventRecord(self, event: int, handle: int) -> None:
        stream = self._machine.stream(handle)
        self._require(stream.device == self._events[event].device, _INVALID_HANDLE)
        clock = dict(self._machine.order.submit(stream))
        self._events[event] = _Event(stream.device, clock, time.perf_counter())

    def eventElapsedTime(self, start: int, end: int) -> float:
        return 1000 * (self._events[end].time - self._events[start].time)

    def eventDestroy(self, event: int) -> None:
        self._events.pop(event, None)

    def streamWaitEvent(self, handle: int, event: int, flags: int = 0) -> None:
        self._machine.order.stream_waits(self._machine.stream(handle), self._events[event].clock)

    def streamSynchronize(self, handle: int) -> None:
        self._machine.waits += 1
        self._machine.order.host_waits(self._machine.order.submit(self._machine.stream(handle)))

    def eventSynchronize(self, event: int) -> None:
        self._machine.waits += 1
        self._machine.order.host_waits(self._events[event].clock)

    def deviceSynchronize(self) -> None:
        self._machine.waits += 1
        self._machine.finish(self.getDevice())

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

        note_source(source, options, name_expressions or ())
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
        kernel, threads = self._kernels[function], shape[3] * shape[4] * shape[5]
        self._require(all(shape) and threads <= _MAX_BLOCK_THREADS, _INVALID_CONFIGURATION)
        self._require(shared_bytes <= _SHARED_BYTES, _INVALID_VALUE)
        self._require(kernel.parameter_bytes <= _PARAMETER_BYTES, _INVALID_VALUE)
        self._machine.launch(kernel.name, stream, kernel.spans(args))
        fibers = address_of(self._fibers) if kernel.has_barriers else None
        kernel.launch(args, (ctypes.c_uint * 6)(*shape), address_of(self._shared), fibers)


class IdleApi(Api):
    """One device on which kernels do nothing, so that only the host's time is left to measure."""

    # Every launch makes these calls. From Cython they are C functions that return 0.
    FREE = ("getDevice", "setDevice", "launchKernel", "memsetAsync", "_ensure_context")

    getDevice = staticmethod(int)

    def moduleGetFunction(self, module: int, name: str) -> int:
        return next(self._handles)
