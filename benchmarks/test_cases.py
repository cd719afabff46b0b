"""The cases of `tdispatch bench`: a group for each, and in it a benchmark for each library."""

from contextlib import ExitStack

import pytest

from tdispatch.tools.bench.cases import CASES
from tdispatch.tools.bench.libraries import installed
from tdispatch.tools.bench.timing import calibrate

LIBRARIES = installed()
SECONDS_EACH = 0.3


class Clock:
    """Advances by the time of one repeat, so that the tables are per call.

    A case times its own loop. Calling it once for each repeat would cost as much as it measures.
    """

    now = 0.0

    @classmethod
    def read(cls):
        return cls.now

    @classmethod
    def run(cls, loop, repeats):
        cls.now += loop(repeats) / repeats


def each_benchmark():
    for case in CASES:
        with ExitStack() as cleanup:
            names = list(case.loops(LIBRARIES, cleanup))
        for name in names:
            yield pytest.param(case, name, id=f"{case.group}: {case.name}: {name}")


@pytest.mark.benchmark(timer=Clock.read)
@pytest.mark.parametrize(("case", "name"), list(each_benchmark()))
def test_case(benchmark, best, case, name):
    benchmark.group, benchmark.name = f"{case.group}: {case.name}", name
    with ExitStack() as cleanup:
        loop = case.loops(LIBRARIES, cleanup)[name]
        repeats = calibrate(loop)
        rounds = max(round(SECONDS_EACH / loop(repeats)), 2)
        Clock.now = 0.0
        benchmark.pedantic(Clock.run, (loop, repeats), rounds=rounds)
    if benchmark.stats is not None:
        best.setdefault(case, {})[name] = benchmark.stats["min"]
