"""Which work on a device is known to come after which.

All work here is done at once, so a race would never show in the values. Instead each stream has a
vector clock, as in a race detector, and each use of memory is held against those of other streams.
"""

from dataclasses import dataclass, field

Clock = dict["Stream", int]  # how much of each stream's work is known to be over


class UnorderedError(RuntimeError):
    """Memory was used on a stream that is not ordered after another stream's work on it."""


@dataclass(eq=False)
class Stream:
    """A blocking stream and its device's legacy stream wait for each other, as in CUDA."""

    device: int
    handle: int
    is_legacy: bool = False
    is_blocking: bool = True
    clock: Clock = field(default_factory=dict)
    # The last piece of work that used each span: (low, high, whether it wrote).
    uses: dict[tuple[int, int, bool], int] = field(default_factory=dict)

    def __str__(self) -> str:
        name = "the default stream" if self.is_legacy else f"stream {self.handle}"
        return f"{name} of device {self.device}"


def _join(clock: Clock, other: Clock) -> None:
    for stream, count in other.items():
        if count > clock.get(stream, 0):
            clock[stream] = count


class Order:
    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self._host: Clock = {}

    def submit(self, stream: Stream) -> Clock:
        """Begin a piece of work. Returns what will be over when it is."""
        _join(stream.clock, self._host)
        for other in self.streams if stream.is_blocking else ():
            is_tied = other.is_blocking and stream.is_legacy != other.is_legacy
            if is_tied and other.device == stream.device:
                _join(stream.clock, other.clock)
        stream.clock[stream] = stream.clock.get(stream, 0) + 1
        return stream.clock

    def use(self, stream: Stream, low: int, high: int, writes: bool, what: str) -> None:
        """The stream's latest piece of work reads or writes these bytes."""
        for other in self.streams:
            known = stream.clock.get(other, 0)
            if other.clock.get(other, 0) <= known:
                continue
            for (start, end, wrote), count in other.uses.items():
                if count > known and (writes or wrote) and start < high and low < end:
                    raise UnorderedError(
                        f"{what} on {stream} {'writes' if writes else 'reads'} memory that {other} "
                        f"may still be {'writing' if wrote else 'reading'}"
                    )
        stream.uses[low, high, writes] = stream.clock[stream]

    def stream_waits(self, stream: Stream, event: Clock) -> None:
        _join(self.submit(stream), event)

    def host_waits(self, event: Clock) -> None:
        _join(self._host, event)
        for stream in self.streams:
            if stream.clock.get(stream, 0) <= self._host.get(stream, 0):
                stream.uses.clear()
