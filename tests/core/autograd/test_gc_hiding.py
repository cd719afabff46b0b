"""Graphs are hidden from the garbage collector, until something makes a cycle possible."""

import gc
import weakref

import pytest

import tdispatch as td


def leaf():
    return td.asarray([1.0, 2.0], requires_grad=True)


def downstream(x):
    """Through a bundle, a write through a view, and a call with several results."""
    y = td.stack([td.sin(x), x * x])
    y[0] *= 2
    return td.exp(td.linalg.slogdet(y).logabsdet)


def test_a_plain_graph_gives_the_collector_nothing_to_walk():
    def tracked_after(steps):
        rows, rate = td.ones((steps + 1, 2)), leaf()
        for i in range(steps):
            rows[i + 1] = rows[i] * rate
        gc.collect()
        return len(gc.get_objects())

    tracked_after(2)
    assert tracked_after(1002) - tracked_after(2) < 100


def hook_on_an_older_node(x):
    middle = x * 2
    end = downstream(middle)
    middle.register_hook(lambda _grad, end=end: None)


def hook_before_the_rest(x):
    middle, kept = downstream(x), []
    middle.register_hook(lambda _grad: kept and None)
    kept.append(middle * x)


def hook_on_the_leaf(x):
    kept = []
    x.register_hook(lambda _grad: kept and None)
    kept.append(downstream(x))


def grad_with_a_history(x):
    downstream(x).backward(create_graph=True)


def grad_assigned(x):
    x.grad = td.sin(x)


def grad_written(x):
    downstream(x).backward()
    x.grad[:1] += td.sin(x)[:1]


def retained_grad(x):
    middle = td.sin(x)
    middle.retain_grad()
    (middle * middle).sum().backward(create_graph=True, inputs=[middle])


def context(x):
    kept = []

    class Keeps(td.autograd.Function):
        @staticmethod
        def forward(ctx, y):
            ctx.kept = lambda: kept
            return y * 1

    kept.append(downstream(Keeps.apply(td.sin(x))))


def closed_formula(x):
    kept = []
    with td.library.Library("cycles", "DEF") as lib:
        lib.define("same(Tensor x) -> Tensor")
        lib.impl("same", lambda x: x * 1, "CPU")
        td.library.register_derivative("cycles::same", x=lambda grad: kept and grad)
        kept.append(downstream(td.ops.cycles.same(x)))


@pytest.mark.parametrize(
    "close_a_cycle",
    [
        hook_on_an_older_node,
        hook_before_the_rest,
        hook_on_the_leaf,
        grad_with_a_history,
        grad_assigned,
        grad_written,
        retained_grad,
        context,
        closed_formula,
    ],
)
def test_a_cycle_through_the_graph_is_collected(close_a_cycle):
    x = leaf()
    close_a_cycle(x)
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


def test_a_cycle_through_a_saved_argument_is_collected():
    with td.library.Library("cycles", "DEF") as lib:
        lib.define("same(Tensor x, Any note) -> Tensor")
        lib.impl("same", lambda x, note: x * 1, "CPU")
        td.library.register_derivative("cycles::same", x=lambda grad, note: grad)
        x, note = leaf(), []
        note.append(downstream(td.ops.cycles.same(x, note)))
        alive = weakref.ref(x)
        del x, note
        gc.collect()
        assert alive() is None


@pytest.mark.parametrize("between", [gc.collect, gc.freeze])
def test_a_cycle_through_a_views_base_is_collected_after_other_views_have_gone(between, request):
    request.addfinalizer(gc.unfreeze)
    td.ones(2)[:]
    between()
    base, kept = leaf(), []
    base.register_hook(lambda _grad, kept=kept: None)
    kept.append(base[:])
    watch = weakref.ref(base)
    del base, kept
    gc.collect()
    assert watch() is None
