"""`checkpoint`: the plain call's gradients, from less memory, whatever happens in between."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import numpy as np
import pytest

import tdispatch as td

X = np.linspace(0.1, 0.9, 6)
LARGE = 40_000  # elements, of which a saved value is let go of early
GRID = LARGE * 8


def leaf(values=X):
    return td.asarray(values, requires_grad=True)


def plain(f):
    return f


def as_without(program):
    """`program(wrap)` gives the same bits with `checkpoint` for `wrap` as with nothing."""
    found, expected = (np.asarray(program(wrap)) for wrap in (td.checkpoint, plain))
    np.testing.assert_array_equal(found, expected)
    assert np.any(expected)


def steps(x, count=16):
    for _ in range(count):
        x = td.sin(x) * 1.1
    return x


def grids_of(run):
    """The memory that is held after `run()`, and its peak until its backward has ended."""
    tracemalloc.start()
    try:
        result = run()
        held = tracemalloc.get_traced_memory()[0]
        for _ in range(2):
            result.sum().backward(retain_graph=True)
        return held / GRID, tracemalloc.get_traced_memory()[1] / GRID
    finally:
        tracemalloc.stop()


def test_only_inputs_are_kept_and_backward_holds_one_block_at_a_time():
    x = leaf(np.ones(LARGE))

    def run(wrap):
        y = x
        for _ in range(8):
            y = wrap(steps)(y)
        return y

    assert grids_of(lambda: run(plain))[0] > 127
    held, peak = grids_of(lambda: run(td.checkpoint))
    assert held < 9
    assert peak < 8 + 16 + 8


def test_nested_checkpoints_keep_the_outermost_inputs_alone():
    x = leaf(np.ones(LARGE))

    def halves(x, depth):
        if not depth:
            return steps(x, 2)
        return td.checkpoint(halves)(td.checkpoint(halves)(x, depth - 1), depth - 1)

    held, peak = grids_of(lambda: halves(x, 5))
    assert held < 3
    assert peak < 16


def test_a_state_that_is_stepped_in_place_is_kept_once_for_each_block():
    rate = leaf(0.01)

    def block(u):
        inside = u[1:]
        for _ in range(16):
            inside += rate * u[:-1]

    def run(wrap):
        u = td.ones(LARGE)
        for _ in range(4):
            wrap(block)(u)
        return u

    assert grids_of(lambda: run(td.checkpoint))[0] < 6
    as_without(lambda wrap: td.autograd.grad(run(wrap).sum(), rate))


def test_a_row_of_a_large_array_costs_a_row():
    table, history = np.ones((50, LARGE)), td.zeros((50, LARGE))

    def f(x):
        history[3] = x.detach()
        return steps(x * td.asarray(table)[7] * td.asarray(table)[np.array(2)])

    assert grids_of(lambda: td.checkpoint(f)(leaf(np.ones(LARGE))))[0] < 6


@pytest.mark.parametrize("size", [6, LARGE])
def test_the_function_runs_once_so_its_draws_and_writes_are_not_repeated(size):
    def program(wrap):
        rng, mean, x = np.random.default_rng(0), td.zeros(size), leaf(np.linspace(0, 1, size))

        def f(x):
            noise = td.zeros(size)
            noise.numpy()[...] = rng.random(size)
            y = td.sin(td.sin(x + noise) + rng.random(size)) * (rng.random() + mean)
            mean[...] += y.detach()
            return steps(y + mean)

        wrap(f)(wrap(f)(x)).sum().backward()
        return [x.grad, mean, np.full(size, rng.random())]

    as_without(program)


def test_a_users_kernel_is_not_run_again():
    def program(wrap):
        rng = np.random.default_rng(0)
        with td.library.Library("taped", "DEF") as lib:

            @td.library.custom_op("taped::jitter", lib=lib)
            def jitter(x: np.ndarray) -> np.ndarray:
                return x + rng.random(x.shape)

            @td.library.custom_op("taped::fill", mutates_args=["x"], lib=lib)
            def fill(x: np.ndarray) -> None:
                x[...] = rng.random(x.shape)

            def f(x):
                noise = td.ones(6)
                fill(noise[2:])
                return steps(jitter(steps(x)) + noise)

            jitter.register_derivative(x=lambda grad: grad)
            return td.grad(lambda x: wrap(f)(x).sum())(X)

    as_without(program)


def test_what_is_in_a_closure_and_in_nested_results_gets_its_gradient():
    def program(wrap):
        weights, y = [leaf(X * i) for i in (1, 2, 3)], td.ones(6)
        for w in weights:
            y = wrap(lambda: {"y": [steps(w * y)]})()["y"][0]  # noqa: B023 (called at once)
        return td.autograd.grad(y.sum(), weights)

    as_without(program)


@pytest.mark.parametrize(
    "write",
    [
        lambda tensor, _array, _early: tensor.fill(5),
        lambda tensor, _array, _early: tensor[2:].numpy().fill(5),
        lambda tensor, _array, _early: memoryview(tensor).__setitem__(0, 5.0),
        lambda tensor, _array, _early: np.from_dlpack(tensor).fill(5),
        lambda _tensor, array, _early: array.fill(5),
        lambda _tensor, _array, early: early.fill(5),
    ],
)
def test_a_later_write_to_what_was_only_added_does_no_harm(write):
    def program(wrap):
        x, tensor, array, exposed = leaf(), td.ones(6), np.ones(6), td.ones(6)
        shared, early = td.asarray(array), exposed.numpy()
        y = wrap(lambda x: steps(x + tensor + array + shared + exposed))(x)
        write(tensor, array, early)
        return td.autograd.grad(y.sum(), x)

    as_without(program)


def test_a_write_to_the_result_or_through_an_alias_inside_does_no_harm():
    def program(wrap):
        def f(x):
            y = td.exp(x * 1)
            z = td.sin(y)
            y[1:].detach().fill(2)
            return td.exp(z * td.sin(y))

        x = leaf()
        y = wrap(f)(x)
        y *= y
        return td.autograd.grad(y.sum(), x)

    as_without(program)


def test_what_a_mode_or_fast_math_made_of_a_call_is_what_is_repeated():
    class Doubling(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            return op(*args, **kwargs) * 2 if op.name == "core::sin" else op(*args, **kwargs)

    def program(wrap):
        x = leaf(np.linspace(0, 1, 500))
        with Doubling(), td.fast_math():
            y = wrap(lambda x: steps(td.special.softmax(steps(x, 3)), 3))(x)
        return td.autograd.grad(y.sum(), x)

    as_without(program)


def test_a_kernel_that_is_registered_before_backward_changes_nothing():
    def program(wrap):
        x = leaf()
        y = wrap(steps)(x)
        with td.library.Library("core", "IMPL") as lib:
            lib.impl("sin", lambda x: x * 0, "CPU")
            return td.autograd.grad(y.sum(), x)

    as_without(program)


@pytest.mark.parametrize("size", [6, LARGE])
def test_the_function_may_take_gradients_use_functions_and_be_jitted_itself(size):
    class Square(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * ctx.saved_tensors[0] * grad

    triple = td.jit(lambda buffer: buffer.__imul__(3))

    def f(x):
        buffer = td.ones(size)
        for _ in range(4):
            triple(buffer)
            x = Square.apply(td.grad(lambda x: steps(x, 6).sum())(x)) + buffer / 50
        return steps(x, 6)

    as_without(lambda wrap: td.grad(lambda x: wrap(f)(x).sum())(np.linspace(0, 1, size)))


def test_a_constant_gradient_that_was_summed_through_a_broadcast_view_is_computed_again():
    def f(x):
        slope = td.grad(lambda w: td.broadcast_to(w, (3, 6))[1:].sum())(td.ones(6))
        return steps(x * slope).sum()

    as_without(lambda wrap: td.grad(wrap(f))(X))


def test_a_write_by_a_layers_kernel_on_arrays_is_not_missed():
    def f(x):
        shift = td.ones(6)
        with td.include_keys("Filling"):
            shift.fill(0)
        return steps(x + shift).sum()

    with td.register_key("Filling"), td.library.Library("core", "IMPL") as lib:
        lib.impl("setitem", lambda x, _index, _value: x.fill(3), "Filling", arrays=True)
        as_without(lambda wrap: td.grad(wrap(f))(X))


def test_after_an_error_what_was_computed_keeps_its_gradient():
    def program(wrap):
        x, kept = leaf(), []

        def f(x):
            y, constant = steps(x), td.full(6, 1e10)
            with pytest.raises(FloatingPointError), np.errstate(all="raise"):
                constant *= 1e300
            kept.append(steps(y + 1 / constant))
            raise KeyError

        with pytest.raises(KeyError):
            wrap(f)(x)
        return td.autograd.grad(kept[0].sum(), x)

    as_without(program)


def test_backward_does_not_warn_of_the_forward_calls_again():
    x = leaf()
    with np.errstate(divide="ignore"):
        y = td.checkpoint(lambda x: td.sin(x * 2 + 1 / (1 / td.zeros(6))))(x)
    y.sum().backward()
    np.testing.assert_allclose(x.grad, 2 * np.cos(2 * X))
    with pytest.raises(td.AutogradError, match="retain_graph"):
        y.sum().backward()


def test_a_tape_goes_with_its_graph():
    gc.disable()
    try:
        array = np.ones(6)
        reference = weakref.ref(array)
        x = td.asarray(array)
        del array
        y = td.checkpoint(lambda w, x: steps(w + x))(leaf(), x)
        del x
        assert reference() is not None
        del y
        assert reference() is None
    finally:
        gc.enable()


def test_it_decorates_a_method_and_gives_arrays_for_arrays():
    class Model:
        @td.checkpoint
        def forward(self, x, *, count):
            return steps(x, count)

    assert type(Model().forward(X, count=2)) is np.ndarray
    assert type(Model().forward(td.array(X), count=2)) is td.Tensor
    with pytest.raises(TypeError, match="checkpoint needs a function"):
        td.checkpoint(X)


def test_under_jit_a_replay_needs_as_little_memory():
    def peak(wrap):
        def loss(x, scale):
            for _ in range(8):
                x = wrap(lambda x: steps(x * scale))(x)
            return x.sum()

        jitted, x = td.jit(td.grad(loss), strict=True), np.linspace(0, 1, LARGE)
        for scale in (1.0, 0.9, 0.8):
            np.testing.assert_array_equal(jitted(x, scale), td.grad(loss)(x, scale))
        tracemalloc.start()
        try:
            jitted(x, 0.7)
            assert jitted.replays == 2
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(td.checkpoint) < peak(plain) / 3


def in_a_thread(write):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write).result()


@pytest.mark.parametrize("elsewhere", [in_a_thread, lambda write: Context().run(write)])
@pytest.mark.parametrize("is_jitted", [False, True])
def test_a_write_from_another_thread_or_context_is_not_missed(elsewhere, is_jitted):
    def triple(y):
        y *= 3

    write = td.jit(triple) if is_jitted else triple
    for _ in range(3):
        write(td.array(X))

    def f(x):
        y = td.cos(x.detach())
        y += 1
        elsewhere(lambda: write(y))
        y += 1
        return (td.sin(x * y) * y).sum()

    as_without(lambda wrap: td.grad(wrap(f))(X))


@pytest.mark.filterwarnings("ignore::tdispatch.VmapWarning")
@pytest.mark.parametrize("make", [lambda: td.jit(td.sin), lambda: lambda x: np.sin(x.numpy())])
def test_a_function_that_only_reads_its_input_is_not_said_to_write_it(make):
    class Sine(td.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return make()(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * td.cos(*ctx.saved_tensors)

    def f(x):
        return td.sum(td.exp(x) * Sine.apply(x))

    as_without(lambda wrap: td.grad(wrap(f))(X))
    np.testing.assert_allclose(td.vmap(td.grad(f))(X), np.exp(X) * (np.sin(X) + np.cos(X)))


def test_a_new_tensor_is_not_taken_for_a_freed_one_that_a_tape_had_saved():
    constant = td.ones(6)
    td.checkpoint(lambda x, c: td.sin(td.sin(x * c)))(leaf(), constant).sum().backward()
    del constant  # the next small tensor gets its storage
    fresh = td.ones(6)
    fresh.shape = (2, 3)
    assert fresh.shape == (2, 3)
