"""State that a function can reach and no guard can watch: generators, iterators and threads."""

import pickle
import random
import sys
from collections.abc import Callable, Iterable
from typing import Any

from tdispatch.tracing.reasons import Reason

_STEPPERS = {"next", "__next__", "send", "readline"}
_THREADS = {"Thread", "ThreadPool", "ThreadPoolExecutor", "Timer"}


def _state_of(generator: Any) -> Callable[[], object] | None:
    if isinstance(generator, random.SystemRandom):
        return object  # never the same
    if isinstance(generator, random.Random):
        return generator.getstate
    is_numpys = type(generator).__module__.startswith("numpy.random")
    return (lambda: pickle.dumps(generator)) if is_numpys else None


def _numpys_own() -> object:
    module = sys.modules.get("numpy.random")  # NumPy imports it when it is first used
    return module and pickle.dumps(module.get_state(legacy=False))


class Hazards:
    def __init__(self) -> None:
        self._generators: list[tuple[str, Callable[[], object], object]] = []
        self._iterator = self._pool = ""
        self._names: set[str] = set()
        self._watch("np.random", _numpys_own)
        self._watch("Python's random", random.getstate)

    def _watch(self, place: str, state_of: Callable[[], object]) -> None:
        self._generators.append((place, state_of, state_of()))

    def meet(self, place: str, value: Any) -> None:
        cls = type(value)
        if (state_of := _state_of(value)) is not None and not callable(value):
            self._watch(place, state_of)
        elif hasattr(cls, "__next__") and not hasattr(cls.__next__, "__code__"):
            self._iterator = place
        elif cls.__name__ in _THREADS:
            self._pool = place

    def meet_names(self, names: Iterable[str]) -> None:
        self._names.update(names)

    def found(self) -> Reason | None:
        """After a run. Two runs may agree by chance, so a draw counts whatever came of it."""
        for place, state_of, before in self._generators:
            if state_of() != before:
                return Reason("random", (place,))
        if self._iterator and self._names & _STEPPERS:
            return Reason("iterator", (self._iterator,))
        pool = self._pool or min(self._names & _THREADS, default="")
        return Reason("threads", (pool,)) if pool else None
