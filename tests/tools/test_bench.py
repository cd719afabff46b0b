"""`benchmark`, the cases, and reports. No test here asserts how long anything takes."""

import itertools
import json
from contextlib import ExitStack

import numpy as np
import pytest

import tdispatch as td
from tdispatch._core.base.keys import all_layers
from tdispatch.library import registry
from tdispatch.tools.bench import large, linalg, own_operators, reports, timing
from tdispatch.tools.bench.cases import CASES, Case
from tdispatch.tools.bench.libraries import NUMPY, OURS, installed
from tdispatch.tools.bench.operands import operands
from tdispatch.tools.bench.transforms import Adjoint

PARTS = ["Python's call", "binding", "keys and look-up", "kernel", "the whole call"]
EXTRAS = ["added by autograd", "added by a mode", "added by the profiler", "added by boxing"]


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    monkeypatch.setattr(timing, "_ROUND", 2e-5)
    monkeypatch.setattr(own_operators, "_CROWD", 10)
    monkeypatch.setattr(linalg, "SIZE", 20)
    monkeypatch.setattr(large, "operands", lambda library, text, _: operands(library, text, 400))


def test_a_users_operator_is_timed_layer_by_layer_with_its_own_arguments(define, leaf):
    seen = set()

    def kernel(x, n, *, flag):
        seen.add((x.shape, n, flag))
        return x * n

    op = define("f(Tensor x, int n=1, *, bool flag=False) -> Tensor", kernel)
    result = td.benchmark(op, leaf, 2, flag=True)
    assert seen == {((3,), 2, True)}
    assert list(result.seconds) == PARTS + EXTRAS
    assert min(result.seconds.values()) >= 0
    assert str(result).splitlines()[0] == f"{op.name} on cpu (3,)"
    assert (leaf.is_leaf, leaf.grad) == (True, None)


@pytest.mark.parametrize("make", [td.ones, np.ones])
def test_an_operator_that_writes_is_timed_on_a_copy(make):
    target = make(3)
    assert "added by autograd" not in td.benchmark("multiply_", target, 1e30).seconds
    assert target.tolist() == [1, 1, 1]


def test_a_call_is_timed_on_the_device_that_it_names():
    assert td.benchmark(td.zeros, 3, device="meta").title == "core::zeros on meta"


def test_a_call_that_fails_raises_its_own_error(x):
    with pytest.raises(ValueError, match="do not broadcast"):
        td.benchmark(td.add, x, td.ones(2))


def test_the_best_of_interleaved_rounds_is_kept_for_each():
    order, slow = [], iter([1, 1, 3e-3, 1e-9, 2e-3, 1e-9, 4e-3])  # a warm-up never counts

    def loop(name, seconds):
        order.append(name)
        return seconds

    loops = {"a": lambda n: loop("a", n * next(slow)), "b": lambda n: loop("b", n * 1e-3)}
    assert timing.best_times(loops, 3) == {"a": 2e-3, "b": 1e-3}
    assert sorted(order[-8:-4]) == sorted(order[-4:]) == ["a", "a", "b", "b"]


def test_each_loop_gets_to_run_after_each_other_one():
    order = []
    loops = {name: lambda n, name=name: order.append(name) or n * 1e-3 for name in "abc"}
    timing.best_times(loops, 20)
    assert set(itertools.pairwise(order)) >= set(itertools.permutations("abc", 2))


def test_a_turn_opens_with_a_warm_up_that_does_not_count():
    times = iter([1, 1, 0.004, 0.004, 0.004, 0.008])
    assert timing.best_times({"a": lambda n: next(times)}, 1, warm_up=0.01) == {"a": 0.008}


def test_a_large_case_makes_no_operand_until_it_runs(monkeypatch):
    monkeypatch.delattr(large, "operands")
    with ExitStack() as cleanup:
        for row in large.ROWS:
            assert list(large.loops(row, [OURS, NUMPY], cleanup)) == ["tdispatch", "NumPy"]


@pytest.mark.parametrize("row", [r for r in large.ROWS if r.under == "jit"], ids=lambda r: r.name)
def test_a_large_case_under_jit_replays_what_numpy_computes(row):
    statement, names = large.statement_of(row, OURS)
    *_, found = (eval(statement, names) for _ in range(3))
    assert names["run"].replays == 1
    np.testing.assert_array_equal(found.numpy(), eval(*large.statement_of(row, NUMPY)))


def test_the_name_of_the_large_group_selects_nothing_else():
    assert {case.group for case in CASES if "large" in f"{case.group}: {case.name}"} == {"large"}


def test_an_older_reports_million_elements_are_compared_with_the_large_group(tmp_path):
    names = [case.name for case in CASES if case.group == "1,000 elements"]
    cases = [{"group": "1,000,000 elements", "name": name, "ratio": 0.9} for name in names]
    (tmp_path / "old.json").write_text(json.dumps({"format": 1, "cases": cases}))
    older = reports.read_ratios(tmp_path / "old.json")
    assert len(older) == 8
    assert set(older) < {(case.group, case.name) for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.group}: {case.name}")
def test_each_case_runs_and_leaves_nothing_registered(case):
    if case.peak_bytes is not None:  # at its own size it takes seconds and gigabytes
        small = Adjoint(steps=5, side=8, block=2)
        assert small.peak_bytes() > 0
        case = case._replace(loops=small.loops)
    with ExitStack() as cleanup:
        loops = case.loops(installed(peers=False), cleanup)
        for loop in loops.values():
            loop(1)
    assert "tdispatch" in loops
    assert case.peer in (*loops, "PyTorch", "JAX")
    assert not [name for name in (*registry.operators, *all_layers()) if "bench" in name]
    assert "Adapted" not in registry.backends


def test_no_two_cases_have_one_name():
    assert len({(case.group, case.name) for case in CASES}) == len(CASES)


def test_a_ratio_is_of_what_is_added_and_needs_its_peer():
    case = Case("group", "name", None, None)
    assert case.ratio({"tdispatch": 5, "without": 1, "NumPy": 2}) == 2
    assert case.ratio({"tdispatch": 5}) is None


def report_of(cases, last_peer="autograd"):
    libraries = ["tdispatch", "NumPy", "PyTorch", "JAX", last_peer]
    return {
        "machine": "a machine",
        "threads": 2,
        "versions": dict.fromkeys(libraries, "1.0"),
        "layers": {"the whole call": 1e-7},
        "cases": [
            {"group": group, "name": name, "peer": peer, "target": target, "ratio": 0.5}
            | {"seconds": dict.fromkeys([*libraries, peer], 2e-6) | {"tdispatch": 1e-6}}
            for group, name, _, target, peer, *_ in cases
        ],
    }


def test_a_missed_target_is_marked_and_a_comparison_gives_the_change():
    report = report_of([("g", "met", None, 0.5, "NumPy"), ("g", "missed", None, 0.4, "NumPy")])
    lines = [line.split() for line in reports.as_text(report, {("g", "met"): 0.4}).splitlines()]
    assert ["met", "1.00", "us", "0.50", "0.50", "0.40", "+25%"] in lines
    assert ["missed", "1.00", "us", "*0.50", "0.40", "none"] in lines


def test_the_whole_suites_tables_fit_in_100_columns():
    report = report_of(case for case in CASES if case.group == "gradients")
    largest = report_of((case for case in CASES if case.group == "large"), "numexpr")
    texts = reports.as_text(report), reports.as_text(largest), reports.as_text(report_of(CASES), {})
    assert max(len(line) for text in texts for line in text.splitlines()) <= 100
