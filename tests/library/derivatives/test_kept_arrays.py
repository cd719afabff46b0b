"""An ndarray on `ctx` comes back as it was, and is each call's own to write."""

import tracemalloc

import numpy as np
import pytest
from gradient_tools import leaf

import tdispatch as td


@pytest.fixture(params=["attribute", "save_for_backward", "setup_context"])
def keeping(request, lib):
    """`keeping(array, look)` is an identity whose backward gives `look` a getter of the array."""

    def keeping(array, look):
        def keep(ctx):
            if request.param == "save_for_backward":
                ctx.save_for_backward(array)
            else:
                ctx.kept = [array]

        def backward(ctx, g):
            look(lambda: (ctx.saved_tensors or ctx.kept)[0])
            return g

        if request.param != "setup_context":
            methods = {"forward": lambda ctx, x: keep(ctx) or x + 0, "backward": backward}
            return type("Keeping", (td.autograd.Function,), methods).apply
        lib.impl(lib.define("op(Tensor x) -> Tensor"), lambda x: x + 0, "CPU")
        td.ops.grads.op.register_autograd(backward, setup_context=lambda ctx, *_: keep(ctx))
        return td.ops.grads.op

    return keeping


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.array(np.nan),
        np.zeros((0, 2), bool),
        np.array([1j, 2]),
        np.arange(1, 4, dtype=np.longlong),
        np.arange(3, dtype=">f4"),
        np.arange(3, dtype=np.longdouble),
        np.array(["a", "b"]),
        np.array([None, 1]),
        np.ma.array([1.0, 2], mask=[0, 1]),
    ],
    ids=lambda array: str(array.dtype),
)
@pytest.mark.parametrize("is_large", [False, True])
def test_backward_gets_the_same_type_and_the_old_values(keeping, array, is_large):
    array = array[..., None].repeat(2000, -1).T if is_large else array
    given, seen = array.copy(order="K"), []
    y = keeping(given, lambda get: seen.append(get()))(leaf())
    given[...] = 0
    y.sum().backward()
    (found,) = seen
    assert (type(found), found.dtype, found.dtype.char) == (
        type(array),
        array.dtype,
        array.dtype.char,
    )
    assert repr(found.tolist()) == repr(array.tolist())
    assert (found.flags.c_contiguous, found.flags.writeable) == (True, True)


def test_a_backward_sees_its_own_writes_and_no_other_calls(keeping):
    def add_one(get):
        get()[...] += 1
        seen.append(get()[0])

    array, seen = np.zeros(10_000), []
    f = keeping(array, add_one)
    loss = f(f(f(leaf()))).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert (seen, array.any()) == ([1, 1, 1, 2, 2, 2], False)


def test_a_retained_graph_keeps_no_copy_that_backward_only_read(keeping):
    array = np.full(100_000, np.nan)
    f = keeping(array, lambda get: get())
    loss = f(f(f(leaf()))).sum()
    tracemalloc.start()
    try:
        loss.backward(retain_graph=True)
        assert tracemalloc.get_traced_memory()[0] < array.nbytes
    finally:
        tracemalloc.stop()


def test_a_backward_on_arrays_may_write_to_an_operand_that_came_as_an_ndarray(lib):
    def backward(ctx, g: np.ndarray):
        (scale,) = ctx.saved_tensors
        scale *= g
        return scale, None

    lib.impl(lib.define("op(Tensor x, Tensor scale) -> Tensor"), td.multiply, "CPU")
    op = td.ops.grads.op
    op.register_autograd(
        backward, setup_context=lambda ctx, inputs, _: ctx.save_for_backward(inputs[1])
    )
    x, scale = leaf(np.ones(10_000)), np.full(10_000, 2.0)
    op(op(op(x, scale), scale), scale).sum().backward()
    assert (set(x.grad.tolist()), set(scale)) == ({8}, {2})
