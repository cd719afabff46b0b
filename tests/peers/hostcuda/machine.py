"""The simulated devices: their memory, their streams, and counts for tests to inspect."""

import bisect
import ctypes
import mmap
import threading
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .ordering import Order, Stream

Span = tuple[int, int, bool]  # from which byte to which, and whether they are written
_LEGACY, _PER_THREAD = 1, 2  # CUDA's names for the default streams, beside 0


class WrongDeviceError(RuntimeError):
    """Work was launched with memory or a stream that is not the current device's."""


def address_of(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Allocation(NamedTuple):
    start: int
    end: int
    device: int | None  # None for pinned host memory
    is_managed: bool
    memory: mmap.mmap


class _PerThread(threading.local):
    device = 0  # as in CUDA, a new thread starts on device 0


class Machine:
    def __init__(self, devices: int) -> None:
        self.devices = devices
        self.launches: Counter[int] = Counter()  # kernels and library calls, by device
        self.streams: Counter[int] = Counter()  # the same, by stream
        self.waits = 0  # how often the host waited for a device, or read its memory
        self.copies: Counter[tuple[int | None, int | None]] = Counter()  # from where to where
        self.library_calls: Counter[str] = Counter()  # by the function's name
        self.last_copied = 0  # the address that the latest copy read
        self.thread, self.order = _PerThread(), Order()
        self._allocations: list[Allocation] = []  # in order, and replaced rather than changed
        self._streams: dict[object, Stream] = {}

    @property
    def current_device(self) -> int:
        """The calling thread's current device."""
        return self.thread.device

    # Memory

    def allocate(self, size: int, device: int | None, is_managed: bool = False) -> int:
        memory = mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE)  # an empty view may point past the end
        start = address_of(memory)
        ctypes.memset(start, 0xFF, size)  # unwritten memory reads as NaN or -1, not as 0
        made = Allocation(start, start + size, device, is_managed, memory)
        self._allocations = sorted([*self._allocations, made])
        return start

    def free(self, pointer: int) -> None:
        """As in CUDA it waits for the device. It may run at exit, so it uses no global name."""
        for freed in [found for found in self._allocations if found.start == pointer]:
            self._allocations = [other for other in self._allocations if other is not freed]
            self.finish(freed.device)

    def allocation(self, pointer: int) -> Allocation | None:
        known = self._allocations
        place = bisect.bisect_left(known, (pointer + 1,))
        return known[place - 1] if place and pointer <= known[place - 1].end else None

    def owner(self, pointer: int) -> int | None:
        """The device whose memory `pointer` points into, or None for host memory."""
        found = self.allocation(pointer)
        return found and found.device

    def allocated_bytes(self, device: int) -> int:
        """The memory held on `device`, including what CuPy's pool keeps for reuse."""
        return sum(a.end - a.start for a in self._allocations if a.device == device)

    # Streams

    def add_stream(self, key: object, stream: Stream) -> Stream:
        self._streams[key] = stream
        self.order.streams.append(stream)
        return stream

    def stream(self, handle: int) -> Stream:
        """A default stream is that of the current device."""
        if handle > _PER_THREAD:
            return self._streams[handle]
        device, is_legacy = self.current_device, handle <= _LEGACY
        key = device, is_legacy or threading.get_ident()
        return self._streams.get(key) or self.add_stream(key, Stream(device, handle, is_legacy))

    def finish(self, device: int | None) -> None:
        for stream in self.order.streams:
            if stream.device == device:
                self.order.host_waits(stream.clock)

    # Work

    def launch(self, what: str, handle: int, spans: Iterable[Span] = ()) -> Stream:
        """Check and count a kernel, or a call of a library."""
        stream, device = self.stream(handle), self.current_device
        if stream.device != device:
            raise WrongDeviceError(
                f"{what} was launched on device {device} with a stream of device {stream.device}"
            )
        self.order.submit(stream)
        for span in spans:
            self.use(what, stream, *span)
        self.launches[device] += 1
        self.streams[handle] += 1
        return stream

    def use(self, what: str, stream: Stream, low: int, high: int, writes: bool) -> None:
        """There is no peer access, so a kernel reaches only its own device's memory."""
        found = self.allocation(low)
        if found is None or high > found.end:
            raise WrongDeviceError(f"{what} was given memory that no allocation holds")
        if found.device not in (None, stream.device):
            raise WrongDeviceError(
                f"{what} was launched on device {stream.device} "
                f"with memory of device {found.device}"
            )
        self.order.use(stream, low, high, writes, what)
