"""Loops of reads, writes and views cost what their steps do: counted in bytes and calls."""

import gc
import tracemalloc
from collections import deque
from contextlib import contextmanager
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pytest
from backends import libraries
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch._core.kernels.python_kernel import Amended
from tdispatch.autograd import Function, grad
from tdispatch.library import registry

WIDTH = 64


class Cost(NamedTuple):
    calls: int
    allocated: int
    peak: int


class Meter(td.DispatchMode):
    """Adds up how far the memory in use rises between one call and the next."""

    calls = allocated = peak = in_use = 0

    def read(self):
        now, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        self.allocated += max(peak - self.in_use, 0)
        self.peak, self.in_use = max(self.peak, peak), now

    def __dispatch__(self, op, args, kwargs):
        self.calls += 1
        self.read()
        return op(*args, **kwargs)


@contextmanager
def traced():
    gc.collect()
    gc.disable()  # a cycle would be a leak too
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()
        gc.enable()


def cost_of(job, n):
    with traced(), Meter() as meter:
        job(n)
        meter.read()
    return Cost(meter.calls, meter.allocated, meter.peak)


def assert_linear(job, n=20):
    job(n)  # loads the operators
    small, large = cost_of(job, n), cost_of(job, 10 * n)
    assert all(more < 16 * less for less, more in zip(small, large, strict=True)), (small, large)


def peak_of(job):
    with traced():
        job()
        return tracemalloc.get_traced_memory()[1]


READS = [
    "w[i]", "w[i, 3]", "w[i][3]", "w[:, 3][i]", "w[i : i + 1]", "w[1:][i - 1]", "w[::-1][i]",
    "w[...][i]", "w[None][0, i]", "w[:, None][i]", "w.T[:, i]", "w.T[3, i]", "w.T[3][i]",
    "w.mT[..., i]", "w.T.T[i]", "w.swapaxes(0, 1)[:, i]", "td.moveaxis(w, 0, 1)[:, i]",
    "td.flip(w)[i]", "w.reshape(-1)[i]", "w.reshape(-1, 2, WIDTH // 2)[i]", "w.ravel()[i]",
    "w.T.ravel('F')[i]", "td.expand_dims(w, 0)[0, i]", "w[None].squeeze()[i]", "w.real[i]",
    "td.broadcast_to(w, (2, *w.shape))[1, i]", "td.einsum('ij->ji', w)[:, i]",
    "w[[i]]", "w[[i], [3]]", "w[td.asarray(i)]", "w.T[:, [i]]", "w.T[:, td.asarray(i)]",
    "w[1:][[i - 1]]", "w.take(i, axis=0)", "w.take(i)", "w.T.take([i], axis=1)",
    "td.take_along_axis(w, td.full((1, 1), i), axis=0)", "w.diagonal(-i)", "w.trace(-i)",
    "td.linalg.trace(w, offset=-i)", "td.diag(w, -i)[0]",
]  # fmt: skip
WRITES = [
    "y[i] = v", "y[i] += v", "y[i] *= v", "y[i, 3] = v[0]", "y[i][3] = v[0]", "y[:, 3][i] = v[0]",
    "y[1:][i - 1] = v", "y[1:][i - 1] += v", "y[1:][i - 1] *= v", "y[::-1][i] = v",
    "y.T[:, i] = v", "y.T[1:][:, i] -= v[1:]", "y.reshape(-1)[i] = v[0]", "y[None][0, i] = v",
    "y.ravel()[i * WIDTH :][:WIDTH] = v", "y.real[i] = v", "td.sin(v, out=y[1:][i - 1])",
    "y[[i]] = v", "y[[i, i - 1, i]] = v", "y[td.asarray(i)] += v", "y.T[:, [i]] = v[:, None]",
    "y[1:][[i - 1]] = v", "y[1:][i - 1].fill(0)",
]  # fmt: skip


def reading(expression, w, n, create_graph=False):
    code, names = compile(expression, "<read>", "eval"), {"td": td, "WIDTH": WIDTH, "w": w}
    loss = sum(td.sin(eval(code, names, {"i": i})).sum() for i in range(1, n))
    return grad(loss, w, create_graph=create_graph)[0]


