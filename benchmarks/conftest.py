"""Narrow tables, and after them each case's ratio beside its target."""

import pytest

from tdispatch.library.text import Grid
from tdispatch.tools.bench.cases import CASES
from tdispatch.tools.bench.reports import marked_ratio

_BEST = pytest.StashKey[dict]()


def pytest_configure(config):
    config.stash[_BEST] = {}
    options = config.option
    options.benchmark_columns = options.benchmark_columns or ["min", "median", "rounds"]


@pytest.fixture
def best(request):
    """The least seconds that were measured, by case and then by library."""
    return request.config.stash[_BEST]


@pytest.hookimpl(wrapper=True)
def pytest_terminal_summary(terminalreporter, config):
    yield
    best, rows = config.stash[_BEST], []
    for case in CASES:
        seconds = best.get(case, {})
        if "tdispatch" in seconds and (ratio := case.ratio(seconds)) is not None:
            target = "" if case.target is None else f"{case.target:.2f}"
            rows.append(
                (case.group, case.name, marked_ratio(ratio, case.target), target, case.peer)
            )
    if rows:
        header = ("group", "case", "ratio", "target", "to")
        missed = sum(row[2].startswith("*") for row in rows)
        terminalreporter.section("tdispatch's time as a ratio")
        terminalreporter.line(str(Grid("", header, rows, right=(2, 3))))
        terminalreporter.line(f"* over its target: {missed} of {len(rows)}")
