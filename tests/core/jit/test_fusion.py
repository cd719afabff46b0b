"""Large steps run block by block, and give what they give one by one."""

import tracemalloc
import warnings

import numpy as np
import pytest
from large_arrays import THREADS, array_of, assert_same_bits, shape_of, threads
from replays import outcome, replayed, warmed

import tdispatch as td
import tdispatch.numpy

N = 40_000


def runs_of(function, *args):
    """The names of the steps in each run of several."""
    program = warmed(function, *args).program(*args)
    assert not program.kernels
    return [
        [line.partition("(")[0].rpartition(" ")[2] for line in step.splitlines()[1:]]
        for step in program.steps
        if step.startswith("block by block")
    ]


def vectors(count, shape=N):
    return [td.asarray(x) for x in np.random.default_rng(0).random((count, *np.atleast_1d(shape)))]


def test_an_expression_is_one_run():
    runs = runs_of(lambda a, b, c: 2 * a + 3 * b - a * b * c, *vectors(3))
    assert runs == [["multiply", "multiply", "add", "multiply", "multiply", "subtract"]]


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_sum_ends_a_run(axis):
    runs = runs_of(lambda a, b: td.sum(td.square(a - b), axis=axis), *vectors(2, (100, 400)))
    assert runs == [["subtract", "square", "reduce"]]


def test_a_stencil_is_one_run_with_its_assignment():
    def step(u, new):
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])

    assert runs_of(step, *vectors(2, (200, 200))) == [["add"] * 3 + ["multiply", "copy"]]


def test_a_stencil_in_place_is_assigned_only_when_all_is_read():
    def step(u):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])

    assert runs_of(step, *vectors(1)) == [["add", "multiply"]]


def test_a_pair_of_gathers_and_a_short_sum_are_one_run():
    def distances(x, i, j):
        d = x[i] - x[j]
        return td.sum(d * d, axis=1)

    i, j = map(td.asarray, np.random.default_rng(0).integers(500, size=(2, N)))
    (x,) = vectors(1, (500, 3))
    steps = ["gather", "gather", "subtract", "multiply", "copy", "reduce"]
    assert runs_of(distances, x, i, j) == [steps]


def test_a_run_goes_on_after_a_sum_of_short_rows():
    def normalised(x):
        return x / td.sqrt(td.sum(x * x, axis=1, keepdims=True))

    for shape in ((N, 3), (200, 200)):
        ((first, *_, last),) = runs_of(normalised, *vectors(1, shape))
        assert (first, last) == ("multiply", "divide")


def test_a_run_goes_on_after_sums_of_all_and_what_follows_from_them_waits():
    def moments(x, y):
        total = td.sum(x * y) / 2
        return total + td.sum(x * x * y), x - total

    steps = ["multiply", "reduce", "multiply", "multiply", "reduce"]
    assert runs_of(moments, *vectors(2)) == [steps]


def _framed(u):
    framed = tdispatch.numpy.pad(u, 1)
    return framed[2:, 1:-1] + framed[1:-1, :-2] - u


@pytest.mark.parametrize(
    "stencil",
    [
        lambda u: td.roll(u, 1, 0) + td.roll(u, -1, 1) - u,
        lambda u: td.concat([u[:, 1:], u[:, -1:]], axis=1) * 2 - u,
        _framed,
    ],
)
def test_an_array_that_is_only_copied_together_is_never_made(stencil):
    (u,) = vectors(1, (200, 200))
    (run,) = runs_of(stencil, u)
    assert "copy" not in run
    assert len(warmed(stencil, u).program(u).steps) == 1


def test_a_power_of_one_element_of_a_run_keeps_its_own_formula():
    def function(x):
        y = td.empty_like(x)
        y[1:], y[:1] = x[1:], x[:1]
        y[:1] **= 0.5
        return y * 2

    jitted, x = warmed(function, td.ones(N)), td.full(N, -0.0)
    assert_same_bits(replayed(jitted, x), function(x).numpy())


