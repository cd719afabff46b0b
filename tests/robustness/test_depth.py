"""Long chains are freed, and deep nests refused, without using up the C stack."""

import contextvars
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tdispatch as td

LINKS = 15_000


def on_small_stack(work):
    """With 256 KiB, recursion through LINKS frames crashes as surely as through millions."""
    # Python 3.13 itself recurses 10,000 levels to free nested tuples.
    before = threading.stack_size(2**23 if sys.version_info[:2] == (3, 13) else 2**18)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()
    finally:
        threading.stack_size(before)


class Identity(td.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.copy()


def hooked(x):
    y = td.ones(2).requires_grad_()
    y.register_hook(lambda grad: grad * x)
    return y


def written(x):
    y = x.copy()
    y[:1] *= 1
    return y


LINKING = {
    "nodes": lambda x: x * x,
    "lists": lambda x: td.concat([x]),
    "outputs": lambda x: td.stack(td.unstack(x)),
    "views": lambda x: x[:],
    "writes": written,
    "functions": Identity.apply,
    "hooks": hooked,
}


@pytest.mark.parametrize("link", LINKING.values(), ids=LINKING)
def test_a_graph_of_any_depth_is_freed(link):
    def work():
        x, marker = td.ones(2).requires_grad_(), set()
        x.register_hook(lambda grad, marker=marker: None)
        watch = weakref.ref(marker)
        del marker
        for _ in range(LINKS // 5):
            x = link(x)
        assert watch() is not None
        del x
        return watch()

    assert on_small_stack(work) is None


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, memoryview])
def test_tensors_and_ndarrays_may_share_memory_in_a_chain_of_any_length(export):
    def work():
        array = np.ones(2)
        x, watch = td.asarray(array), weakref.ref(array)
        del array
        for _ in range(LINKS):
            x = td.asarray(np.asarray(export(x[:])))
        del x
        return watch()

    assert on_small_stack(work) is None


def test_gradients_may_have_gradients_in_a_chain_of_any_length():
    def work():
        first = last = td.ones(2)
        for _ in range(LINKS):
            last.grad = np.ones(2)
            last = last.grad
        watch = weakref.ref(last)
        del last, first
        return watch()

    assert on_small_stack(work) is None


def test_scopes_that_are_never_left_are_freed_with_their_context():
    def enter():
        td.no_grad().__enter__()
        for _ in range(10 * LINKS):
            td.exclude_keys("Mode").__enter__()
        return td.is_grad_enabled()

    assert on_small_stack(lambda: (contextvars.Context().run(enter), td.is_grad_enabled())) == (
        False,
        True,
    )


def containing_itself():
    nest = []
    nest.append(nest)
    return nest


def nested(kind, depth=200_000):
    nest = kind()
    for _ in range(depth):
        nest = kind([nest])
    return nest


NESTS = {"itself": containing_itself, "list": lambda: nested(list), "tuple": lambda: nested(tuple)}
nests = pytest.mark.parametrize("make", NESTS.values(), ids=NESTS)


@nests
def test_a_nest_is_no_tensor_shape_or_index(make, x):
    nest = make()
    for call in (td.asarray, td.stack, td.zeros, x.__getitem__, x.__add__, x.reshape):
        with pytest.raises((RecursionError, TypeError, ValueError, IndexError)):
            call(nest)
    with pytest.raises(RecursionError):
        Identity.apply(nest)


@nests
def test_a_nest_as_a_result_of_type_any_is_refused_when_recorded(make, define, leaf):
    op = define("f(Tensor x) -> (Tensor, Any)", lambda x: (x + 1, make()))
    with pytest.raises(RecursionError):
        op(leaf)


def test_a_nest_as_a_constant_result_is_refused(define, lib, leaf):
    op = define("f(Tensor x) -> (Tensor, Any)", lambda x: (x + 1, containing_itself()))
    lib.impl("f", td.library.fallthrough_kernel, "Autograd")
    with pytest.raises(RecursionError):
        op(leaf)


def test_a_kernel_or_fallback_that_is_its_own_operator_raises_recursion_error(define, lib, x):
    plain = define("plain(Tensor x) -> Tensor")
    lib.impl("plain", plain, "CPU")

    @td.library.structured(f"{lib.ns}::filled(Tensor x) -> Tensor", lib=lib)
    def filled(x):
        return td.TensorSpec(x.shape, x.dtype)

    filled.register_kernel("cpu")(lambda x, *, out: filled(x))
    for op in (plain, filled):
        with pytest.raises(RecursionError):
            op(x)
    with td.library.Library("core", "IMPL") as override:
        override.impl("zeros", lambda shape, dtype, device: td.zeros_like(x), "CPU")
        with pytest.raises(RecursionError):
            td.zeros_like(x)
