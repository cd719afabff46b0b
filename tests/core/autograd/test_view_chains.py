"""Long chains of views are shortened, and large saved values outlive writes. Neither may show."""

import numpy as np
import pytest
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch._core.autograd.view_chains import path_of
from tdispatch.autograd import grad


def random_view(rng, shape):
    """As text. Few of them shrink, so that a long chain keeps some elements."""
    ndim, size = len(shape), int(np.prod(shape))
    axis, other = (int(rng.integers(-ndim, ndim)) for _ in range(2))
    before = ":, " * (axis % ndim)
    first = next((k for k in (2, 3, 5) if size % k == 0), 1)
    options = [
        "x.T", "x[...]", "x.real", f"xp.flip(x, {axis})", "xp.flip(x)", f"x[{before}::-1]",
        f"xp.moveaxis(x, {axis}, {other})", f"x.transpose({rng.permutation(ndim).tolist()})",
        "x.reshape(-1)", "x.ravel('F')", f"x.reshape({first}, -1)", f"x.reshape(-1, 1, {first})",
    ]  # fmt: skip
    options += ["x.mT"] * (ndim > 1) + ["x.squeeze()"] * (size > 1)
    options += [f"x[{before}None]", f"xp.expand_dims(x, {axis})"] * (ndim < 5)
    if shape[axis] == 1 < ndim:
        options += [f"x[{before}-1]", f"x[{before}0, ...]"]
    if shape[axis] > 3 and rng.random() < 0.4:
        options += [f"x[{before}{part}]" for part in ("1:", ":-1", "-2::-1", "::2")]
    return rng.choice(options)


def chain(rng, array, length):
    """Steps that are all views of this array."""
    steps = []
    while len(steps) < length:
        step = random_view(rng, array.shape)
        view = eval(step, {"xp": np, "x": array})
        if np.shares_memory(view, array):
            array = view
            steps.append(compile(step, step, "eval"))
    return steps


def slope(program, start, direction):
    """Of a polynomial, so a complex step gives it exactly. On NumPy, `.real` is left out."""
    return program(np, start + 1e-30j * direction).imag / 1e-30


@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
def test_writes_and_reads_along_a_long_chain_of_views(order, keeps, device):
    for seed in range(8 if device == "cpu" else 1):
        rng = np.random.default_rng(seed)
        start, direction = rng.random((2, 6, 4, 10))
        steps = chain(rng, np.array(start.T).T if order == "F" else start, 120)
        events = rng.choice(["none", "none", "none", "write", "scale", "read", "root"], len(steps))

        def program(xp, a, steps=steps, events=events):
            root = x = a.T.copy().T if order == "F" else a.copy()
            loss, kept = 0, []
            for step, event in zip(steps, events, strict=True):
                kept += [x] * keeps
                if xp is td or step.co_filename != "x.real":
                    x = eval(step, {"xp": xp, "x": x})
                if event == "write":
                    x[0] = x[-1] * a[0, 0, 0] + a[1, 1, 1]
                elif event == "scale":
                    x *= a[2, 2, 2] + 0.3
                elif event == "read":
                    loss = loss + (x[-1] * x[0]).sum()
                elif event == "root":
                    root[1] += a[3]
            assert xp is np or keeps or len(path_of(x)) < 60
            return loss + (root * root).sum() + sum(view[0].sum() for view in [*kept[::7], x])

        a = leaf(start, device=device)
        loss = program(td, a)
        assert loss.item() == pytest.approx(program(np, start))
        for create_graph in (True, False):
            (found,) = grad(loss, a, create_graph=create_graph)
            found = np.sum(np.array(found.tolist()) * direction)
            assert found == pytest.approx(slope(program, start, direction)), seed


def test_a_chain_made_without_gradients_follows_its_base_once_that_has_one(device):
    for seed in range(20 if device == "cpu" else 2):
        rng = np.random.default_rng(seed)
        places = np.arange(240.0).reshape(6, 4, 10)
        x = base = td.array(places, device=device)
        for step in chain(rng, places, 150):
            places, x = eval(step, {"xp": np, "x": places}), eval(step, {"xp": td, "x": x})
        assert len(path_of(x)) < 100
        weights, expected = rng.random(places.shape), np.zeros(240)
        expected[places.astype(int)] = weights
        base.requires_grad_()
        (found,) = grad(x, base, td.asarray(weights, device=device))
        assert_close(found.reshape(-1), expected)
        with td.no_grad():
            x[...] = -1
        assert (base == -1).reshape(-1).tolist() == (expected > 0).tolist()