@pytest.mark.parametrize("size", [8, N])
def test_a_copy_is_not_read_from_a_view_of_what_is_being_written(size):
    def function(x):
        target = td.empty_like(x)
        view = viewed(target)
        view[...] = x
        target[1:] = view[:-1].copy() + x[1:]
        other = td.empty_like(x)
        view = viewed(other)
        view[...] = x
        other[...] = td.roll(view, 1)
        return target, other

    with td.library.Library("fusing", "DEF") as lib:
        viewed = td.library.custom_op("fusing::view", schema="(Tensor(a) x) -> Tensor(a)", lib=lib)(
            lambda x: td.asarray(x.numpy()[...])
        )
        (x,) = vectors(1, size)
        assert (
            outcome(replayed, warmed(function, x), x)["returned"]
            == outcome(function, x)["returned"]
        )


def test_a_factorization_stays_behind_the_guard_that_protects_it():
    def function(x):
        return td.linalg.svd(x[:3, :3]).S if td.isfinite(td.sum(x * x)) else td.zeros(3)

    (x,) = vectors(1, (200, 200))
    listing = "".join(warmed(function, x).program(x).steps)
    assert listing.index("guard(") < listing.index("svd(")


def test_a_small_step_does_not_warn_before_an_earlier_run():
    x = -td.ones(N)
    with np.errstate(all="warn"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        jitted = warmed(lambda x: (td.log(x * 2), td.sqrt(x[:3])), x)
        replayed(jitted, x)
    assert [str(warning.message).split()[-1] for warning in caught[-2:]] == ["log", "sqrt"]


def test_a_step_that_is_read_in_pieces_warns_once():
    def function(u):
        return 1 / td.roll(u, 1, 1)

    u = td.ones((200, 200))
    with np.errstate(all="warn"):
        jitted = warmed(function, u)
        u[...] = 0
        for _ in range(5):
            assert outcome(jitted, u) == outcome(function, u)


def test_a_check_of_the_same_indices_is_made_once_and_again_after_a_write():
    def function(i, shift):
        x = td.zeros(30)
        td.ops.core.scatter_add_(x, [i], 1.0)
        td.ops.core.scatter_add_(x, [i], 2.0)
        i += shift
        td.ops.core.scatter_add_(x, [i], 3.0)
        return x + 1

    def arguments(shift):
        return td.arange(20), td.asarray(shift)

    jitted = warmed(function, *arguments(0))
    assert str(jitted.program(*arguments(0))).count("check indices") == 2
    assert outcome(jitted, *arguments(11)) == outcome(function, *arguments(11))


def test_small_steps_and_other_runs_do_not_break_a_run():
    def function(a, b, dt):
        x, y = a * (dt / 2), b * (dt / 3)
        return x + a * td.sin(dt), y + b * td.cos(dt)

    runs = runs_of(function, *vectors(1), *vectors(1, N + 1), td.asarray(0.1))
    assert runs == [["multiply", "multiply", "add"]] * 2


def test_what_a_run_passes_on_takes_no_memory():
    a, b = vectors(2, 500_000)
    jitted = warmed(lambda a, b: td.sum(td.exp(a) * b + a * a), a, b)
    tracemalloc.start()
    try:
        replayed(jitted, a, b)
        assert tracemalloc.get_traced_memory()[1] < a.size
    finally:
        tracemalloc.stop()


def test_more_steps_and_more_values_than_one_run_holds():
    def function(a):
        terms = [a * (k + 0.5) for k in range(90)]
        return sum(terms[1:], terms[0]).sum()

    (a,) = vectors(1)
    assert_same_bits(replayed(warmed(function, a), a), function(a.numpy()))


def test_each_step_of_a_run_gives_its_own_warning():
    def function(a):
        return td.log(a) + 1 / a + td.maximum(a, 1)

    (a,) = vectors(1, 600_000)
    with np.errstate(all="warn"):
        jitted = warmed(function, a)
        a[-1] = 0
        for _ in range(5):
            assert outcome(jitted, a) == outcome(function, a)
        replays = jitted.replays
        assert len(outcome(jitted, a)["warnings"]) == 3
    assert jitted.replays == replays + 1


def test_the_cast_in_a_sum_warns_as_the_sum():
    def function(x):
        return x.sum(axis=0, dtype="i4")

    x = td.ones((200, 150))
    with np.errstate(all="warn"):
        jitted = warmed(function, x)
        x[-1] = np.nan
        assert outcome(jitted, x) == outcome(function, x)
        assert "in reduce" in str(outcome(jitted, x)["warnings"])


def test_an_error_in_a_run_is_raised_with_the_writes_before_it_and_no_others():
    def function(a, b, i):
        a += 1
        b += a[i]

    def arguments(last):
        return *vectors(2, 600_000), td.concat([td.arange(599_999), td.asarray([last])])

    jitted = warmed(function, *arguments(0))
    expected = outcome(function, *arguments(600_000))
    assert expected["returned"][1][0][1] is IndexError
    assert outcome(jitted, *arguments(600_000)) == expected


def random_function(seed):
    """Steps on views that shift, turn and overlap, with writes among them. And its arguments."""
    rng = np.random.default_rng(seed)
    shape = shape_of(rng, int(rng.choice([17_000, 30_000, 90_000])))
    dtypes = rng.choice(["f8"] * 6 + ["f4", "f4", "c16", "i8"], 3)
    arrays = [array_of(rng, tuple(side + 1 for side in shape), dtype) for dtype in dtypes]

    def function(xp, *given):
        rng = np.random.default_rng(seed)

        def view():
            x = values[-min(int(rng.geometric(0.4)), len(values))]
            if x.shape != shape:
                x = x[tuple(slice(k, k + n) for n in shape for k in [int(rng.random() < 0.3)])]
            kind, axis = rng.integers(14), int(rng.integers(len(shape)))
            if kind == 0:
                return xp.flip(x, axis=axis)
            return xp.reshape(x.T, shape) if kind == 1 else x

        values, results = list(given), []
        for _ in range(rng.integers(3, 14)):
            x, y, kind = view(), view(), rng.integers(12)
            axes = tuple(int(axis) for axis in np.flatnonzero(rng.random(len(shape)) < 0.6))
            if kind == 0 and np.can_cast(y.dtype, x.dtype):
                x += y
            elif kind == 1 and np.can_cast(y.dtype, x.dtype):
                x[...] = y * 2
            elif kind == 2:
                values.append(x - xp.mean(y, axis=axes, keepdims=True))
            elif kind == 3:
                results.append(xp.sum(x * y, axis=axes))
            elif kind == 4:
                results.append(xp.sum(abs(x) > abs(y), axis=axes) + xp.max(abs(x), axis=axes))
            elif kind == 5:
                values.append(xp.where(abs(x) > 1, x, y))
            elif kind == 6:
                values.append(xp.exp(x * 1e-9))
            else:
                values.append(x * 0.5 + y if kind % 2 else x - y[..., :1])
            if rng.random() < 0.2:
                values.append(given[rng.integers(3)])
        return [*results, xp.sum(view() * 3), values[-1] + 0]

    return function, arrays


def copy_of(array):
    memory = np.array(array.base if array.base is not None else array)
    start = array.ctypes.data - (array.base if array.base is not None else array).ctypes.data
    return np.ndarray(array.shape, array.dtype, memory, start, array.strides)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_replay_as_they_run(seed):
    function, arrays = random_function(seed)

    def arguments():
        return [td.asarray(copy_of(array)) for array in arrays]

    def on_tensors(*args):
        return function(td, *args)

    jitted, expected = warmed(on_tensors, *arguments()), outcome(on_tensors, *arguments())
    replays = jitted.replays
    for count in THREADS:
        with threads(count):
            assert outcome(jitted, *arguments()) == expected
    assert jitted.replays == replays + len(THREADS)


def reshuffling_function(seed):
    """Rolls, borders, joins, fills and sums of rows or of all, between elementwise steps."""
    rng = np.random.default_rng(seed)
    shapes = [(130, 140), (300, 70), (6000, 3), (90, 256), (70, 257), (3, 80, 90), (1500, 4, 3)]
    shape = [*shapes, (20_000, 2), (20_000,), (520, 516)][seed % (len(shapes) + 3)]
    arrays = [rng.standard_normal(shape).astype(rng.choice(["f8", "f8", "f4"])) for _ in range(2)]

    def function(xp, *given):
        rng = np.random.default_rng(seed)

        def pick():
            return values[-min(int(rng.geometric(0.5)), len(values))]

        def windows(framed, count):
            corners = rng.integers(3, size=(count, len(shape))).tolist()
            return [framed[tuple(map(slice, at, np.add(at, shape).tolist()))] for at in corners]

        values, results = list(given), []
        for _ in range(rng.integers(4, 16)):
            x, y, kind, axis = pick(), pick(), rng.integers(14), int(rng.integers(len(shape)))
            along = (slice(None),) * axis
            if kind == 0:
                new = xp.roll(x, int(rng.choice([1, -1, 2, 65])), axis) + xp.roll(y, 1, -1)
            elif kind == 1:
                first, second, third = windows(xp.pad(x, 1, constant_values=0.5), 3)
                new = first - second + third * y
            elif kind == 2:
                cut = int(rng.choice([1, shape[axis] // 2, shape[axis] - 1]))
                new = xp.concatenate([x[*along, cut:], y[*along, :cut]], axis) * x
            elif kind == 3:
                framed = xp.zeros([side + 2 for side in shape], x.dtype)
                for window in windows(framed, 3):
                    window += x
                new = windows(framed, 1)[0] / 3
            elif kind == 4:
                new = x.copy()
                new[*along, 1:-1] = y[*along, 2:] - x[*along, :-2]
            elif kind == 5:
                sums = xp.sum(x * y, axis=-1, keepdims=True)
                new = x / xp.sqrt(1 + sums * sums)
                results += [sums + 1, xp.sum(sums * 2), xp.sum(sums > 0)][: rng.integers(4)]
            elif kind == 6 and len(shape) > 1:
                new = x - xp.sum(xp.sum(y, axis=-1), axis=-1)[..., None, None] / 1000
            elif kind == 7:
                results.append(xp.sum(x * y) / 2 + xp.sum(x))
                new = x + 1
            elif kind == 8:
                new = x - xp.sum(y) / y.size
            elif kind == 9:
                new = x + -xp.full(shape, 3.0) / 7
            elif kind == 10:
                rolled = xp.roll(x, 1, axis)
                x[*along, int(rng.integers(2)) :] *= 0.5  # what was copied must stay as it was
                new = rolled + y
            elif kind == 11:
                results.append(xp.sum(x, axis=axis))
                new = xp.where(x > 0, y, 0.25)
            else:
                new = x * 0.5 - y
            values.append(new)
        return [*results, values[-1], pick() + 0]

    return function, arrays


@pytest.mark.parametrize("seed", range(90))
def test_reshuffled_programs_replay_with_numpys_bits(seed):
    function, arrays = reshuffling_function(seed)
    jitted = warmed(lambda *args: function(tdispatch.numpy, *args), *map(td.array, arrays))
    for count in THREADS:
        arrays = [array * -0.75 for array in arrays]
        tensors = [td.array(array) for array in arrays]
        with threads(count):
            found = replayed(jitted, *tensors)
        for ours, numpys in zip(found + tensors, function(np, *arrays) + arrays, strict=True):
            assert_same_bits(ours, numpys)
