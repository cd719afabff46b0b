"""Random programs of views and writes under each transform, and under one within another."""

import os
from functools import partial
from itertools import product

import numpy as np
import pytest
from random_programs import draw_inputs, on_tdispatch, program

import tdispatch as td
from tdispatch.library.trees import leaves_of

SEEDS = range(int(os.environ.get("TDISPATCH_TEST_SEEDS", 3)) * 8)
AXES = [(0, 0), (0, None), (None, 0), (2, 1)]


def function(seed):
    return partial(on_tdispatch, compile(program(seed), "<program>", "exec"))


def inputs(seed, *sizes):
    """For each of a and b, a batch of these sizes, or with None one value."""
    found = []
    for position, size in enumerate(sizes):
        shape = () if size is None else size
        each = [draw_inputs(seed + 1000 * i)[position] for i in range(int(np.prod(shape)))]
        found.append(td.array(np.reshape(each, shape + each[0].shape)))
    return found


def batches(seed, axes):
    found = inputs(seed, *(None if axis is None else (3,) for axis in axes))
    pairs = zip(found, axes, strict=True)
    return [x if axis is None else td.moveaxis(x, 0, axis).copy() for x, axis in pairs]


def looped(f, axes):
    def loop(*args):
        pairs = list(zip(args, axes, strict=True))
        size = next(x.shape[axis] for x, axis in pairs if axis is not None)
        each = [
            leaves_of(f(*(x if axis is None else td.moveaxis(x, axis, 0)[i] for x, axis in pairs)))
            for i in range(size)
        ]
        return [td.stack(results) for results in zip(*each, strict=True)]

    return loop


def assert_close(found, expected, tolerance=1e-11):
    for one, other in zip(leaves_of(found), leaves_of(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_vmap_gives_a_loops_values_and_gradients_inside_and_around_it(seed):
    f = function(seed)
    both = td.value_and_grad(f, (0, 1))
    for axes in AXES:
        args = batches(seed, axes)
        assert_close(td.vmap(f, axes)(*args), looped(f, axes)(*args))
        assert_close(td.vmap(both, axes)(*args), looped(both, axes)(*args))

        def gradient(mapped, args=args):
            return td.grad(lambda *xs: td.sin(leaves_of(mapped(*xs))[0]).sum(), (0, 1))(*args)

        assert_close(gradient(td.vmap(f, axes)), gradient(looped(f, axes)))


@pytest.mark.parametrize("seed", SEEDS)
def test_nested_maps_write_each_levels_values_to_the_others_tensors(seed):
    both = td.value_and_grad(function(seed), (0, 1))
    for f, (outer, inner) in product((function(seed), both), product(AXES[:3], repeat=2)):
        if (seed + AXES.index(outer) + AXES.index(inner)) % 3 == 0:
            pairs = zip(outer, inner, strict=True)
            args = inputs(
                seed, *((2,) * (o is not None) + (3,) * (i is not None) for o, i in pairs)
            )
            assert_close(
                td.vmap(td.vmap(f, inner), outer)(*args), looped(looped(f, inner), outer)(*args)
            )


@pytest.mark.parametrize("seed", SEEDS)
def test_both_directions_agree_to_second_order(seed):
    f, (a, b), (da, db) = function(seed), inputs(seed, None, None), inputs(seed + 1, None, None)
    gradient = td.grad(f, (0, 1))
    by_a, by_b = gradient(a, b)
    assert_close(td.jvp(f, (a, b), (da, db))[1], (by_a * da).sum() + (by_b * db).sum())

    def along(a, b):
        return sum((x * dx).sum() for x, dx in zip(gradient(a, b), (da, db), strict=True))

    expected = td.grad(along, (0, 1))(a, b)
    assert_close(td.jvp(gradient, (a, b), (da, db))[1], expected)
    assert_close(td.grad(lambda *xs: td.jvp(f, xs, (da, db))[1], (0, 1))(a, b), expected)
    blocks = td.hessian(f, (0, 1))(a, b)
    rows = [td.tensordot(row[0], da, 2) + td.tensordot(row[1], db, 1) for row in blocks]
    assert_close(rows, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_jacobian_is_the_same_by_rows_by_columns_and_one_element_at_a_time(seed):
    f, (a, b) = function(seed), inputs(seed, None, None)

    def wide(b, count):
        return td.sin(f(a, b) * td.arange(count) + b[0])

    for count in (2, 9):
        rows = [td.grad(lambda b, i=i, n=count: wide(b, n)[i])(b) for i in range(count)]
        assert_close(td.jacobian(wide)(b, count), td.stack(rows))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_checkpoint_changes_no_bit_to_second_order_nested_or_mapped(seed):
    f, args = function(seed), inputs(seed, None, None)

    def outcome(wrap):
        def twice(a, b):
            return wrap(f)(a * wrap(f)(a, b), b)

        both = td.value_and_grad(wrap(twice), (0, 1))
        second = td.grad(lambda a, b: (both(a, b)[1][0] ** 2).sum(), (0, 1))
        return both(*args), second(*args), td.vmap(both)(*batches(seed, (0, 0)))

    assert_close(outcome(td.checkpoint), outcome(lambda f: f), tolerance=0)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_jit_replays_them_all_with_the_plain_calls_bits(seed):
    f = function(seed)

    def transformed(a, b):
        def each(b):
            tangent = td.jvp(td.checkpoint(f), (a, b), (td.cos(a), b))
            return tangent, td.hessian(f, 1)(a, b), td.vjp(f, a, b)[1](2.0)

        return td.vmap(each)(b)

    jitted = td.jit(transformed, strict=True)
    for step in range(4):
        args = batches(seed + step, (None, 0))
        assert_close(jitted(*args), transformed(*args), tolerance=0)
    assert jitted.replays == 2