def writing(statement, y, n, create_graph=False):
    code, p = compile(statement, "<write>", "exec"), leaf(0.5, y.dtype, y.device)
    y *= p
    for i in range(1, n):
        exec(code, {"td": td, "WIDTH": WIDTH, "y": y, "i": i, "v": td.sin(y[i - 1] * p)})
    return y.sum(), p, grad(y.sum(), p, create_graph=create_graph, retain_graph=True)[0]


@pytest.mark.parametrize("expression", READS)
def test_reading_a_row_costs_a_row(expression):
    assert_linear(lambda n: reading(expression, leaf(np.ones((8 * n, WIDTH))), n))


@pytest.mark.parametrize("statement", WRITES)
def test_writing_a_row_costs_a_row(statement):
    assert_linear(lambda n: writing(statement, td.ones((8 * n, WIDTH)), n), 12)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_so_it_does_in_each_dtype_and_with_a_graph(dtype, create_graph):
    def job(n):
        p = leaf(0.5, dtype)
        y = td.ones((8 * n, WIDTH), dtype) * p
        for i in range(n):
            y[1:][i] = y.T[:, i] * p + y[0]
        grad(y.real.mean(), p, create_graph=create_graph)

    assert_linear(job, 12)


def test_so_it_does_through_a_reshape_of_a_tensor_in_fortran_order():
    assert_linear(lambda n: reading("w.T.reshape(-1)[i]", leaf(np.ones((WIDTH, 8 * n)).T), n))
    assert_linear(
        lambda n: writing("y.T.reshape(-1)[i] = v[0]", td.ones((WIDTH, 8 * n)).T * 1, n), 12
    )


def test_so_it_does_in_five_dimensions():
    assert_linear(lambda n: reading("w.T.reshape(-1)[i]", leaf(np.ones((2, 2, 2, 8, 8 * n)).T), n))


def test_many_leaves_in_one_buffer_do_not_slow_the_writes_beside_them():
    def job(n):
        buffer, p = td.zeros((n, 2, WIDTH)), leaf(0.5)
        parts = [buffer[i, 0].requires_grad_() for i in range(n)]
        for i in range(len(parts)):
            buffer[i, 1] = p

    assert_linear(job)


def test_so_it_does_on_a_backend_that_has_views():
    with libraries.subclass():
        assert_linear(lambda n: reading("w.T[:, i]", leaf(np.ones((8 * n, WIDTH)), None, "toy"), n))
        assert_linear(
            lambda n: writing(
                "y[1:][i] = 2 * y[1:][i + 1]", td.ones((8 * n, WIDTH), device="toy"), n
            ),
            12,
        )


@pytest.mark.parametrize("expression", READS)
def test_each_spelling_of_a_read_has_the_right_derivatives(expression, device):
    rng = np.random.default_rng(0)
    w, step = rng.random((4, WIDTH)), rng.random((4, WIDTH))

    def loss(w):
        names = {"td": td, "WIDTH": WIDTH, "w": td.asarray(w)}
        return sum(td.sin(eval(expression, names, {"i": i})).sum().item() for i in range(1, 4))

    x, along = leaf(w, device=device), td.asarray(step, device=device)
    ahead, here, behind = (loss(w + h * step) for h in (1e-4, 0, -1e-4))
    for create_graph in (False, True):
        slope = (reading(expression, x, 4, create_graph) * along).sum()
        assert slope.item() == pytest.approx((ahead - behind) / 2e-4, 1e-6)
    curvature = (grad(slope, x)[0] * along).sum().item()
    assert curvature == pytest.approx((ahead - 2 * here + behind) / 1e-8, 1e-4, 1e-5)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("statement", WRITES)
def test_each_spelling_of_a_write_has_the_right_derivatives(statement, order):
    start = np.random.default_rng(0).random((4, WIDTH))

    def loss(p):
        y = td.asarray(np.array(start, order=order)) * p
        for i in range(1, 4):
            exec(statement, {"td": td, "WIDTH": WIDTH, "y": y, "i": i, "v": td.sin(y[i - 1] * p)})
        return (y * y).sum()

    assert td.autograd.gradcheck(loss, leaf(0.5))
    assert td.autograd.gradgradcheck(loss, leaf(0.5))


