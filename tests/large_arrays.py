"""Arrays that are large enough to be swept, in the layouts that take different paths."""

import math
from contextlib import contextmanager

import numpy as np

import tdispatch as td

THREADS = (1, 2, 7)
SIDES = (1, 2, 3, 4, 5, 7, 8, 9, 13, 31, 33, 130, 300, 1030)


@contextmanager
def threads(count):
    before = td.get_num_threads()
    td.set_num_threads(count)
    try:
        yield
    finally:
        td.set_num_threads(before)


def shape_of(rng, size):
    """Of one to four axes and about so many elements, with the long one anywhere."""
    sides = [int(side) for side in rng.choice(SIDES, rng.integers(0, 4))]
    while math.prod(sides) > size // 2:
        sides.pop()
    sides.insert(rng.integers(len(sides) + 1), size // math.prod(sides) + int(rng.integers(1, 9)))
    return tuple(sides)


def values_of(rng, shape, dtype):
    """Floats span several binades, so that a sum in another order has other bits."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return rng.random(shape) < rng.choice([0.5, 1e-5, 1 - 1e-5])
    if kind in "iu":
        return rng.integers(-100 * (kind == "i"), 100, shape).astype(dtype)
    values = rng.standard_normal(shape) * 3
    return (values + 1j * rng.standard_normal(shape) if kind == "c" else values).astype(dtype)


def laid_out(rng, values):
    """The same values with other strides: permuted, with gaps, or reversed."""
    if rng.random() < 0.3 or not values.ndim:
        return values
    order = rng.permutation(values.ndim) if rng.random() < 0.5 else np.arange(values.ndim)
    steps = rng.choice([1, 1, 1, 1, 1, 2, -1], values.ndim)
    margins = rng.choice([0, 0, 1], values.ndim)
    sides = np.array(values.shape)[order] * abs(steps)
    memory = np.zeros(sides + margins, values.dtype)[tuple(map(slice, margins, sides + margins))]
    view = memory[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = values
    return view


def array_of(rng, shape, dtype):
    return laid_out(rng, values_of(rng, shape, dtype))


def broadcastable(rng, shape):
    if rng.random() < 0.6:
        return shape
    return tuple(side if rng.random() < 0.6 else 1 for side in shape[rng.integers(len(shape)) :])


def assert_same_bits(found, expected, layout=True):
    """Zeros keep their signs. A NaN equals any other."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if layout:
        long = np.array(found.shape) > 1
        assert np.array_equal(np.array(found.strides)[long], np.array(expected.strides)[long])
    for ours, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
        same = ours == theirs
        if ours.dtype.kind == "f":
            same = same & (np.signbit(ours) == np.signbit(theirs))
            same = same | np.isnan(ours) & np.isnan(theirs)
        assert same.all(), f"{np.count_nonzero(~same)} of {same.size} differ"
