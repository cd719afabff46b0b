"""`profile`. Times are held only against each other, by relations that hold on any machine."""

import json
import threading
import time
import tracemalloc
import weakref

import pytest

import tdispatch as td
from tdispatch.library import registry
from tdispatch.tools import profiler


def counts(p):
    return {row.name.partition("::")[2]: row.calls for row in p.rows()}


def trace_of(p, folder):
    p.export_chrome_trace(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())


@pytest.fixture
def parent(define):
    return define("parent(Tensor x) -> Tensor", lambda x: td.sin(x) + td.sin(x))


def test_each_call_is_counted_once_by_operator_and_backend(x, leaf):
    on_meta = x.to_device("meta")
    with td.profile() as p:
        for tensor in (x, leaf, on_meta):
            td.sin(tensor) + tensor
        with td.DispatchMode():
            td.sin(x)
    td.sin(x)
    assert {(row.name, row.backend): row.calls for row in p.rows()} == {
        ("core::sin", "CPU"): 3,
        ("core::add", "CPU"): 2,
        ("core::sin", "Meta"): 1,
        ("core::add", "Meta"): 1,
    }


def test_backward_is_counted_and_stays_right(define, leaf):
    op = define("triple(Tensor x) -> Tensor", lambda x: x * 3)
    op.register_derivative(x=lambda grad: op(grad))
    with td.profile() as p:
        op(leaf).sum().backward()
    assert counts(p)["triple"] == 2
    assert leaf.grad.tolist() == [3, 3, 3]


def test_own_time_is_total_time_less_that_of_the_operators_called(parent, x):
    with td.profile() as p:
        parent(x)
    outer, *inner = p.rows(sort_by="total")
    assert counts(p) == {"parent": 1, "sin": 2, "add": 1}
    assert all(row.own == row.total > 0 for row in inner)
    assert outer.own == pytest.approx(outer.total - sum(row.total for row in inner), abs=1e-12)


def test_a_key_that_is_registered_later_lies_beneath_the_profiler(every, x):
    with td.profile():
        pass
    with td.register_key("Stub"), td.include_keys("Stub"), td.profile() as p:
        every.impl("core::sin", lambda x: x, "Stub")
        td.sin(x)
    assert counts(p) == {"sin": 1}


def test_loading_an_operator_is_not_charged_to_the_one_that_calls_it(define, lib, x):
    inside = []

    def register():
        start = time.perf_counter()
        time.sleep(0.002)
        inside.append(time.perf_counter() - start)

    registry.deferred[f"{lib.ns}::late"] = register
    op = define("f(Tensor x) -> ()", lambda x: registry.load(f"{lib.ns}::late"))
    op.table()
    with td.profile() as p:
        op(x)
    ((_, _, whole, _),) = p._recording.each_event()
    assert p.rows()[0].total + inside[0] <= whole / 1e9


def test_rows_can_be_split_by_shape(x):
    square = td.ones((3, 3))
    with td.profile() as p:
        x + x, x + x, square + x, td.concat([x] * 9)
    by_shape = {row.shapes: row.calls for row in p.rows(by_shape=True)}
    assert by_shape == {"(3,) (3,)": 2, "(3, 3) (3,)": 1, "(3,) (3,) (3,) (3,) ...": 1}
    assert p.rows(sort_by="calls")[0].shapes.endswith(", 1 more")


def test_profiles_nest_and_one_can_be_entered_again_but_not_within_itself(x):
    with td.profile() as outer:
        td.sin(x)
        with td.profile() as inner:
            td.cos(x)
        with pytest.raises(RuntimeError, match="already running"), outer:
            pass
        td.tan(x)
    with inner:
        td.cos(x)
    assert (counts(outer), counts(inner)) == ({"sin": 1, "cos": 1, "tan": 1}, {"cos": 2})


def test_a_call_that_raises_is_counted_and_the_exception_ends_the_profile(x):
    other = td.ones(2)
    with pytest.raises(ValueError, match="broadcast"), td.profile() as p:
        x + other
    x + x
    assert counts(p) == {"add": 1}


def test_another_threads_calls_are_not_counted(x):
    with td.profile() as p:
        thread = threading.Thread(target=td.cos, args=(x,))
        thread.start()
        thread.join()
        td.sin(x)
    assert counts(p) == {"sin": 1}


def test_memory_stops_growing_while_counts_stay_whole(monkeypatch, tmp_path):
    def work(sizes):
        for size in sizes:
            td.sin(td.empty(size, device="meta"))

    monkeypatch.setattr(profiler, "_MOST_SHAPES", 50)
    with td.profile(max_events=100) as p:
        work(range(100))
        tracemalloc.start()
        work(range(100, 10_000))
        grown, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    trace = trace_of(p, tmp_path)
    assert grown < 20_000  # a byte for each call
    assert counts(p) == {"sin": 10_000, "empty": 10_000}
    assert "others" in [row.shapes for row in p.rows(by_shape=True)]
    assert (len(trace["traceEvents"]), trace["otherData"]["calls left out"]) == (100, 19_900)


def test_a_profile_keeps_no_tensor_alive():
    with td.profile() as p:
        x = td.ones(3)
        td.sin(x)
        reference = weakref.ref(x)
        del x
    assert reference() is None
    assert counts(p)["sin"] == 1


def test_the_trace_has_complete_events_that_nest(parent, x, tmp_path):
    with td.profile() as p:
        parent(x)
    outer, *inner = events = trace_of(p, tmp_path)["traceEvents"]
    assert [e["name"] for e in events] == [parent.name, "core::sin", "core::sin", "core::add"]
    assert {(e["ph"], e["cat"], e["pid"], e["tid"]) for e in events} == {
        ("X", "CPU", outer["pid"], 1)
    }
    assert outer["args"] == {"device": "cpu", "shapes": "(3,)"}
    ends = [round(t, 3) for e in inner for t in (e["ts"], e["ts"] + e["dur"])]
    times = [0, outer["ts"], *ends, round(outer["ts"] + outer["dur"], 3)]
    assert times == sorted(times)


def test_the_table_is_text_that_fits_a_terminal_and_has_html(x):
    m = td.ones((100, 100))
    with td.profile() as p:
        td.sin(x), td.cos(x), td.stack([m] * 20), td.stack([x] * 20)
    table = p.table(sort_by="name", row_limit=2)
    title, _, _, *rows = table.splitlines()
    assert title.startswith("4 calls")
    assert title.endswith("the first 2 of 3 rows")
    assert [row.split()[:3] for row in rows] == [
        ["core::cos", "CPU", "1"],
        ["core::sin", "CPU", "1"],
    ]
    assert repr(p) == repr(p.table()) == p.table()
    assert max(map(len, p.table().splitlines())) <= 100
    assert p._repr_html_().count("<tr>") == 4


def test_an_empty_profile_has_a_table_and_a_trace(tmp_path):
    p = td.profile()
    assert p.table().startswith("0 calls")
    assert trace_of(p, tmp_path)["traceEvents"] == []


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 ns"),
        (9.994e-7, "999 ns"),
        (9.996e-7, "1.00 us"),
        (0.009996, "10.0 ms"),
        (123, "123 s"),
    ],
)
def test_a_duration_has_three_digits(seconds, text):
    assert profiler.duration(seconds) == text


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: td.profile(max_events=-1), "max_events"),
        (lambda: td.profile(max_events=1.5), "max_events"),
        (lambda: td.profile().table(sort_by="time"), "sort_by"),
        (lambda: td.profile().table(row_limit=-1), "row_limit"),
    ],
)
def test_a_bad_option_is_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()
