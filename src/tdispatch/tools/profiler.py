"""`profile`: which operators ran, how often, and for how long."""

import os
from collections import defaultdict
from typing import Any, NamedTuple, Self

from tdispatch._core.context import include_keys
from tdispatch._core.keys import all_layers
from tdispatch.library import keys, registry
from tdispatch.library.sources import caller
from tdispatch.library.text import Grid

_LAYER = "_Profiler"  # added when first needed, so that until then no call has it to skip
_MOST_SHAPES = 10_000
_SHAPES_SHOWN = 2


class Row(NamedTuple):
    """Times are in seconds. `own` leaves out the operators that this one called."""

    name: str
    backend: str
    calls: int
    own: float
    total: float
    shapes: str


class profile:
    """Within this block, each operator call of this thread or task is counted and timed.

    Counts and times are always whole. For the trace, the first `max_events` calls are kept one by
    one, at 24 bytes each.
    """

    def __init__(self, *, max_events: int = 200_000) -> None:
        from tdispatch._core.profiling import Recording

        if type(max_events) is not int or max_events < 0:
            raise ValueError(f"max_events must be an int of at least 0, got {max_events!r}")
        self._recording = Recording(max_events, _MOST_SHAPES)

    def __enter__(self) -> Self:
        from tdispatch._core.profiling import Timing, recordings

        if self._recording.active:
            raise RuntimeError("this profile is already running: make another to nest them")
        with registry.lock:
            if _LAYER not in all_layers():
                keys.register_key(_LAYER)
                timing = Timing(all_layers()[_LAYER])
                registry.add_fallback(
                    _LAYER, registry.Registration("profile", caller(), lambda _: timing)
                )
        recordings.set((*recordings.get(), self._recording))
        self._scope = include_keys(_LAYER).__enter__()
        self._recording.active = True
        return self

    def __exit__(self, *exception: object) -> None:
        from tdispatch._core.profiling import recordings

        self._recording.active = False
        self._scope.__exit__(*exception)
        recordings.set(tuple(other for other in recordings.get() if other.active))

    def rows(self, *, by_shape: bool = False, sort_by: str = "own") -> list[Row]:
        """A row for each operator and backend, or with `by_shape` for each set of shapes too."""
        if sort_by not in ("own", "total", "calls", "name"):
            raise ValueError(f"sort_by is 'own', 'total', 'calls' or 'name', got {sort_by!r}")
        groups = defaultdict(list)
        for line in sorted(self._recording.all_lines(), key=lambda line: -line.total):
            groups[line.name, line.device.backend.name, by_shape and line.shapes].append(line)
        rows = [
            Row(
                name,
                backend,
                sum(line.calls for line in lines),
                sum(line.own for line in lines) / 1e9,
                sum(line.total for line in lines) / 1e9,
                _listed([line.shapes for line in lines]),
            )
            for (name, backend, _), lines in groups.items()
        ]
        return sorted(rows, key=lambda row: getattr(row, sort_by), reverse=sort_by != "name")

    def table(
        self, *, by_shape: bool = False, sort_by: str = "own", row_limit: int | None = 40
    ) -> Grid:
        """`rows`, to print or to show in a notebook."""
        rows = self.rows(by_shape=by_shape, sort_by=sort_by)
        spent = sum(row.own for row in rows)
        cells = [
            (
                *(row.name, row.backend, f"{row.calls:,}", duration(row.own)),
                *(f"{row.own / (spent or 1):.0%}", duration(row.total)),
                *(duration(row.total / max(row.calls, 1)), row.shapes),
            )
            for row in rows[:row_limit]
        ]
        title = f"{sum(row.calls for row in rows):,} calls, {duration(spent)} in operators"
        if len(cells) < len(rows):
            title += f"; the first {len(cells)} of {len(rows)} rows"
        header = ("operator", "backend", "calls", "own", "share", "total", "per call", "shapes")
        return Grid(title, header, cells, right=range(2, 7))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the calls as a trace that Perfetto and chrome://tracing open."""
        import json

        threads: dict[int, int] = {}
        events: list[dict[str, Any]] = [
            {
                "name": line.name,
                "cat": line.device.backend.name,
                "ph": "X",
                "ts": start / 1e3,
                "dur": length / 1e3,
                "pid": os.getpid(),
                "tid": threads.setdefault(thread, len(threads) + 1),
                "args": {"device": str(line.device), "shapes": _listed([line.shapes])},
            }
            for line, start, length, thread in self._recording.each_event()
        ]
        events.sort(key=lambda event: (event["ts"], -event["dur"]))
        notes = {"calls left out": self._recording.dropped}
        text = json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": notes})
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def duration(seconds: float) -> str:
    """Three digits and a unit."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if abs(seconds) >= size:
            return f"{seconds / size:.{2 - min(len(str(int(abs(seconds) / size))) - 1, 2)}f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def _listed(all_shapes: list[tuple[tuple[int, ...], ...] | None]) -> str:
    def one_call(shapes: tuple[tuple[int, ...], ...] | None) -> str:
        if shapes is None:
            return "others"
        return " ".join(map(str, shapes[:3])) + " ..." * (len(shapes) > 3)

    more = len(all_shapes) - _SHAPES_SHOWN
    return "; ".join([*map(one_call, all_shapes[:_SHAPES_SHOWN]), *[f"{more} more"] * (more > 0)])