VIEWS = [
    "x.T", "x[::-1]", "x[None][0]", "td.flip(x, 1).mT", "x.reshape(-1).reshape(x.shape)",
    "x.ravel('F').reshape(x.shape)", "x.reshape(2, -1, 1)[::-1].reshape(x.shape)[::-1]",
    "td.moveaxis(x[..., None], 0, 2).squeeze(1)", "x.real", "x[1:]", "x[:0].T",
    "x.reshape(-1)[2:].reshape(-1, 2)", "x.reshape(-1, 1, 2)[1:].reshape(-1, 2)",
]  # fmt: skip


def growth_of(step, x, n):
    """The bytes that n more steps hold on to, once the free lists have filled."""
    with traced():
        for count in (n, n):
            before = tracemalloc.get_traced_memory()[0]
            for _ in range(count):
                x = step(x)
        return tracemalloc.get_traced_memory()[0] - before


@pytest.mark.parametrize("expression", VIEWS)
def test_a_view_does_not_keep_its_ancestors(expression):
    step = eval(f"lambda x: ({expression}).__iadd__(1)")
    assert growth_of(step, td.zeros((5000, 2)), 2100) < 60_000


def test_nor_while_a_few_recent_ones_are_held():
    recent = deque(maxlen=50)
    assert growth_of(lambda x: recent.append(x) or x.T, td.zeros((4, 2)), 5000) < 150_000


@pytest.mark.parametrize("backend", [libraries.subclass, libraries.strict, libraries.immutable])
def test_nor_on_another_backend(backend):
    with backend():
        x = td.zeros((3, 2), device="toy")
        assert growth_of(lambda x: x.T.__iadd__(1), x, 200) < 100_000
        assert x.tolist() == [[400] * 2] * 3


def test_a_write_through_a_shrinking_view_takes_the_same_calls_at_each_step():
    """Counted by a kernel, since the calls that bring a view up to date pass no mode."""
    calls, getitem = [], td.ops.core.getitem.default

    def count(n, keeps):
        p, kept = leaf(0.5), []
        y = x = td.ones(n + 1)
        calls.clear()
        for _ in range(n):
            x[1] = x[0] * p
            kept += [x] * keeps
            x = x[1:]
        assert grad(y[-1], p)[0].item() == pytest.approx(n * 0.5 ** (n - 1))
        return len(calls)

    kernel = registry.kernels[getitem.name]["Autograd"][-1]

    def build(op):
        return Amended(kernel.build(op), lambda *call: calls.append(None) or call[-1])

    with td.library.Library("_", "IMPL") as lib:
        lib.impl(getitem, kernel._replace(build=build), "Autograd")
        for keeps in (False, True):
            assert 30 < count(300, keeps) < 12 * count(30, keeps)


@pytest.mark.parametrize("writes", [False, True])
def test_a_loop_over_a_shrinking_view_is_linear(writes):
    def job(n):
        p, total = leaf(0.5), 0
        x = td.ones((4 * n, WIDTH)) * p
        for _ in range(n):
            if writes:
                x[1] = x[0] * p
            total, x = total + x[0].sum(), x[1:]
        grad(total, p)

    assert_linear(job)


def prefixes(n, y):
    k = leaf(np.full(n, 1 / n))
    for i in range(1, n):
        y[i] = y[:i] @ k[:i]


def prefixes_of_an_ndarray(n):
    y, k = td.ones(n) * leaf(0.5), np.full(n, 1 / n)
    for i in range(1, n):
        y[i] = y[:i] @ k[:i]


def columns(n):
    y, k = td.ones((4, n)), leaf(np.full(n, 1 / n))
    for i in range(1, n):
        y[:, i] = y[:, :i] @ k[:i]