def test_a_view_that_is_held_stays_a_base_of_those_beneath_it():
    x = td.arange(200.0)
    for step in range(150):
        x = x[1:]
        if step == 9:
            held = x
    held.requires_grad_()
    (found,) = grad(x[0] * 2, held)
    assert found.tolist() == [0] * 140 + [2] + [0] * 49


def test_a_users_view_keeps_its_own_derivative_within_a_long_chain(lib):
    lib.define("reverse_gradient(Tensor(a) x) -> Tensor(a)")
    lib.impl("reverse_gradient", lambda x: x.numpy()[...], "CPU")
    td.ops.grads.reverse_gradient.register_derivative(x=lambda grad: -grad)
    x = base = td.ones((2, 3))
    for step in range(200):
        x = td.ops.grads.reverse_gradient(x) if step == 50 else x.T
    base.requires_grad_()
    assert_close(grad(x[0].sum(), base)[0], [[-1, 0, 0], [-1, 0, 0]])


@pytest.mark.parametrize("watch", ["hook", "retain_grad", "input"])
def test_a_view_that_is_watched_gets_the_gradient_of_its_parts(watch):
    w, seen = leaf(np.ones((2, 3))), []
    view = w.T
    if watch == "hook":
        view.register_hook(seen.append)
    elif watch == "retain_grad":
        view.retain_grad()
    loss = view[0].sum() + 2 * view[1:][1, 0]
    if watch == "input":
        seen += grad(loss, [view, w], retain_graph=True)[:1]
    loss.backward()
    assert_close(view.grad if watch == "retain_grad" else seen[0], [[1, 1], [0, 0], [2, 0]])
    assert_close(w.grad, [[1, 0, 2], [1, 0, 0]])


def test_a_hook_on_a_view_sees_what_a_write_to_it_left():
    y, seen = leaf() * 1, []
    view = y[1:]
    view.register_hook(seen.append)
    view[0] = 5
    y.sum().backward()
    assert_close(seen[0], [0, 1])


def random_part(rng, shape):
    def along(size):
        start = int(rng.integers(size))
        stop = start + int(rng.integers(1, size))
        return rng.choice([start, slice(start, stop), slice(start, None, rng.choice([2, -1, -3]))])

    return (*map(along, shape[: rng.integers(1, len(shape) + 1)]), ...)


@pytest.mark.parametrize("shape", [(600,), (40, 50), (6, 20, 30)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_saved_part_keeps_its_values_through_writes_to_any_other(shape, dtype):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = td.asarray(np.array(rng.random(shape), dtype, order=rng.choice(["C", "F"])))
        p, loss, expected = leaf(1.0), 0, 0
        for _ in range(60):
            part = rng.choice([lambda v: v, lambda v: v.real, lambda v: v.T])(
                y[random_part(rng, shape)]
            )
            loss, expected = loss + (part * p).sum().real, expected + part.sum().real.item()
            where, kind = random_part(rng, shape), rng.integers(4)
            if kind == 0:
                y[where] += 1
            elif kind == 1:
                y[tuple(rng.integers(-size, size, 2) for size in shape)] = rng.random()
            elif kind == 2:
                y[tuple(int(rng.integers(size)) for size in shape)] = rng.random()
            else:
                y[where] = rng.random()
        assert grad(loss, p)[0].item() == pytest.approx(expected, 1e-12), seed


@pytest.mark.parametrize("copy", [None, False])
@pytest.mark.parametrize("shape", [(6, 8), (2, 2, 2, 2, 3)])
def test_a_reshape_may_be_a_view_of_a_tensor_and_not_of_its_gradient(shape, copy, device):
    x = leaf(np.ones(shape), device=device)
    view = td.reshape((x.T * 1).T, -1, copy=copy)
    for _ in range(20):
        view[1] = view[0] * 1
        view = view[1:]
    assert_close(grad(view[0], x)[0].reshape(-1), np.eye(48)[0])


def test_an_explicit_view_of_a_strided_leaf_has_a_gradient():
    w = td.asarray(np.ones((3, 4))[::-1]).requires_grad_()
    assert grad(td.reshape(w[::-1], -1, copy=False)[0], w)[0][2, 0] == 1


def test_a_chain_may_run_empty_in_64_dimensions():
    x = td.zeros((1,) * 63 + (5,))
    for _ in range(80):
        x = x[..., 1:]
    assert (x.size, len(path_of(x)) < 40) == (0, True)
