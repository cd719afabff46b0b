"""Writing by index arrays with the standard's functions alone, which can only read by them."""

from typing import Any

Array = Any


def last_positions(xp: Any, rows: Array, count: int) -> Array:
    order = xp.argsort(rows, stable=True)
    ordered, wanted = xp.take(rows, order), xp.arange(count, dtype=rows.dtype)
    last = xp.maximum(xp.searchsorted(ordered, wanted, side="right") - 1, 0)
    return xp.where(xp.take(ordered, last) == wanted, xp.take(order, last), -1)


def _by_row(xp: Any, vector: Array, like: Array) -> Array:
    return xp.reshape(vector, (vector.shape[0],) + (1,) * (like.ndim - 1))


def put_rows(xp: Any, x: Array, rows: Array, values: Array) -> Array:
    last = xp.last_positions(rows, x.shape[0])
    return xp.where(_by_row(xp, last >= 0, x), xp.take_rows(values, xp.maximum(last, 0)), x)


def add_rows(xp: Any, x: Array, rows: Array, values: Array) -> Array:
    """Sort, then sum each run of equal rows by doubling.

    The differences of one running sum would be simpler, but let a large or NaN value spoil others.
    """
    order = xp.argsort(rows, stable=True)
    rows, sums = xp.take(rows, order), xp.take_rows(xp.numeric(values), order)
    reach = 1
    while reach < rows.shape[0]:
        in_run = _by_row(xp, rows[reach:] == rows[:-reach], sums)
        later = sums[reach:, ...]
        added = later + xp.where(in_run, sums[:-reach, ...], xp.zeros_like(later))
        sums = xp.concat([sums[:reach, ...], added])
        reach *= 2
    start = xp.numeric(x)
    return start + xp.put_rows(xp.zeros_like(start), rows, sums)
