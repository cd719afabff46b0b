"""Seeded random programs of views and writes, run on a device and in NumPy side by side."""

import numpy as np

import tdispatch as td


def _index(rng, shape):
    def item(size):
        if size and rng.random() < 0.3:
            return int(rng.integers(-size, size))
        start, stop = (None if rng.random() < 0.6 else int(rng.integers(-6, 7)) for _ in range(2))
        return slice(start, stop, int(rng.choice([1, 1, 1, -1, 2, -2])))

    first, last = sorted(rng.integers(0, len(shape) + 1, 2))
    items = [*map(item, shape[:first]), ..., *map(item, shape[last:])]
    if len(shape) < 3 and rng.random() < 0.2:
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def _step(rng, arrays):
    """A function of a list of arrays and their namespace. It may return one more for the list."""
    i = rng.integers(len(arrays))
    x = arrays[i]
    j = rng.choice([k for k, other in enumerate(arrays) if other.shape == x.shape])
    index, order = _index(rng, x.shape), tuple(map(int, rng.permutation(x.ndim)))
    shape = [(-1,), (1, -1), (2, -1), x.shape[::-1]][rng.integers(4)] if x.size % 2 == 0 else (-1,)
    rows = rng.integers(-len(x), len(x), 3) if x.ndim and len(x) else ...
    number = float(rng.integers(100, 200))

    def assign(target, where, value):
        target[where] = value

    def add(target, value):
        target += value

    steps = {
        f"x{i}[{index}]": lambda a, xp: a[i][index],
        f"x{i}[{index}] again": lambda a, xp: a[i][index],
        f"x{i}.transpose({order})": lambda a, xp: xp.permute_dims(a[i], order),
        f"x{i}.reshape({shape})": lambda a, xp: xp.reshape(a[i], shape if x.size else (0,)),
        f"x{i}.copy()": lambda a, xp: a[i].copy(),
        f"x{i} * 2": lambda a, xp: xp.asarray(a[i] * 2),
        f"x{i}[{index}] = {number}": lambda a, xp: assign(a[i], index, number),
        f"x{i}[{index}] = x{j}[same]": lambda a, xp: assign(a[i], index, a[j][index]),
        f"x{i}[{rows}] = x{j}[same] + 1": lambda a, xp: assign(a[i], rows, a[j][rows] + 1),
        f"x{i} += x{j}": lambda a, xp: add(a[i], a[j]),
        f"x{i}[{index}] += {number}": lambda a, xp: add(a[i][index], number),
        f"subtract(1, x{j}, out=x{i})": lambda a, xp: xp.subtract(1, a[j], out=a[i]),
    }
    return list(steps.items())[rng.integers(len(steps))]


def check_program(device, seed, length=14):
    """Every array that the program has made is NumPy's at its end, and one is after each step."""
    rng = np.random.default_rng(seed)
    expected = [np.arange(24.0).reshape(2, 3, 4)]
    found, story = [td.asarray(expected[0], device=device)], []
    for _ in range(length):
        text, step = _step(rng, expected)
        ours, theirs = step(found, td), step(expected, np)
        story.append(text if theirs is None else f"x{len(expected)} = {text}")
        if theirs is not None:
            found.append(ours)
            expected.append(theirs)
        one = rng.integers(len(found))
        assert found[one].tolist() == expected[one].tolist(), "\n".join([*story, f"x{one}"])
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours.device == found[0].device
        assert ours.tolist() == theirs.tolist(), "\n".join([*story, f"x{number}"])


def gradient_through_writes(device):
    """A recurrence, a write through a view, and repeated indices."""
    p = td.asarray([0.5, -1.5], device=device, requires_grad=True)
    y = td.ones((4, 2), device=device)
    for i in range(3):
        y[i + 1] = y[i] + p * y[i]
    y.T[0, 1:] *= p[1]
    td.sum(y[[3, 3, 1]]).backward()
    return p.grad


def expected_gradient_through_writes():
    """Of b * (2 (1 + a)^3 + (1 + a)) + 2 (1 + b)^3 + (1 + b)."""
    a, b = 0.5, -1.5
    return [b * (6 * (1 + a) ** 2 + 1), 2 * (1 + a) ** 3 + (1 + a) + 6 * (1 + b) ** 2 + 1]
