"""`profile`: which operators ran, how often, and for how long."""

import os
from collections import defaultdict
from typing import Any, NamedTuple, Self

from tdispatch._core.base.context import include_keys
from tdispatch._core.base.keys import all_layers
from tdispatch._core.base.locking import locked
from tdispatch._core.layers.profiler import Line, Recording, Timing, recordings
from tdispatch.backends.backend import Backend
from tdispatch.library import registry
from tdispatch.library.journals import Journal
from tdispatch.library.keys import PROFILER, add_layer
from tdispatch.library.sources import caller
from tdispatch.library.text import Grid, duration

_MOST_SHAPES = 10_000
_SHAPES_WIDTH = 20


class Row(NamedTuple):
    """Times are in seconds. `own` leaves out the operators that this one called.

    `shapes` are those of the calls that took longest in all, and how many other sets there were.
    """

    name: str
    backend: str
    calls: int
    own: float
    total: float
    shapes: str


class _Table(str):
    """Text, which a notebook shows as a table."""

    grid: Grid

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.grid._repr_html_()


class profile:
    """Within this block, each operator call of this thread or task is counted and timed.

    Counts and times are always whole. For the trace, the first `max_events` calls are kept one by
    one, at 24 bytes each. On a device that works on after a call has returned, each call is waited
    for. With `wait=False` it is not, and the times are the host's alone.
    """

    def __init__(self, *, max_events: int = 200_000, wait: bool = True) -> None:
        if type(max_events) is not int or max_events < 0:
            raise ValueError(f"max_events must be an int of at least 0, got {max_events!r}")
        self._recording = Recording(max_events, _MOST_SHAPES)
        self._recording.waits = bool(wait)

    def __enter__(self) -> Self:
        if self._recording.active:
            raise RuntimeError("this profile is already running: make another to nest them")
        registry.Handle(_add_layer)
        recordings.set((*_running(), self._recording))
        self._scope = scope = include_keys(PROFILER)
        try:
            scope.__enter__()
        except BaseException:  # Ctrl-C, just after it was entered
            scope.__exit__()
            raise
        self._recording.active = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._recording.active = False
        self._scope.__exit__(*exception)
        recordings.set(_running())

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
                _shapes(lines[0]) + f", {len(lines) - 1:,} more" * (len(lines) > 1),
            )
            for (name, backend, _), lines in groups.items()
        ]
        return sorted(rows, key=lambda row: getattr(row, sort_by), reverse=sort_by != "name")

    def table(
        self, *, by_shape: bool = False, sort_by: str = "own", row_limit: int | None = 40
    ) -> _Table:
        """The first `row_limit` of `rows` as text, to print or to show in a notebook."""
        if row_limit is not None and (type(row_limit) is not int or row_limit < 0):
            raise ValueError(f"row_limit must be None or an int of at least 0, got {row_limit!r}")
        rows = self.rows(by_shape=by_shape, sort_by=sort_by)
        calls, spent = sum(row.calls for row in rows), sum(row.own for row in rows)
        cells = [
            (
                row.name,
                row.backend,
                f"{row.calls:,}",
                duration(row.own),
                f"{row.own / (spent or 1):.0%}",
                duration(row.total),
                row.shapes,
            )
            for row in rows[:row_limit]
        ]
        title = f"{calls:,} call{'s' * (calls != 1)}, {duration(spent)} in operators"
        if len(cells) < len(rows):
            title += f"; the first {len(cells)} of {len(rows)} rows"
        title = "; ".join([title, *self._what_is_timed()])
        header = ("operator", "backend", "calls", "own", "share", "total", "shapes")
        grid = Grid(title, header, cells, right=range(2, 6))
        table = _Table(grid)
        table.grid = grid
        return table

    def _what_is_timed(self) -> list[str]:
        backends = dict.fromkeys(line.device.backend for line in self._recording.all_lines())
        return list(filter(None, (what_is_timed(one, self._recording.waits) for one in backends)))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the calls as a trace that Perfetto and chrome://tracing open."""
        with locked():  # so that no child is forked with half a module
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
                "args": {"device": str(line.device), "shapes": _shapes(line, width=200)},
            }
            for line, start, length, thread in self._recording.each_event()
        ]
        events.sort(key=lambda event: (event["ts"], -event["dur"]))
        notes: dict[str, Any] = {"calls left out": self._recording.dropped}
        if timed := self._what_is_timed():
            notes["times"] = "; ".join(timed)
        text = json.dumps({"traceEvents": events, "displayTimeUnit": "ns", "otherData": notes})
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def what_is_timed(backend: Backend, waits: bool) -> str:
    """A remark for times on a backend whose work may outlast a call. Empty for any other."""
    if backend.lazy:
        return f"{backend.name} is lazy, and its computing is not timed"
    if backend.synchronize is not None:
        return f"{'waiting' if waits else 'host time alone, without waiting'} for {backend.name}"
    is_known = backend.type in ("cpu", "meta") or backend.is_ndarray or backend.mixes_with_cpu
    return "" if is_known else f"without waiting for {backend.name}, which has no synchronize="


def _add_layer(journal: Journal) -> None:
    """Not done at import, so that until the first profile no call has this layer to skip."""
    if PROFILER not in all_layers():
        add_layer(PROFILER, journal)
        timing = Timing(all_layers()[PROFILER])
        fallback = registry.Registration("profile", caller(), lambda _op: timing)
        registry.add_fallback(PROFILER, fallback, journal)


def _running() -> tuple[Recording, ...]:
    return tuple(recording for recording in recordings.get() if recording.active)


def _shapes(line: Line, width: int = _SHAPES_WIDTH) -> str:
    """The first two, and as many more as fit in `width`."""
    if line.shapes is None:
        return "others"
    texts = list(map(str, line.shapes[:width]))
    while len(texts) > 2 and len(" ".join(texts)) > width:
        texts.pop()
    return " ".join(texts) + " ..." * (len(texts) < len(line.shapes))