def from_both_ends(n):
    y, k = td.ones(n), leaf(np.full(n, 1 / n))
    for i in range(1, n // 2):
        y[i], y[-1 - i] = y[-i:] @ k[:i], y[:i] @ k[:i]


def in_turns(n):
    y, k = td.ones((3, n)), leaf(np.full(n, 1 / n))
    for i in range(1, n):
        y[i % 3, i // 3] = y[i % 3 - 1, : i // 3] @ k[: i // 3]


def by_two_indices(n):
    y, k, middle = td.ones(2 * n), leaf(np.full(2 * n, 0.5 / n)), n
    for i in range(1, n):
        y[[middle - i, middle + i]] = y[middle - i + 1 : middle + i] @ k[: 2 * i - 1]


def by_windows_of_an_ndarray(n):
    k = leaf(np.ones(n))
    return [row @ k for row in np.lib.stride_tricks.sliding_window_view(np.ones(2 * n), n)]


class Overwrite(Function):
    @staticmethod
    def forward(ctx, target, value):
        ctx.mark_dirty(target)
        target[...] = value
        return target


def by_a_function(n):
    y, k = td.ones(n), leaf(np.full(n, 1 / n))
    for i in range(1, n):
        Overwrite.apply(y[i : i + 1], y[:i] @ k[:i])


def by_other_writes(n):
    y, k = td.ones(n), leaf(np.full(n, 1 / n))
    for i in range(1, n - 2, 3):
        y[[i]] = y[:i] @ k[:i]
        y[i + 1] += y[:i] @ k[:i]
        td.multiply(y[:i] @ k[:i], 2, out=y[i + 2 : i + 3].reshape(()))


@pytest.mark.parametrize(
    "job",
    [
        lambda n: prefixes(n, td.ones(n)),
        lambda n: prefixes(n, td.ones(n)[::-1]),
        lambda n: prefixes(n, td.ones((n, 3))[:, 1]),
        prefixes_of_an_ndarray,
        columns,
        from_both_ends,
        in_turns,
        by_two_indices,
        by_windows_of_an_ndarray,
        by_a_function,
        by_other_writes,
    ],
)
def test_a_write_copies_no_saved_value_that_it_does_not_touch(job):
    job(30)
    assert peak_of(lambda: job(4000)) < 4000 * 5000  # copies would take over 5,000 bytes a step


OFFSETS = cycle(range(100))


class KeepsArray(Function):
    @staticmethod
    def forward(ctx, a, h):
        ctx.a = a
        return a @ h

    @staticmethod
    def backward(ctx, grad):
        return None, ctx.a.T @ grad


@pytest.mark.parametrize(
    "step",
    [
        lambda w, h: w @ h,
        lambda w, h: w.T @ (w @ h),
        lambda w, h: td.pad(w[(k := next(OFFSETS)) :] @ h, (k, 0)),
        lambda w, h: td.einsum("ij,j", w, h, dtype=float),
        KeepsArray.apply,
    ],
)
@pytest.mark.parametrize("wrap", [np.array, td.array], ids=["an ndarray", "a tensor"])
def test_a_matrix_that_many_calls_save_is_copied_once(step, wrap):
    values = np.roll(np.eye(300), 1, 0)
    w, x = wrap(values), leaf(np.arange(300.0))

    def job():
        h = x
        for _ in range(200):
            h = step(w, h)
        w[...] = 0
        return grad(h @ h, x)[0]

    expected = job()
    w[...] = values
    assert expected.any()
    assert peak_of(job) < 8 * values.nbytes


def test_so_it_is_on_another_backend():
    with libraries.subclass():
        w, x = td.eye(300, device="toy"), leaf(np.arange(300.0), device="toy")

        def job():
            h = x
            for _ in range(100):
                h = w.T @ (w @ h)
            w[...] = 0
            assert_close(grad(h.sum(), x)[0], np.ones(300))

        assert peak_of(job) < 8 * w.nbytes


def test_a_saved_view_that_outlives_a_write_makes_no_cycle():
    def job():
        prefixes(300, td.ones(300))

    job()
    with traced():
        for _ in range(20):
            job()
        assert tracemalloc.get_traced_memory()[0] < 500_000
