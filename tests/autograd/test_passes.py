"""`backward`, `grad`, and the tensor's attributes that they fill."""

import math

import numpy as np
import pytest
from gradient_tools import assert_close, leaf

import tdispatch as td
from tdispatch.autograd import backward, grad


def test_backward_adds_to_grad(device):
    x = leaf(device=device)
    (x * x).sum().backward()
    (3 * x).sum().backward()
    assert_close(x.grad, [5, 7, 9])
    assert x.grad.device == device
    assert not x.grad.requires_grad


def test_grad_returns_gradients_and_changes_no_grad():
    x, w = leaf(), leaf(2.0)
    y = x * w
    of_x, of_w, of_y = grad((y * y).sum(), [x, w, y])
    assert_close(of_x, [8, 16, 24])
    assert_close(of_w, 56)
    assert_close(of_y, [4, 8, 12])
    assert (x.grad, w.grad, y.grad) == (None, None, None)


def test_several_outputs_add_up():
    x = leaf()
    y = x * x
    backward([y, y.sum(), y], [np.array([1.0, 0, 0]), None, td.ones(3)])
    assert_close(x.grad, [6, 8, 12])


def test_inputs_limits_which_grads_are_filled():
    x, w = leaf(), leaf()
    y = x * w
    (y * 2).sum().backward(inputs=[w, y])
    assert x.grad is None
    assert_close(w.grad, [2, 4, 6])
    assert_close(y.grad, [2, 2, 2])


def test_an_unused_input_is_an_error_or_none_or_zeros():
    x, unused = leaf(), leaf()
    with pytest.raises(td.AutogradError, match="do not depend on input 1"):
        grad(x.sum(), [x, unused])
    assert grad(x.sum(), [x, unused], allow_unused=True)[1] is None
    assert_close(grad(x.sum(), [x, unused], materialize_grads=True)[1], [0, 0, 0])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: (x * 2).backward(), td.AutogradError, "one element"),
        (lambda x: (x * 1j).sum().backward(), td.AutogradError, "real output"),
        (lambda x: x.detach().sum().backward(), td.AutogradError, "does not require grad"),
        (lambda x: (x * 2).backward(td.ones(2)), td.AutogradError, r"shape \(2,\)"),
        (lambda x: (x * 2).backward(td.ones(3) * 1j), td.AutogradError, "real output"),
        (lambda x: (x * 2).backward(td.ones(3, device="meta")), td.AutogradError, "on meta"),
        (lambda x: grad(x.sum(), [x, td.ones(3)]), td.AutogradError, "input 1 does not require"),
        (lambda x: grad(x.sum(), np.ones(3)), TypeError, "must be Tensors"),
        (lambda x: grad(x.sum(), []), ValueError, "empty"),
        (lambda x: grad(x * 2, x, [1.0, 1.0, 1.0]), ValueError, "3 gradients for 1 outputs"),
        (lambda x: leaf([1, 2]), td.AutogradError, "int64"),
        (lambda x: (x * 2).requires_grad_(False), td.AutogradError, "core::multiply"),
        (lambda x: x.requires_grad_(1), TypeError, "True or False"),
        (lambda x: setattr(x, "grad", td.ones(2)), ValueError, "shape"),
        (lambda x: setattr(x, "grad", np.ones(3, "float32")), TypeError, "dtype"),
        (lambda x: setattr(x, "grad", 0), TypeError, "Tensor or None"),
    ],
)
def test_misuse_is_explained_and_changes_nothing(call, error, words):
    x = leaf()
    with pytest.raises(error, match=words):
        call(x)
    assert x.grad is None
    assert x.requires_grad


def test_a_second_backward_through_freed_values_names_the_operator():
    x = leaf()
    loss = td.sin(x).sum() + x.sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(td.AutogradError, match=r"core::sin.*retain_graph"):
        loss.backward()
    assert_close(x.grad, 2 * (np.cos([1, 2, 3]) + 1))


def test_create_graph_gives_derivatives_of_any_order(device):
    x = leaf(2.0, device=device)
    y, found = x**4, []
    for _ in range(4):
        (y,) = grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [32, 48, 48, 24]


def test_create_graph_alone_decides_whether_grad_has_a_history():
    x = leaf(2.0)
    first, second = x**3, x**2
    with td.no_grad():
        first.backward(create_graph=True)
        second.backward(create_graph=True)
        twice = grad(first, [x, x], create_graph=True)
    assert_close(grad(x.grad, x, retain_graph=True)[0], 14)
    assert [grad(g, x, retain_graph=True)[0].item() for g in twice] == [12, 12]
    second.backward()
    assert not x.grad.requires_grad  # a history for only some of its terms would be wrong


def test_a_gradient_is_differentiable_for_the_seed():
    x, seed = leaf(), leaf([1.0, 1.0, 1.0])
    (product,) = grad(x * x, x, seed, create_graph=True)
    assert_close(grad(product.sum(), seed)[0], [2, 4, 6])


