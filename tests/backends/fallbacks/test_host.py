import warnings

import numpy as np
import pytest
from backends import libraries

import tdispatch as td

quietly = pytest.mark.filterwarnings("ignore:.*so it runs on the CPU")


@pytest.fixture
def lib():
    with libraries.bare(fallback="cpu"), td.library.Library("fall", "DEF") as lib:
        yield lib


def toy(values, dtype=None):
    return td.asarray(values, dtype, device="toy")


def test_each_operator_warns_once_at_the_callers_line(lib):
    x = toy([1.0, 2.0])
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [td.sin(x), td.sin(x), td.round(x), td.round(x)]
    assert [str(warning.message) for warning in caught] == [
        f"core::{name} has no kernel for Toy, so it runs on the CPU" for name in ("sin", "rint")
    ]
    assert {warning.filename for warning in caught} == {__file__}
    assert results[1].device == "toy"
    assert results[1].tolist() == np.sin([1.0, 2.0]).tolist()


def test_a_warning_made_an_error_stops_every_call(lib):
    for _ in range(2):
        with pytest.raises(UserWarning, match="core::sin"):
            td.sin(toy([1.0]))


def test_a_kernel_of_the_backend_comes_first(lib):
    lib.define("twice(Tensor x) -> Tensor")
    lib.impl("twice", lambda x: libraries.Opaque(2 * x.values), "Toy", arrays=True)
    assert td.ops.fall.twice(toy([2])).tolist() == [4]
    assert td.sin.table()["Toy"].origin == "fallback"
    assert td.round.table()["Toy"].origin == "CompositeImplicitAutograd"


@quietly
def test_numbers_stay_weak_and_several_results_all_come_back(lib):
    assert (toy([1], "int8") + 1).dtype == "int8"
    rows, columns = td.nonzero(toy([[0, 1]]))
    assert (rows.device, rows.tolist(), columns.tolist()) == ("toy", [0], [1])


@quietly
def test_a_failed_call_writes_nothing_back(lib):
    def spoil(x):
        x[0] = 9
        raise KeyError

    lib.define("spoil(Tensor(a!) x) -> ()")
    lib.impl("spoil", spoil, "CPU")
    x = toy([1])
    with pytest.raises(KeyError):
        td.ops.fall.spoil(x)
    assert x.tolist() == [1]


@quietly
def test_writes_to_two_overlapping_arguments_both_arrive(lib):
    def mark(first, second):
        first[1], second[1] = 5, 6

    lib.define("mark(Tensor(a!) first, Tensor(b!) second) -> ()")
    lib.impl("mark", mark, "CPU")
    x = toy([0, 0, 0])
    td.ops.fall.mark(x[:2], x[1:])
    assert x.tolist() == [0, 5, 6]


@quietly
def test_a_users_operator_with_several_views_keeps_them_views(lib):
    lib.define("halves(Tensor(a) x) -> (Tensor(a), Tensor(a))")
    lib.impl("halves", lambda x: (x[:1], x[1:]), "CPU")
    x = toy([1, 2])
    first, second = td.ops.fall.halves(x)
    second[0] = 7
    x[0] = 4
    assert (x.tolist(), first.tolist()) == ([4, 7], [4])


def test_a_function_found_missing_at_run_time_goes_by_the_host_too():
    with libraries.strict(fallback="cpu", overrides={"sum": None}):
        with pytest.warns(UserWarning, match="core::sum has no kernel for Toy"):
            total = td.sum(toy([1, 2]))
        assert (total.device, total.item()) == ("toy", 3)


def test_an_operator_that_the_cpu_lacks_too_is_an_error(lib):
    lib.define("nowhere(Tensor x) -> Tensor")
    with pytest.raises(td.MissingKernelError, match="fall::nowhere"), pytest.warns(match="CPU"):
        td.ops.fall.nowhere(toy([1]))
