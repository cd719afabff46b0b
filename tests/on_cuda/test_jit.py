"""Under `jit` a run of elementwise calls is one kernel, and gives the plain calls' bits."""

import cupy
import numpy as np
import pytest
from gpu import machine as stand_in
from replays import assert_program_replays, assert_replays, bits, replayed, warmed

import tdispatch as td


def drawn(*shapes, dtype=float):
    def make(seed):
        rng = np.random.default_rng(seed)
        return [
            td.asarray(rng.uniform(0.5, 9, shape).astype(dtype), device="cuda") for shape in shapes
        ]

    return make


def ten_steps(a, b, c):
    z = td.sin(a * b + c) * 0.5
    return td.sqrt(td.abs(z - a) / b + c)


def with_dtypes(a, b, _c):
    small = a.astype("float16") * 3 + 0.1
    whole = b.astype("int8") * 100
    return td.where(whole + 127 > whole, small, td.clip(whole, 0, None)), whole // 3


def in_place(a, b, c):
    z = (a * b).astype("float32")
    z += c
    z *= z
    return z - a


def like_adam(w, m, g):
    m *= 0.9
    m += 0.1 * g
    w -= m / (td.sqrt(g * g) + 1e-8)


def through_views(a, b, c):
    a[1:] = a[:-1] * b[1:] + 1
    first = a[0] * 2 + 1
    a += b * c
    return first, a[0] * 2 + 1


def reads_what_it_writes_by_a_view(a, b, _c):
    turned = a[::-1]
    z = turned * 2 + b
    a *= z
    return turned + 1 + b


def laid_out_otherwise(a, b, c):
    z = a.T * 2 + b.T
    return z, z + c.T.copy(), (z * z).T.reshape(-1)


def of_two_shapes(a, b, c):
    row = a[0] * 2
    z = b * c
    row = row + 1
    return (z - 1) * row + td.sum(a * a - 1)


def with_smaller_operands(a, b, c):
    scale = td.exp(a[0, 0]) * 2
    row = b[0] * scale
    z = c * row + scale
    row += 1
    return z / row


def detaches(a, b, _c):
    z = a * b
    alias = z.detach()
    alias += 1
    return z * alias.detach(), alias, td.sum(alias.detach())


def unused(a, b, _c):
    td.sin(a * b)
    return b


def gradient(a, b, c):
    return td.grad(lambda x: td.sum(td.exp(td.tanh(x * b + c)) * 3))(a)


# The kernels of a replay. Each input that it writes is first copied, to undo a failure.
LAUNCHES = {
    ten_steps: 1, with_dtypes: 1, in_place: 1, like_adam: 1 + 2, through_views: 5 + 1,
    reads_what_it_writes_by_a_view: 3 + 1, laid_out_otherwise: 1, of_two_shapes: 3, unused: 0,
    with_smaller_operands: 4, detaches: 2, gradient: 4,
}  # fmt: skip
each_function = pytest.mark.parametrize("function", LAUNCHES, ids=lambda f: f.__name__)
THREE = drawn((3, 4), (3, 4), (3, 4))


@each_function
def test_a_replay_gives_the_bits_and_makes_the_writes_of_the_plain_call(function):
    assert_replays(function, THREE)


@each_function
def test_a_replay_launches_so_many_kernels(machine, function):
    jitted, arguments = warmed(function, *THREE(0)), THREE(1)
    before = machine.launches.total()
    replayed(jitted, *arguments)
    assert machine.launches.total() - before == LAUNCHES[function]


def test_a_product_is_rounded_before_it_is_added():
    x = td.asarray([1 + 2.0**-30], device="cuda")
    jitted = warmed(lambda x: x * x - (1 + 2.0**-29), x)
    jitted(x)
    assert (jitted(x).tolist(), jitted.replays > 0) == ([0], True)  # FMA would give 2 ** -60


def test_a_new_float_needs_no_new_kernel():
    def step(x, dt):
        return x + (dt / 2) * (x * dt - 0.0) * -0.0 + x**dt

    (x,) = drawn(5, dtype="float32")(0)
    jitted = warmed(step, x, 0.1)
    for dt in (0.3, 2.0, 0.5):
        expected = step(x, dt)
        runs, before = jitted.runs, stand_in and stand_in.launches.total()
        assert (bits(jitted(x, dt)), jitted.runs) == (bits(expected), runs)
        assert not stand_in or stand_in.launches.total() == before + 1


def test_a_long_run_and_one_of_many_arrays_are_cut_into_kernels_that_fit():
    def long(x):
        for i in range(100):
            x = x * 0.5 + i
        return x

    assert_replays(long, drawn((2,)))
    assert_replays(lambda *xs: sum(xs), drawn(*[(1,) * 11 + (2,)] * 40))
    assert_replays(lambda x: [x * n for n in range(40)], drawn((2,)))


def test_special_functions_whose_code_clashes_get_separate_kernels():
    pytest.importorskip("scipy", reason="needs SciPy")
    special = td.special
    assert_replays(lambda x: special.gamma(special.erf(x) + 1) * special.rgamma(x), drawn((2,)))


def test_a_number_that_warns_as_it_is_cast_warns_in_a_replay_too():
    (x,) = drawn(2, dtype="float32")(0)
    jitted = td.jit(lambda x: (x + 1) * 1e300 - 1, strict=True)
    for _ in range(4):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert jitted(x).tolist() == [np.inf] * 2
    assert jitted.replays == 2


def test_arguments_that_overlap_unseen_give_what_the_plain_call_gives():
    def shift(target, source):
        target += 1
        target += source

    jitted, array = warmed(shift, *drawn(3, 3)(0)), cupy.arange(4.0)
    jitted(td.asarray(array[1:]), td.asarray(array[:-1]))
    assert array.tolist() == [0, 2, 5, 7]


def test_numbers_are_one_parameter_only_if_their_bits_are_the_same():
    def signs(x):
        return [td.copysign(x, number) + 1 for number in (np.nan, -np.nan, 0.0, -0.0)]

    assert_replays(signs, drawn(2))


def test_an_unused_step_raises_where_errstate_says_to():
    (x,) = drawn(2, dtype="float32")(0)
    with np.errstate(over="raise"):
        jitted = warmed(lambda x, t: [x * t + 1, x][1], x, 2.0)
        with pytest.raises(FloatingPointError):
            jitted(x, 1e300)


def test_the_listing_shows_what_is_one_kernel():
    listing = td.jit(lambda x: td.sum(td.sin(x) * x)).program(td.ones(2, device="cuda"))
    assert listing.kernels == {"one kernel of sin, multiply": 1, "core::sum": 1}


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_of_writes_views_and_gradients_are_replayed(seed):
    assert_program_replays(seed, "cuda", steps=8)
