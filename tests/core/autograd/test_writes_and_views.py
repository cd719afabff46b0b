"""Saved values survive writes, and a view shares its base's history."""

import gc

import numpy as np
import pytest
from gradient_tools import assert_close, check_twice, leaf

import tdispatch as td
from tdispatch.autograd import grad


def unrecorded(x):
    with td.no_grad():
        x += 100


def excluded(x):
    with td.exclude_keys("Autograd"):
        x += 100


WRITES = [
    unrecorded,
    excluded,
    lambda x: x.__imul__(100),
    lambda x: x.__setitem__(slice(1, None), 100),
    lambda x: x.__setitem__([0, 0], 100),
    lambda x: x.__setitem__(x > 0, 100),
    lambda x: x[::-1].__iadd__(100),
    lambda x: x.detach().__iadd__(100),
    lambda x: td.add(x, 100, out=x),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_saved_input_or_result_survives_any_declared_write(write, device):
    x = leaf(device=device)
    argument = x.copy()
    result = td.exp(x)
    loss = td.sin(argument).sum() + result.sum()
    write(argument)
    write(result)
    (first,) = grad(loss, x, create_graph=True)
    assert_close(first, np.cos([1, 2, 3]) + np.exp([1, 2, 3]))
    assert_close(grad(first.sum(), x)[0], np.exp([1, 2, 3]) - np.sin([1, 2, 3]))


def test_a_step_between_forward_and_backward_leaves_the_old_gradient():
    w = leaf()
    loss = (w * w).sum()
    unrecorded(w)
    loss.backward()
    assert_close(w.grad, [2, 4, 6])
    assert w.is_leaf


@pytest.mark.parametrize("write", WRITES[2:7] + WRITES[8:])
def test_a_recorded_write_to_a_leaf_is_refused_and_changes_nothing(write):
    x = leaf()
    with pytest.raises(td.AutogradError, match=r"core::.*leaf.*no_grad"):
        write(x)
    assert (x.tolist(), x.is_leaf) == ([1, 2, 3], True)


def test_arrays_that_a_script_reuses_are_copied_when_saved():
    x, operand, mask = leaf(), np.array([4.0, 5, 6]), np.array([True, False, False])
    index, shared_index = np.array([0, 0]), np.array([1])
    loss = (x * operand).sum() + x[index].sum() + x[td.asarray(shared_index)].sum()
    loss = loss + td.where(mask, x, 0).sum()
    operand[:], index[:], shared_index[:], mask[:] = 0, 2, 2, True
    loss.backward()
    assert_close(x.grad, [7, 6, 6])


def test_requires_grad_copies_its_array():
    array = np.ones(3)
    assert not np.shares_memory(leaf(array).detach().numpy(), array)


def test_a_value_that_requires_grad_is_not_written_to_an_ndarray():
    array = np.zeros(3)
    with pytest.raises(td.AutogradError, match=r"core::add\.out.*plain array"):
        td.add(leaf(), 1, out=array)
    with pytest.raises(td.AutogradError):
        array += leaf()
    with pytest.raises(td.AutogradError):
        array[:] = leaf()
    assert not array.any()


def test_a_recurrence_by_assignment(device):
    p = leaf(0.5, device=device)
    y = td.ones((5, 2), device=device)
    for i in range(4):
        y[i + 1] = y[i] + p * y[i]
    assert_close(grad(y[-1, 0], p)[0], 4 * 1.5**3)


def test_only_the_write_that_won_has_a_gradient(device):
    x, y = leaf(device=device), td.zeros(2, device=device)
    y[[0, 1, 0]] = x
    (y[[0, 0, 1]]).sum().backward()
    assert_close(x.grad, [0, 1, 2])


def test_out_takes_the_history_of_the_result_and_drops_its_own(device):
    x, old = leaf(device=device), leaf(device=device)
    out = old * 1
    assert td.multiply(x, x, out=out) is out
    of_x, of_old = grad(out.sum(), [x, old])
    assert_close(of_x, [2, 4, 6])
    assert_close(of_old, [0, 0, 0])


@pytest.mark.parametrize("out", [(0, "float64"), (3, "float32"), (3, "complex128")])
def test_an_out_that_is_resized_or_of_another_dtype(out):
    x, out = leaf(), td.empty(out[0], dtype=out[1])
    td.exp(x, out=out)
    assert_close(grad(out.real.sum(), x)[0], np.exp([1, 2, 3]))


def test_a_view_follows_a_base_that_comes_to_require_grad(device):
    base = td.zeros((2, 3), device=device)
    row = base.T.T[1]
    base.requires_grad_()
    assert row.requires_grad
    assert_close(grad(row.sum(), base)[0], [[0, 0, 0], [1, 1, 1]])
    base.requires_grad_(False)
    assert not row.requires_grad
    x, column = leaf(device=device), base[:, 0]
    row += x
    assert_close(grad(column.sum(), x)[0], [1, 0, 0])


def test_a_view_made_under_no_grad_still_follows_its_base():
    x = leaf()
    with td.no_grad():
        view = x[1:]
    assert_close(grad(view.sum(), x)[0], [0, 1, 1])


def test_after_a_write_through_a_view_its_gradient_goes_by_the_base():
    base = leaf([1.0, 2, 3, 4]) * 1
    view = base.reshape(2, 2)
    view *= 2
    assert_close(grad(view[0].sum(), base)[0], [1, 1, 0, 0])


def test_a_view_can_become_a_leaf():
    x = td.ones(4).reshape(2, 2).requires_grad_()
    x[0].sum().backward()
    assert_close(x.grad, [[1, 1], [0, 0]])


def test_detach_shares_the_storage_but_not_the_history():
    y, w = leaf() * 1, leaf()
    cut = y.detach()
    cut += w
    assert y.tolist() == [2, 4, 6]
    assert grad(y.sum(), w, allow_unused=True) == (None,)


def test_writes_through_the_parts_of_a_complex_tensor():
    def rotate(z, w):
        z.real[1:] *= z.imag[:-1]
        z.imag[...] = w * z.real
        return z * z

    check_twice(rotate, leaf([1 + 2j, 3 - 1j, 0.5j]), leaf())


def test_a_write_through_a_reshape_whose_gradient_has_other_strides():
    def scale(x):
        x.reshape(-1)[1:4] *= x[0, 0]
        return x.T * td.asarray([[1.0, 2], [3, 4], [5, 6]])

    check_twice(scale, leaf([[1.0, 2, 3], [4, 5, 6]]))


def test_a_chain_of_unrecorded_views_follows_each_change_of_its_base():
    x = leaf()
    with td.no_grad():
        view = x[::-1][1:][:1]
    for requires_grad in (False, True, False, True):
        x.requires_grad_(requires_grad)
        assert view.requires_grad is view.requires_grad is requires_grad
    assert_close(grad(view.sum(), x)[0], [0, 1, 0])


@pytest.mark.parametrize(
    "write",
    ["buf[...] = p", "buf += p", "buf[1:][0] = p", "buf[[1]] = p", "td.sin(p + buf, out=buf)"],
)
def test_a_recorded_write_to_a_leaf_through_its_base_is_refused(write, device):
    buf, p = td.zeros(4, device=device), leaf(2.0, device=device)
    part = buf[:3][:2].requires_grad_()
    gc.collect()
    with pytest.raises(td.AutogradError, match="view that was made a leaf"):
        exec(write, {"td": td, "buf": buf, "p": p})
    assert (buf.tolist(), part.is_leaf) == ([0] * 4, True)


def test_the_rest_of_such_a_base_can_be_written_and_all_of_it_once_the_leaf_is_gone(device):
    buf, p = td.zeros(4, device=device), leaf(2.0, device=device)
    part = buf[::2].requires_grad_()
    buf[1::2] = p
    buf[[1, 3]] = p
    with td.no_grad():
        buf[0] = 7
    assert_close(grad((part * part).sum() + buf.sum(), part, retain_graph=True)[0], [14, 0])
    del part
    buf[...] = p
    assert_close(grad(buf.sum(), p)[0], 4)


def test_such_a_base_is_refused_only_while_the_leaf_requires_grad():
    buf, p = td.zeros(4), leaf(2.0)
    part = buf[:2].requires_grad_().requires_grad_(False)
    buf[...] = p
    part.requires_grad_()
    with pytest.raises(td.AutogradError, match="made a leaf"):
        buf[0] = p


def test_a_leaf_of_such_a_leaf_is_known_to_the_first_base():
    buf, p = td.zeros(4), leaf(2.0)
    part = buf[1:].requires_grad_().requires_grad_(False)[:1].requires_grad_()
    buf[2:] = p
    with pytest.raises(td.AutogradError, match="made a leaf"):
        buf[1] = p
    assert part.tolist() == [0]


def test_a_write_that_raises_once_it_is_made_leaves_no_old_history():
    x = leaf()
    y = x * 1e200
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        y[1:] *= 1e200
    with pytest.raises(td.AutogradError, match="may already have written"):
        y.sum().backward()
