"""When to trace, when to keep a program, and when to give up for a while."""

from typing import Any, NamedTuple

from tdispatch._core.jit.fingerprints import fingerprint
from tdispatch._core.jit.guards import Guard
from tdispatch._core.jit.programs import Program
from tdispatch._core.jit.replayer import Signature
from tdispatch.tracing import limits
from tdispatch.tracing.reasons import Reason
from tdispatch.tracing.runs import Run


class Rest:
    """Tracing costs more than a plain call, so after a failure some calls just run: ever more."""

    def __init__(self) -> None:
        self._left, self._next = 0, limits.FIRST_REST

    def begin(self) -> None:
        self._left, self._next = self._next, min(4 * self._next, limits.LONGEST_REST)

    def goes_on(self) -> bool:
        self._left -= 1
        return self._left >= 0


class _Candidate(NamedTuple):
    fingerprint: object
    foreign: list[Any]  # weak references to the ndarrays that the run took as constants


class Record(Signature):
    """A signature's programs, and the runs that may yet be confirmed."""

    def __init__(self, _key: object) -> None:
        self.rest = Rest()
        self._candidates: list[_Candidate] = []
        self._fingerprints: dict[Program, object] = {}
        self._misses = self._paid = 0
        self._guards: tuple[Guard, ...] = ()  # of the latest run
        self._passing: Reason | None = None

    def learn(self, run: Run) -> Reason | None:
        """Take in a finished run. Returns the reason, if it is time to give up."""
        replays = sum(program.replays for program in self.programs)
        self._misses = max(self._misses - max(replays - self._paid, 0), 0) + 1
        self._paid = replays
        if not run.is_stopped:
            self._compare(run)
        passing, self._passing = self._passing, run.reason
        if run.reason is not None and (passing is not None or not run.reason.may_pass):
            return run.reason
        earlier, self._guards = self._guards, run.guards
        if self._misses <= limits.MISSES:
            return None
        return run.reason or _why_missing(run, earlier)

    def _compare(self, run: Run) -> None:
        found = fingerprint(run.trace)
        earlier = next((c for c in self._candidates if c.fingerprint == found), None)
        twins = [program for program in self.programs if self._fingerprints[program] == found]
        self._candidates = [c for c in self._candidates[: limits.MISSES] if c is not earlier]
        self._candidates.insert(0, _Candidate(found, run.foreign))
        if earlier is None or not run.is_searched:
            return
        if _alive(earlier.foreign).keys() & _alive(run.foreign).keys():  # so it may change unseen
            run.stop("no path")
        elif (program := run.program()) is not None:
            # A twin whose guards hold has failed for a warning, which this one will give.
            failed = [twin for twin in twins if twin.fits(run.layouts)]
            program.warns |= bool(failed) and not run.filters_warnings
            self._misses -= not twins  # a new path takes two runs
            self._fingerprints[program] = found
            self.keep([program, *(other for other in self.programs if other not in failed)])

    def keep(self, programs: list[Program]) -> None:
        self.programs = tuple(programs[: limits.PROGRAMS])
        self._fingerprints = {program: self._fingerprints[program] for program in self.programs}
        self._paid = sum(program.replays for program in self.programs)


def _why_missing(run: Run, earlier: tuple[Guard, ...]) -> Reason:
    for guard in earlier:
        if not guard():
            return Reason("unsteady", (guard.place,))
    return Reason("missing") if run.last_read is None else Reason("read", (), run.last_read)


def _alive(references: list[Any]) -> dict[int, object]:
    return {id(value): value for reference in references if (value := reference()) is not None}
