"""The function that `jit` returns. A replay never comes here: this is for every other call."""

import os
import threading
import warnings
from collections.abc import Callable
from functools import partial, update_wrapper
from importlib import import_module
from typing import Any, Self, overload

from tdispatch._core.base.registry_changes import changes_so_far
from tdispatch._core.jit.replayer import Replayer, make_callable
from tdispatch.errors import JitError, JitWarning
from tdispatch.library.sources import name_of, source_of
from tdispatch.tracing import limits
from tdispatch.tracing.arguments import Arguments
from tdispatch.tracing.cache import Record, Rest
from tdispatch.tracing.listings import Listing, listing_of
from tdispatch.tracing.reasons import Reason
from tdispatch.tracing.runs import Formulas, Run

_NAMES = ("__module__", "__name__", "__qualname__", "__doc__")


@make_callable
class Jitted(Replayer):
    """`replays` counts the calls that were replayed, and `runs` those in which the function ran."""

    __wrapped__: Callable[..., Any]
    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        update_wrapper(self, function, assigned=_NAMES, updated=())
        self.runs, self._strict, self._has_warned = 0, strict, False
        self._lock = threading.RLock()
        self._forget()

    def _forget(self) -> None:
        self._signatures, self._changes = (), changes_so_far()
        self._formulas: Formulas = {}
        self._rest = Rest()  # from making signatures
        self._new_signatures = self._replays_seen = 0

    def program(self, /, *args: Any, **kwargs: Any) -> Listing:
        """The program for these arguments, to print. Runs the function, and undoes its writes."""
        return listing_of(self.__wrapped__, args, kwargs, self._refusal)

    @overload
    def __get__(self, instance: None, owner: object = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: object = None) -> "Bound": ...
    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else Bound(self, instance)

    def _just_run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.runs += 1
        arguments = Arguments(args, kwargs)
        try:
            result = arguments.call(self.__wrapped__, arguments.floats)
        finally:
            arguments.write_back(outer=True)
        return arguments.result_of(result, outer=True)

    def _run(self, args: Any, kwargs: dict[str, Any], signature: Any, outcomes: list[Any]) -> Any:
        """`signature` is a Record, or the key for one. A failed replay may have left `outcomes`."""
        is_known = isinstance(signature, Record)
        rest = signature.rest if is_known else self._rest
        if not outcomes and (os.environ.get("TDISPATCH_JIT") == "0" or rest.goes_on()):
            return self._just_run(args, kwargs)
        if self._changes != changes_so_far():
            self._forget()
        self.runs += 1
        changes = self._changes
        run = Run(self.__wrapped__, Arguments(args, kwargs), self._formulas)
        result = run.call(outcomes)
        if changes != changes_so_far() and not run.is_stopped:
            run.stop("changed state", "the registry")
        # No thread waits here: not a second one with the same news, nor a child after a fork.
        if self._lock.acquire(blocking=False):
            try:
                reason = self._learn(signature if is_known else self._add(signature), run)
            finally:
                self._lock.release()
            if reason is not None:
                self._give_up(reason)
        return result

    def _add(self, key: Any) -> Record:
        record = next((known for known in self._signatures if known.has_key(key)), None)
        if record is None:
            record = Record(key)
            self._signatures = (record, *self._signatures[: limits.SIGNATURES - 1])
            is_in_a_row = self.replays == self._replays_seen
            self._new_signatures = self._new_signatures * is_in_a_row + 1
            self._replays_seen = self.replays
        return record

    def _learn(self, record: Record, run: Run) -> Reason | None:
        is_silent = run.is_stopped and run.reason is None
        reason = None if is_silent else record.learn(run)
        if is_silent or (reason is not None and not self._strict):
            record.rest.begin()
        elif reason is None and self._new_signatures > limits.NEW_SIGNATURES:
            reason, self._new_signatures = Reason("signatures"), limits.NEW_SIGNATURES
            if not self._strict:
                self._rest.begin()
        room = limits.BYTES
        for kept in (record, *(other for other in self._signatures if other is not record)):
            kept.keep(
                [program for program in kept.programs if (room := room - program.nbytes) >= 0]
            )
        return reason

    def _refusal(self, reason: Reason) -> str:
        source = reason.source or source_of(self.__wrapped__)
        where = f"\n  at {source}" if source else ""
        return f"jit can't replay {name_of(self.__wrapped__)}: {reason}{where}"

    def _give_up(self, reason: Reason) -> None:
        if self._strict:
            raise JitError(self._refusal(reason))
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(self._refusal(reason), JitWarning, stacklevel=3)

    def __reduce__(self) -> Any:
        """By name if it was used as a decorator, since the function's name is then its own."""
        found: object = import_module(self.__module__)
        for name in getattr(self, "__qualname__", "<locals>").split("."):
            found = getattr(found, name, None)
        return self.__qualname__ if found is self else (Jitted, (self.__wrapped__, self._strict))

    def __repr__(self) -> str:
        return f"<jitted {name_of(self.__wrapped__)}: {self.replays} replays, {self.runs} runs>"


class Bound(partial[Any]):
    """A jitted method with its instance."""

    def program(self, /, *args: Any, **kwargs: Any) -> Listing:
        listing: Listing = self.func.program(*self.args, *args, **kwargs)  # type: ignore[attr-defined]
        return listing

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # a signature found through it would still have `self`
            raise AttributeError(name)
        return self.args[0] if name == "__self__" else getattr(self.func, name)
