"""Deep graphs, long loops, memory and threads."""

import gc
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch.autograd import Function, grad


class Swap(Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return b + 0, a + 0

    @staticmethod
    def backward(ctx, of_b, of_a):
        return of_a, of_b


def on_a_small_stack(fn):
    """Recursion, in Python or in C, overflows this within a few thousand levels.

    Python 3.13 itself recurses 10,000 levels to free nested tuples, and so needs the usual stack.
    """
    before = threading.stack_size(8 << 20 if sys.version_info[:2] == (3, 13) else 256 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fn).result()
    finally:
        threading.stack_size(before)


def write_through_a_view(y):
    y[:1] *= 1.0
    return y


STEPS = {
    "saved inputs": (lambda y: y * 1.0 + td.sin(y * 0), 10_000),
    "saved results": (lambda y: td.log(td.exp(y)), 10_000),
    "views": (lambda y: y[::-1], 20_000),
    "writes": (write_through_a_view, 10_000),
    "lists": (lambda y: td.concat([y]), 10_000),
    "functions with two results": (lambda y: Swap.apply(y, y)[0], 4_000),
}


@pytest.mark.parametrize("runs", [True, False])
@pytest.mark.parametrize("name", STEPS)
def test_a_deep_graph_runs_and_is_freed_without_recursion(name, runs):
    def chain():
        step, depth = STEPS[name]
        x = leaf()
        y = x.copy()
        for _ in range(depth):
            y = step(y)
        if runs:
            assert_close(grad(y.sum(), x)[0], [1, 1, 1])
        freed = weakref.ref(x)
        del x, y
        assert freed() is None

    on_a_small_stack(chain)


def test_a_graph_a_million_nodes_deep():
    def chain():
        y = x = leaf(1.0)
        for _ in range(1_000_000):
            y = -y
        y.backward()
        assert x.grad == 1

    gc.disable()
    try:
        on_a_small_stack(chain)
    finally:
        gc.enable()


def test_a_write_through_a_long_chain_of_views():
    def chain():
        x, view = leaf(), (base := td.zeros(3))
        for _ in range(10_000):
            view = view[::-1]
        view += x
        assert_close(grad((base + view).sum(), x)[0], [2, 2, 2])

    on_a_small_stack(chain)


def test_a_node_saves_only_what_the_needed_formulas_name():
    x, constant = leaf() * 1, td.ones(3)
    watched = [weakref.ref(x), weakref.ref(constant)]
    y = x * constant + x
    del x, constant
    assert [ref() is None for ref in watched] == [True, False]
    assert y.requires_grad


@pytest.mark.parametrize("step", [td.sin, lambda y: Swap.apply(y, y)[0]])
@pytest.mark.parametrize("retain_graph", [False, True])
def test_a_saved_value_is_let_go_as_soon_as_backward_has_passed(step, retain_graph):
    x, seen = leaf(), []
    saved = x * 1
    loss, watched = step(saved).sum(), weakref.ref(saved)
    del saved
    x.register_hook(lambda _: seen.append(watched() is not None))
    loss.backward(retain_graph=retain_graph)
    assert seen == [retain_graph]


def test_a_saved_result_makes_no_cycle():
    x, saved = leaf(), td.ones(3)
    watched = weakref.ref(saved)
    y = td.exp(x * saved)
    y *= y
    gc.disable()
    try:
        del saved, y
        assert watched() is None
    finally:
        gc.enable()


def by_hook(y):
    y.register_hook(lambda _: y)
    return y


def by_context(y):
    y = Swap.apply(y, y)[0]
    y.grad_fn.closure = lambda: y
    return y


def by_grad(y):
    y = y.detach().requires_grad_()
    td.sin(y).sum().backward(create_graph=True)
    return y


def by_view(y):
    view = y[1:]
    y.register_hook(lambda _: view)
    return view


@pytest.mark.parametrize("close", [by_hook, by_context, by_grad, by_view])
def test_cycles_are_collected(close):
    watched = weakref.ref(close(leaf() * 1))
    gc.collect()
    assert watched() is None


def assign(y, i, p):
    y[i + 1] = y[i] + p * y[i]


def update(y, i, p):
    y[i + 1] += p * y[i]


def assign_element(y, i, p):
    y[i + 1][0] = p * y[i][0]


def write_out(y, i, p):
    td.multiply(y[i], p, out=y[i + 1])


def assign_by_function(y, i, p):
    y[i + 1] = Swap.apply(y[i], p * y[i])[0]


class Allocations(td.DispatchMode):
    """Adds up how far the memory in use rises between one operator call and the next."""

    total = in_use = 0

    def __dispatch__(self, op, args, kwargs):
        self.total += max(tracemalloc.get_traced_memory()[1] - self.in_use, 0)
        tracemalloc.reset_peak()
        self.in_use = tracemalloc.get_traced_memory()[0]
        return op(*args, **kwargs)


@pytest.mark.parametrize("step", [assign, update, assign_element, write_out, assign_by_function])
@pytest.mark.parametrize("is_view", [False, True])
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_loop_over_rows_allocates_rows_and_not_matrices(step, is_view, create_graph):
    steps, shape = 20, (2000, 64)

    def loop():
        p = leaf(0.5)
        y = td.ones(np.prod(shape)).reshape(shape) if is_view else td.ones(shape)
        for i in range(steps):
            step(y, i, p)
        grad(y.sum(), p, create_graph=create_graph)

    loop()  # loads the operators
    tracemalloc.start()
    try:
        with Allocations() as allocated:
            loop()
    finally:
        tracemalloc.stop()
    assert allocated.total < 6 * np.ones(shape).nbytes


def test_threads_run_backward_through_one_graph_and_into_one_leaf():
    w = leaf(np.linspace(0, 1, 20_000))
    shared = td.sin(w)

    def work(k):
        for _ in range(10):
            y = shared * k
            y[0] = 0
            (y + shared).sum().backward(retain_graph=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    expected = 100 * np.cos(w.detach().numpy())
    expected[0] = 40
    np.testing.assert_allclose(w.grad, expected)


def test_two_passes_that_wait_on_the_same_node_keep_their_own_sums():
    x, meeting = leaf(), threading.Barrier(2, timeout=10)
    shared = x * 1

    def wait(_grad):
        meeting.wait()

    def work(k):
        branch = shared * k
        branch.register_hook(wait)
        return grad((branch + shared).sum(), x, retain_graph=True)[0].tolist()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [2, 5])) == [[3] * 3, [6] * 3]