def test_an_ndarray_seed_may_be_reused_before_the_second_pass():
    x, seed = leaf(), np.ones(3)
    (first,) = grad(td.exp(x), x, seed, create_graph=True)
    seed[:] = 0
    assert_close(grad(first.sum(), x)[0], np.exp([1, 2, 3]))


@pytest.mark.parametrize("create_graph", [False, True])
def test_no_gradient_shares_memory_with_another_or_with_the_seed(create_graph):
    a, b, c, seed = leaf(), leaf(), leaf(), td.ones(3)
    y = a + b
    y.retain_grad()
    y.backward(seed, create_graph=create_graph)
    c.grad = a.grad
    returned = grad(a + b, [a, b, a], seed, create_graph=create_graph)
    arrays = [t.detach().numpy() for t in (a.grad, b.grad, c.grad, y.grad, seed, *returned)]
    for i, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays[:i])


def test_grad_can_be_updated_in_place_and_cleared():
    x = leaf()
    x.sum().backward()
    held = x.grad
    x.grad *= 2
    x.grad[0] = 0
    assert x.grad is held
    assert_close(held, [0, 2, 2])
    x.grad = None
    assert x.grad is None


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("other", ["bool", "uint8", "int64", "float32", "float64", "complex128"])
def test_a_gradient_has_its_tensors_shape_and_dtype(dtype, other):
    x = leaf([[1.0], [2.0]], dtype)
    (x * td.ones((4, 2, 3), dtype=other)).real.sum().backward()
    assert x.grad.dtype == dtype
    assert_close(x.grad, [[12], [12]])


def test_grad_fn_is_leaf_and_detach():
    x = leaf()
    y = td.exp(x)
    assert (x.is_leaf, x.grad_fn, y.is_leaf, y.grad_fn.name()) == (True, None, False, "core::exp")
    cut = y.detach()
    assert cut.is_leaf
    assert not cut.requires_grad
    assert np.shares_memory(cut.numpy(), y.detach().numpy())
    assert not (x > 0).requires_grad
    assert not x.astype("int64").requires_grad


def test_a_leaf_that_stops_requiring_grad_gets_none():
    x, w = leaf(), leaf()
    loss = (x * w).sum()
    w.requires_grad = False
    loss.backward()
    assert w.grad is None
    assert_close(x.grad, [1, 2, 3])


def test_gradients_flow_through_nested_lists_and_between_devices(device):
    x = leaf()
    matrix = td.asarray([[x[0], 1], [2 * x[2], x[0]]])
    matrix.to_device(device).sum().backward()
    assert_close(x.grad, [2, 0, 2])
    assert x.grad.device == "cpu"


def test_backward_runs_on_meta():
    x = td.ones((2, 3), device="meta").requires_grad_()
    y = td.sin(x)
    y[0] *= 2
    y.sum().backward()
    assert (x.grad.shape, x.grad.device) == ((2, 3), "meta")


@pytest.mark.parametrize(
    "way_out",
    [np.asarray, memoryview, float, complex, math.sin, td.Tensor.numpy, lambda x: x.array],
)
def test_a_way_out_of_the_graph_refuses_only_while_recording(way_out):
    x = leaf(1.0)
    with pytest.raises(td.AutogradError, match="detach"):
        way_out(x)
    way_out(x.detach())
    with td.no_grad():
        way_out(x)
    with td.exclude_keys("Autograd"):
        way_out(x)
    assert (x.item(), x.tolist(), bool(x > 0)) == (1, 1, True)


@pytest.mark.parametrize("create_graph", [False, True])
def test_materialized_zeros_require_grad_with_create_graph(device, create_graph):
    x, unused = leaf(device=device), leaf(device=device)
    (zeros,) = grad((x * x).sum(), unused, create_graph=create_graph, materialize_grads=True)
    assert (zeros.tolist(), zeros.requires_grad) == ([0, 0, 0], create_graph)
    if create_graph:
        assert grad(zeros.sum(), x, materialize_grads=True)[0].tolist() == [0, 0, 0]
        zeros.sum().backward()
    zeros += x
    zeros.sum().backward()
    assert (x.grad.tolist(), unused.grad) == ([1, 1, 1], None)


def test_materialized_zeros_are_no_variable_to_a_transform():
    def slope_for_unused(x):
        other = x * 1
        return x + grad((x * x).sum(), other, create_graph=True, materialize_grads=True)[0]

    found = td.autograd.jacobian(slope_for_unused)([1.0, 2.0])
    assert (type(found).__name__, found.tolist()) == ("ndarray", [[1, 0], [0, 1]])
    assert td.autograd.gradgradcheck(lambda x, unused: x**3, (leaf(), leaf()))
