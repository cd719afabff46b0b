"""Each pass makes a program shorter, and none changes what it gives."""

import numpy as np
import pytest
from replays import assert_replays, drawn

import tdispatch as td


def steps_of(function, *shapes):
    make = drawn(*shapes)
    program = assert_replays(function, make).program(*make(0))
    return [line.partition("(")[0].rpartition(" = ")[2] for line in program.steps]


def test_views_and_elements_cost_no_step():
    def function(x):
        pair = td.stack([x[0, 1], x.T[::-1][0, 0]])
        return pair[0] * pair[1]

    assert steps_of(function, (2, 2)) == ["multiply"]


def test_a_copy_is_kept_if_its_source_changes():
    def function(x):
        first = x[0]
        x[0] = 5
        return first + 1

    assert steps_of(function, (2,)) == ["copy", "copy", "add"]


def test_constants_are_folded():
    assert steps_of(lambda x: x * td.sin(td.eye(2) + td.arange(2.0)), (2,)) == ["copy", "multiply"]


@pytest.mark.parametrize("factor", [td.linalg.eigh, td.linalg.slogdet, td.linalg.svd])
@pytest.mark.parametrize("written", [0, 1])
def test_a_step_on_constants_stays_if_one_of_its_results_is_written(factor, written):
    def function(x):
        results = list(factor(td.eye(3) * 2 + 1))
        results[written] *= x[0]
        results[1 - written] += 1
        return [result * 1 for result in results]

    assert_replays(function, drawn((3,)))


def test_a_constant_that_is_read_between_writes_is_not_folded():
    def function(x):
        scale = td.ones(2)
        first = x * scale
        scale += 1
        return first * scale

    assert steps_of(function, (2,)) == ["copy", "multiply", "add", "multiply"]


def test_a_repeated_step_runs_once_unless_its_operand_was_written():
    assert steps_of(lambda x: td.sin(x) + td.sin(x), (2,)) == ["sin", "add"]
    assert steps_of(lambda x: td.sin(x) + td.sin(x.__iadd__(1)), (2,)) == ["sin", "add"] * 2


def test_equal_matrices_do_not_become_one_in_a_product():
    assert steps_of(lambda x: (x + 1) @ (x + 1).T, (30, 300)) == ["add", "add", "matmul"]


def test_dead_steps_go_and_writes_stay():
    assert steps_of(lambda x: (td.exp(td.sin(x)), x.__imul__(2))[0] is None, (2,)) == ["multiply"]


@pytest.mark.parametrize("steps", [10, 1000])
def test_the_arena_does_not_grow_with_a_loop(steps):
    def function(x):
        for _ in range(steps):
            x = td.sin(x) * 2
        return x

    assert td.jit(function).program(np.ones(100)).arena_bytes <= 2 * 1024
