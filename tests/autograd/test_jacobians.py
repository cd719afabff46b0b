"""`jacobian` in both directions and in chunks, and `hessian`."""

import tracemalloc

import numpy as np
import pytest

import tdispatch as td
from tdispatch.autograd import jacobians

P = np.array([0.5, 1.5, -0.3])


def same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14, strict=True)


class Calls(td.DispatchMode):
    count = 0

    def __dispatch__(self, op, args, kwargs):
        self.count += 1
        return op(*args, **kwargs)


def calls_of(f, *args):
    with Calls() as calls:
        f(*args)
    return calls.count


def wave(p, t):
    return p[0] * td.sin(p[1] * t) + p[2]


def slopes(t):
    return np.stack([np.sin(P[1] * t), P[0] * t * np.cos(P[1] * t), np.ones_like(t)], -1)


@pytest.mark.parametrize("shape", [(), (0,), (2,), (7,), (4, 5), (5000,)])
def test_a_jacobian_is_right_and_in_c_order_whichever_way_it_is_taken(shape):
    t = np.linspace(0, 3, int(np.prod(shape))).reshape(shape)
    found = td.jacobian(wave)(P, t)
    same(found, slopes(t))
    assert found.flags.c_contiguous
    assert found.flags.writeable


def test_the_calls_do_not_grow_with_the_longer_side():
    tall = [calls_of(td.jacobian(wave), P, np.ones(n)) for n in (20, 200, 20_000)]
    wide = [calls_of(td.jacobian(lambda t: wave(P, t)[:3].cumsum()), np.ones(n)) for n in (9, 900)]
    assert tall[0] == tall[1]
    assert max(tall) < 150
    assert wide[0] == wide[1]


def test_the_function_runs_once_and_may_branch():
    runs = []

    def f(p):
        runs.append(p[0].item())
        return td.tile(p**2 if p[0] > 0 else p, 5)

    same(td.hessian(f)(P), np.tile(2 * np.eye(3)[:, :, None] * np.eye(3), (5, 1, 1)))
    assert runs == [0.5]


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("room", [8, 200, 500])
def test_chunks_may_end_anywhere_in_several_arguments_and_results(monkeypatch, room, repeats):
    def f(a, b):
        return {"outer": td.tile(a[:, None] * b, repeats), "rest": (td.sin(a), b.sum(), 1.0)}

    expected = td.jacobian(f, (0, 1))(P, P[:2])
    monkeypatch.setattr(jacobians, "_MOST_FOR_ONE", room)
    found = td.jacobian(f, (0, 1))(P, P[:2])
    np.testing.assert_equal(found, expected)
    same(found["outer"][1], np.tile(P[:, None, None] * np.eye(2), (1, repeats, 1)))
    same(found["rest"][0][0], np.diag(np.cos(P)))
    np.testing.assert_equal(found["rest"][1:], (([0] * 3, [1, 1]), ([0] * 3, [0, 0])))


def test_memory_is_bounded_however_many_rows_there_are():
    x = np.ones(300)
    tracemalloc.start()
    try:
        found = td.jacobian(lambda x: (x[:, None] * x).sum(0))(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    same(found, 300 * np.eye(300) + 1)
    assert peak < 300**3 * 8 / 8


def test_results_of_one_shape_are_stacked_and_others_keep_their_structure():
    same(td.jacobian(lambda p: (p[0], p[1] * 2, 1.0))(P), np.diag([1.0, 2, 0]))
    assert td.jacobian(lambda p: [[p, p], [p, p]])(P).shape == (2, 2, 3, 3)
    assert [x.shape for x in td.jacobian(lambda p: [p, p[0]])(P)] == [(3, 3), (3,)]


def test_a_hessian_has_a_block_for_each_pair_of_arguments():
    (aa, ab), (ba, bb) = td.hessian(lambda a, b: (a**2 * b).sum(), (0, 1))(P, 2 * P)
    for found, expected in ((aa, 4 * P), (ab, 2 * P), (ba, 2 * P), (bb, 0 * P)):
        same(found, np.diag(expected))
    found = td.hessian(lambda p: p["u"] ** 2 * p["v"].sum())({"u": 3.0, "v": P})
    same(found["u"]["v"], np.full(3, 6.0))
    same(found["u"]["u"], 2 * P.sum())


def by_gradients(f, x):
    count = len(td.vjp(f, x)[0])
    return np.stack([td.grad(lambda x, i=i: f(x)[i])(x) for i in range(count)])


def hooked(p):
    y = td.tile(p, 4) * 3
    y.register_hook(lambda grad: td.clip(grad, -1, 1) if grad.any() else grad)
    return y * 5


class Clipped(td.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return np.clip(grad.numpy(), -1, 1)


@pytest.mark.parametrize(
    "f",
    [
        hooked,
        lambda p: Clipped.apply(td.tile(p, 4) * 3) * 5,
        lambda p: td.sqrt(p[0] - 0.5) + p[1] * td.arange(9),
        lambda p: td.linalg.eigvalsh(td.eye(2) * p[0]).repeat(5),
        lambda p: abs(td.linalg.svd(td.diag(p) + 1j).U).ravel(),
        lambda p: td.tile(p, 4).astype(td.float32) / 3,
    ],
)
def test_a_tall_jacobian_is_what_backward_gives_where_forward_mode_would_differ(f):
    with np.errstate(all="ignore"):
        same(td.jacobian(f)(P), by_gradients(f, P))


@pytest.mark.parametrize("reads", [False, True])
def test_a_users_formula_is_batched_unless_it_reads_its_gradient(reads):
    calls = []

    def formula(grad):
        calls.append(grad.shape)
        return op(td.clip(grad, -1, 1)) if not reads or grad.any() else grad

    with td.library.Library("rows", "DEF") as lib:
        op = td.library.custom_op(
            "rows::same", lambda x: x * 1, schema="(Tensor x) -> Tensor", lib=lib
        )
        op.register_derivative(x=formula)
        same(td.jacobian(lambda p: op(td.tile(p, 4)) * 5)(P), np.tile(np.eye(3), (4, 1)))
    assert len(calls) == 1 + 12 * reads


def test_a_formula_that_fills_an_ndarray_from_its_gradient_is_looped_over():
    def derivative(grad):
        out = np.zeros(grad.shape)
        for i in range(len(out)):
            out[i] = grad[i]
        return td.asarray(-out)

    with td.library.Library("filling", "DEF") as lib:
        op = td.library.elementwise("filling::negative", np.negative, lib=lib)
        op.register_derivative(x=derivative)
        same(td.jacobian(op)(np.ones(3)), -np.eye(3))


def test_a_column_skips_no_zero_that_an_outer_derivative_moves():
    t = np.linspace(0, 1, 2000)

    def f(p):
        return td.jacobian(lambda q: (q[0] * q[1]) * t + q[2])(p).sum()

    same(td.grad(f)(np.zeros(3)), np.array([t.sum(), t.sum(), 0]))


@pytest.mark.parametrize("size", [2, 20, 2000])
def test_jit_replays_it_in_each_direction(size):
    t, jitted = np.linspace(0, 3, size), td.jit(td.jacobian(wave), strict=True)
    for step in range(4):
        np.testing.assert_array_equal(jitted(P + step, t), td.jacobian(wave)(P + step, t))
    assert jitted.replays == 2
