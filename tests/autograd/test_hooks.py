"""`register_hook` and `retain_grad`."""

import pytest
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch.autograd import grad


def test_hooks_see_the_whole_gradient_once_and_in_order():
    x, seen = leaf(), []
    y = x * 1
    y.register_hook(lambda g: g * 10)
    y.register_hook(lambda g: seen.append(g.tolist()))
    x.register_hook(lambda g: g + 1)
    (y + y).sum().backward()
    assert seen == [[20, 20, 20]]
    assert_close(x.grad, [21, 21, 21])


def test_a_removed_hook_is_not_called():
    x = leaf()
    x.register_hook(lambda g: g * 2).remove()
    with x.register_hook(lambda g: g * 3):
        assert_close(grad(x.sum(), x)[0], [3, 3, 3])
    assert_close(grad(x.sum(), x)[0], [1, 1, 1])


def test_a_hook_that_writes_to_its_gradient_changes_no_other():
    a, b, seed = leaf(), leaf(), td.ones(3)

    def double(g):
        g *= 2

    a.register_hook(double)
    (a + b).backward(seed)
    assert [a.grad.tolist(), b.grad.tolist(), seed.tolist()] == [[2] * 3, [1] * 3, [1] * 3]


def test_a_gradient_that_a_hook_keeps_is_not_edited_later():
    x, kept = leaf(), []
    y = x * 1
    y[0] = 0
    y.register_hook(kept.append)
    (y * 2).sum().backward()
    assert_close(kept[0], [2, 2, 2])
    assert_close(x.grad, [0, 2, 2])


def test_a_hook_stays_with_the_value_and_retain_grad_with_the_tensor():
    x, seen = leaf(), []
    y = x * 1
    y.register_hook(seen.append)
    y.retain_grad()
    y *= 5
    y.sum().backward()
    assert_close(seen[0], [5, 5, 5])
    assert_close(y.grad, [1, 1, 1])


def test_retain_grad_adds_up_what_the_hooks_leave():
    y = leaf() * 1
    y.retain_grad()
    y.register_hook(lambda g: g * 2)
    y.sum().backward(retain_graph=True)
    y.sum().backward()
    assert_close(y.grad, [4, 4, 4])


def test_if_a_hook_raises_no_grad_changes_and_grad_mode_is_back():
    early, late = leaf(), leaf()
    y = early * 1
    y.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (y * late.copy()).sum().backward()
    assert (early.grad, late.grad, td.is_grad_enabled()) == (None, None, True)


def test_misuse_is_explained():
    with pytest.raises(td.AutogradError, match="does not require grad"):
        td.ones(3).register_hook(print)
    with pytest.raises(td.AutogradError, match="does not require grad"):
        td.ones(3).retain_grad()
    with pytest.raises(TypeError, match="callable"):
        leaf().register_hook(3)
    y = td.sin(leaf())
    y.register_hook(lambda g: g[:2])
    with pytest.raises(td.AutogradError, match=r"core::sin.*\(3,\)"):
        y.sum().backward()


def test_a_new_graph_has_no_hook_of_a_freed_one():
    x, held = leaf(), [leaf() * 1 for _ in range(3000)]  # so that what is freed next is kept
    for _ in range(20):
        (x * 1).register_hook(lambda g: g * 10)
        td.unstack(x)
    for _ in held[:20]:
        (x * 1).sum().backward()
    assert_close(x.grad, [20, 20, 20])
