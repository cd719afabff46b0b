"""What a function can reach or call, and no guard can watch: generators, iterators and threads."""

import io
import pickle
import queue
import random
import sys
import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tdispatch._core.base.packages import package_of
from tdispatch.backends.discovery import find_backend
from tdispatch.library import numba_functions
from tdispatch.tracing.code_names import Names, names_in
from tdispatch.tracing.reasons import Reason

_THREADS = {"Thread", "ThreadPool", "ThreadPoolExecutor"}
# Phrases that take a new seed from the system, or set one that later draws of the caller go by.
_SEEDING = {
    *("default_rng()", "RandomState()", "Random()", "SystemRandom()", "SeedSequence()", "PCG64()"),
    *("random.seed", "os.urandom", "torch.rand", "torch.randn"),
}
_READING = {"read", "readline", "readlines", "readinto"}
# These test the true type of a float, or hand it to C that does.
_FUSSY = {
    *("type(x)", "json.dump", "json.dumps", "Decimal", "decimal.Decimal", "statistics"),
    *("timedelta", "datetime.timedelta", "sleep", "time.sleep", "np.select"),
}


def _state_of(generator: Any) -> Callable[[], object] | None:
    if isinstance(generator, random.SystemRandom):
        return object  # never the same
    if isinstance(generator, random.Random):
        return generator.getstate
    for base in type(generator).__mro__:
        if str(base.__module__).startswith("numpy.random") and not callable(generator):
            return lambda: pickle.dumps(cast(Any, base).__reduce__(generator)[1:])
    return None


def _numpys_own() -> object:
    module = sys.modules.get("numpy.random")  # NumPy imports it when it is first used
    return module and pickle.dumps(module.get_state(legacy=False))


def _is_iterator(cls: type) -> bool:
    """One that is written in Python keeps its place in attributes, which have guards."""
    is_compiled = hasattr(cls, "__next__") and not hasattr(cls.__next__, "__code__")
    return (is_compiled and cls not in weakref.ProxyTypes) or cls is queue.SimpleQueue


class Hazards:
    def __init__(self) -> None:
        self._watched: list[tuple[Reason, Callable[[], object], object]] = []
        self._certain: list[Reason] = []
        self._file = ""
        self._names: set[str] = set()
        self._phrases: set[str] = set()  # with the variables, but no bare attribute
        self._watch(Reason("random", ("np.random",)), _numpys_own)
        self._watch(Reason("random", ("Python's random",)), random.getstate)
        self._watch(Reason("changed state", ("np.seterr",)), np.geterr)

    def _watch(self, reason: Reason, state_of: Callable[[], object]) -> None:
        self._watched.append((reason, state_of, state_of()))

    def meet(self, name: str, value: Any) -> None:
        cls = type(value)
        if (state_of := _state_of(value)) is not None:
            self._watch(Reason("random", (name,)), state_of)
        elif numba_functions.is_numbas(value):  # its generators' states can't be watched
            names = names_in(numba_functions.python_function(value).__code__)
            if numba_functions.may_draw(value, [*names.variables, *names.attributes]):
                self._certain.append(Reason("random", (name,)))
        elif issubclass(cls, io.IOBase):
            self._file = name
        elif _is_iterator(cls):
            self._certain.append(Reason("iterator", (name,)))
        elif cls.__name__ in _THREADS and package_of(cls.__module__) in sys.stdlib_module_names:
            self._certain.append(Reason("threads", (name,)))
        elif hasattr(cls, "__dlpack__") and not (
            issubclass(cls, np.ndarray) or find_backend(value)
        ):
            self._certain.append(Reason("foreign array", (name,)))

    def meet_names(self, names: Names) -> None:
        self._names.update(names.variables, names.attributes)
        self._phrases.update(names.variables, names.phrases)
        self._certain += [Reason("random", (text,)) for text in sorted(names.phrases & _SEEDING)]
        self._certain += [Reason("threads", (name,)) for name in sorted(self._names & _THREADS)]

    @property
    def is_fussy(self) -> bool:
        """Whether the function must get real floats, and not stand-ins."""
        return bool(self._phrases & _FUSSY)

    @property
    def asks_identity(self) -> bool:
        return "id" in self._phrases

    @property
    def filters_warnings(self) -> bool:
        return "catch_warnings" in self._names

    def found(self) -> Reason | None:
        """After a run. Two runs may agree by chance, so a draw counts whatever came of it."""
        for reason, state_of, before in self._watched:
            if state_of() != before:
                return reason
        if self._file and self._names & _READING:
            return Reason("iterator", (self._file,))
        return next(iter(self._certain), None)
