"""`vmap`: its axes, writes, reads, backward under it, and what it refuses."""

import gc
import pickle
import threading
import weakref
from collections import deque, namedtuple
from functools import partial
from types import MappingProxyType

import numpy as np
import pytest
import scipy.special

import tdispatch as td

X = np.arange(12.0).reshape(4, 3) / 5 - 1
W = np.array([0.5, -1.0, 2.0])
Pair = namedtuple("Pair", "first second")


def xs():
    return td.array(X)


def leaf(values=W):
    return td.asarray(values, requires_grad=True)


def same(found, expected):
    found = found.detach() if isinstance(found, td.Tensor) else found
    np.testing.assert_allclose(found, np.asarray(expected), rtol=1e-13, atol=1e-15, strict=True)


def as_a_loop(f):
    same(td.vmap(f)(xs()), td.stack([f(x) for x in xs()]).detach())


class Calls(td.DispatchMode):
    def __init__(self):
        self.seen = []

    def __dispatch__(self, op, args, kwargs):
        self.seen.append((op.name, getattr(args[0], "shape", None)))
        return op(*args, **kwargs)


def test_it_makes_one_call_where_a_loop_makes_many():
    x, w = xs(), td.array(W)
    with Calls() as calls:
        td.vmap(lambda x: td.sin(x) @ w)(x)
    assert calls.seen[1:] == [("core::sin", (4, 3)), ("core::matmul", (4, 3))]


def test_axes_follow_the_structure_of_arguments_and_results():
    def f(pair, named, scale):
        return Pair(pair.first * pair.second, {"sum": named["a"] + named["b"], "scale": scale})

    in_axes = (Pair(0, None), {"a": -1, "b": 0}, None)
    found = td.vmap(f, in_axes, (1, {"sum": 0, "scale": None}))(Pair(X, W), {"b": X, "a": X.T}, 2)
    same(found.first, (X * W).T)
    same(found.second["sum"], 2 * X)
    assert (type(found), found.second["scale"]) == (Pair, 2)


def test_a_result_that_is_the_same_for_all_examples_is_repeated():
    found = td.vmap(lambda _: (1.5, W, td.ones(2), None, "text"))(xs())
    same(found[0], [1.5] * 4)
    same(found[1], [W] * 4)
    assert (found[2].shape, *found[3:]) == ((4, 2), None, "text")


def test_arrays_give_arrays_unless_a_gradient_would_be_lost():
    assert type(td.vmap(td.sin)(X)) is type(td.vmap(td.sin)([1.0, 2.0])) is np.ndarray
    assert type(td.vmap(td.add, (0, None))(X, td.ones(3))) is td.Tensor
    assert td.vmap(leaf().dot)(X).requires_grad
    same(td.vmap(lambda i, table: table[i], (0, None))(np.array([2, 0]), X), X[[2, 0]])


def test_it_decorates_a_method_and_maps_keywords_that_have_an_axis():
    class Model:
        scale = 3.0

        @td.vmap
        def apply(self, x, *, shift, power):
            """Its text."""
            return (self.scale * x + shift) ** power

    same(Model().apply(X, shift=X[:, 0], power=2), (3 * X + X[:, :1]) ** 2)
    assert (Model.apply.__name__, Model.apply.__doc__) == ("apply", "Its text.")


@pytest.mark.parametrize("given", [range(3), [0, 1, 2], (0.0, 1.0, 2.0), list(np.arange(3) > 0)])
def test_a_sequence_of_numbers_is_mapped_by_position_and_by_keyword(given):
    same(td.vmap(add)(W, given), W + np.array(given))
    same(td.vmap(add)(W, y=given), W + np.array(given))


@pytest.mark.parametrize("given", [deque([1, 2, 3]), MappingProxyType({0: W})])
def test_another_container_is_not_taken_for_a_shared_value(given):
    with pytest.raises(TypeError, match=r"argument 1 \('y'\) is .*give in_axes None"):
        td.vmap(add)(W, given)
    assert td.vmap(lambda x, y: x * len(y), (0, None))(W, given)[2] == 2 * len(given)


def test_an_element_is_a_copy_and_one_that_a_loop_has_as_a_number_warns_of_a_write():
    vector = td.array(W)

    def overwrites(x):
        vector[...] = 0
        return x

    def doubles(x):
        x *= 2
        return x

    same(td.vmap(overwrites)(vector), W)
    same(td.vmap(doubles)(td.array(W)), 2 * W)
    for f, given in (
        (doubles, W),
        (doubles, list(W)),
        (td.grad(doubles), W),
        (td.vmap(doubles), X),
    ):
        with pytest.warns(UserWarning, match="number"):
            td.vmap(f)(given)


def test_results_share_memory_with_no_argument_and_no_other_result():
    x, outside = xs(), td.ones(3)

    def f(x):
        y = x * 2
        return x, x[::-1], y, y, y[:2], outside

    arrays = [result.numpy() for result in (*td.vmap(f)(x), x, outside)]
    for i, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays[:i])


def test_a_write_to_an_argument_reaches_the_caller_as_a_loops_would():
    def f(x):
        x += 1
        return x

    rows, columns, numbers = xs(), X.copy(), td.array(W)
    td.vmap(f)(rows)
    td.vmap(f, 1)(columns)
    same(td.vmap(f)(numbers), W + 1)
    for found, expected in ((rows, X + 1), (columns, X + 1), (numbers, W)):
        same(found, expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_same_reshapes_are_views_wherever_the_batch_axis_was(axis):
    def f(x):
        y = x * 2
        y.reshape(-1)[0] = y.ravel()[1] = -5
        y[:, ::2].ravel()[1] = 7  # a copy
        return y

    values = np.arange(36.0).reshape(3, 3, 4)
    expected = np.stack([f(x) for x in np.moveaxis(values, axis, 0)])
    same(td.vmap(f, axis)(values), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: td.zeros((2, 3)),
        lambda: td.ones((3, 2)).T,
        lambda: td.asarray([[1.0, 2, 3], [4, 5, 6]]),
        lambda: td.asarray(np.ones((2, 3))),
        lambda: td.exp(leaf() * td.ones((2, 1))),
    ],
)
def test_a_tensor_that_the_function_made_takes_batched_values_through_any_view(make):
    def f(x):
        y = make()
        row, column = y[1], y.T[2]
        repr(y)
        row[1:] = x[:2]
        y[0, 2] += x[2]
        td.multiply(column, row[1], out=column)
        return td.concat([y.ravel(), row, column])

    as_a_loop(f)


@pytest.mark.parametrize(
    "index",
    [
        lambda m: (slice(None), m),
        lambda m: (1, m, slice(1, None)),
        lambda m: (m, 0),
        lambda m: (slice(None), m[0]),
        lambda m: (..., m),
        lambda m: (None, ..., m, -1),
        lambda m: (m, ..., None, 2),
        lambda m: (slice(None, None, -2), m[:, None] | m[::-1]),
    ],
)
def test_each_examples_mask_may_stand_among_slices(index):
    def f(x):
        y = td.arange(27.0).reshape(3, 3, 3) * x
        y[index(x * W > 0)] = x[1]
        return y

    as_a_loop(f)
    as_a_loop(td.grad(lambda x: td.sin(f(x)).sum()))


@pytest.mark.parametrize(
    ("index", "shape"),
    [
        (lambda m: (m, slice(None)), (3, 3)),
        (lambda m: (slice(None), m), (3, 1, 3)),
        (lambda m: (0, slice(None), m), (3,)),
        (lambda m: (..., m), (3, 1)),
    ],
)
def test_such_a_mask_takes_a_value_that_is_the_same_for_all_that_it_selects(index, shape):
    def f(x):
        y = td.zeros((3, 3, 3))
        y[index(x * W > 0)] = td.arange(np.prod(shape)).reshape(shape) + x[0]
        return y

    as_a_loop(f)


def test_a_batched_out_takes_the_result_of_unbatched_inputs():
    def f(x):
        first, second = x.copy(), x.copy()
        td.sin(td.array(W), out=first)
        td.add(1.0, 2, out=second[0, ...])
        return first + second

    as_a_loop(f)


def test_a_mask_of_each_examples_own_can_be_filled():
    def f(x):
        y, z = x.copy(), td.ones((3, 2))
        y[x > 0] = 9
        z[x < 0] = x[:2]
        y[np.array([True, False, True])] = x[1:]
        return y + z.T + x[td.argmax(x)] + td.asarray(W)[td.argmin(x * x)]

    as_a_loop(f)


@pytest.mark.parametrize(
    "write",
    [
        lambda target, x: target.__setitem__(0, x[0]),
        lambda target, x: target[1:].__iadd__(x[1:]),
        lambda target, x: td.sin(x, out=target),
        lambda target, x: target.__setitem__(td.argmax(x), 1.0),
        lambda target, x: target.__setitem__(x > 0, 1.0),
        lambda target, x: td.asarray(target.numpy()).fill(x[0]),
        lambda target, x: target.detach().__imul__(x),
    ],
)
def test_a_batched_value_is_not_written_to_a_tensor_from_outside(write):
    target = td.array(W)
    with pytest.raises(td.VmapError, match=r"argument 1 .* Make the target inside the function"):
        td.vmap(write, (None, 0))(target, xs())
    same(target, W)


@pytest.mark.parametrize("share", [td.Tensor.detach, td.Tensor.numpy, lambda y: y[1:].numpy()])
def test_a_batched_value_is_not_written_where_something_would_go_on_showing_the_old(share):
    def f(x):
        y = td.zeros(3)
        other = share(y)
        y[1] = x[0]
        return other

    with pytest.raises(td.VmapError, match="an array or a detached tensor shares"):
        td.vmap(f)(xs())


def test_an_inner_map_does_not_write_its_values_to_the_outer_functions_tensor():
    def outer(x):
        total = td.zeros(())
        return td.vmap(total.__iadd__)(x)

    with pytest.raises(td.VmapError, match="from outside the function"):
        td.vmap(outer)(xs())


@pytest.mark.parametrize(
    "read",
    [
        *(lambda x: 1 if x[0] > 0 else 2, lambda x: x[0].item(), lambda x: float(x[0])),
        *(
            td.Tensor.tolist,
            td.Tensor.numpy,
            np.asarray,
            np.emath.sqrt,
            scipy.special.airy,
            memoryview,
        ),
        *(np.from_dlpack, pickle.dumps, lambda x: x.array, lambda x: max(x[0], x[1])),
        *(lambda x: x[: td.argmax(x)], lambda x: td.zeros(td.argmax(x)), lambda x: W[td.argmax(x)]),
    ],
)
def test_reading_a_batched_value_names_the_transform_the_argument_and_the_way_out(read):
    def model(scale, x):
        return read(scale * x)

    with pytest.raises((td.VmapError, IndexError)) as raised:
        td.vmap(model, (None, 0))(2.0, xs())
    if raised.type is td.VmapError:  # NumPy's own indexing hides the error of its index
        assert raised.match(r"vmap\(model\).*argument 1 \('x'\).*tdispatch.where")


def test_printing_a_batched_tensor_shows_no_example():
    texts = []
    td.vmap(lambda x: texts.extend([repr(x), str(x), f"{x[0]:.2f}"]))(xs())
    assert texts[0] == texts[1] == "Tensor(..., shape=(3,), dtype=float64, batched=4)"
    assert "batched=4" in texts[2]


@pytest.mark.parametrize(
    "use",
    [
        *(td.sin, td.Tensor.numpy, bool, lambda x: x + 1, lambda x: x.sum().backward()),
        lambda x: td.vmap(lambda y: x * y)(xs()),
        lambda x: td.vmap(lambda _: x)(xs()),
        td.grad(td.sum),
        td.jit(td.sin),
    ],
)
def test_a_tensor_that_escaped_says_so_wherever_it_is_used(use):
    kept = []

    def leak(x):
        made = td.zeros(1)
        kept.extend([x[:1], made[...]])
        made += x[0]

    td.vmap(leak)(xs())
    for escaped in kept:
        with pytest.raises(td.VmapError, match=r"vmap\(leak\).*\('x'\) has escaped.*Return it"):
            use(escaped)


def add(x, y):
    return x + y


@pytest.mark.parametrize(
    ("options", "args", "error", "text"),
    [
        ((), (X, X[1:]), ValueError, r"differ in length: 4 in argument 0 \('x'\), and 3 .*\('y'\)"),
        ((), (X, {"a": W}), ValueError, r"argument 1 \('y'\)\['a'\]. Make them equal"),
        (((0,),), (X, X), ValueError, r"in_axes has \(0,\) for the arguments.* 2 items"),
        (((0, 2),), (X, X), ValueError, r"axis 2 of argument 1 \('y'\), which has shape \(4, 3\)"),
        ((), (X, 2.0), ValueError, r"axis 0 of argument 1 \('y'\).* or None"),
        (((0, (0, 0)),), (X, X), ValueError, r"in_axes has \(0, 0\) for argument 1"),
        (((0, {"b": 0}),), (X, {"a": X}), ValueError, r"the keys \['a'\]"),
        ((None,), (X, X), ValueError, "maps no argument"),
        (("0",), (X, X), TypeError, "in_axes is an int or None"),
        ((True,), (X, X), TypeError, "in_axes is an int or None"),
        ((0, 1.0), (X, X), TypeError, "out_axes is an int or None"),
        ((0, 2), (X, X), ValueError, "out_axes has 2 for the result.*from -2 to 1"),
        ((0, None), (X, X), ValueError, "out_axes is None for the result.*Give it an axis"),
        ((0, (0, 0)), (X, X), ValueError, r"out_axes has \(0, 0\) for the result"),
    ],
)
def test_wrong_axes_are_refused(options, args, error, text):
    with pytest.raises(error, match=f"^vmap.*{text}"):
        td.vmap(add, *options)(*args)


def test_a_result_that_is_no_value_is_refused():
    with pytest.raises(TypeError, match=r"the result\[1\] is .*can't be stacked"):
        td.vmap(lambda x: (x, object()))(X)


@pytest.mark.parametrize(
    ("f", "text"),
    [
        (lambda x: x + td.ones(4), r"\(3,\) and \(4,\)"),
        (lambda x: x.sum(-2), "axis -2 is out of bounds for array of dimension 1"),
        (lambda x: x[0] @ x[0], r"shapes \(\) and \(\)"),
        (lambda x: x[3], "index 3 is out of bounds for axis 0 with size 3"),
        (lambda x: x[np.array([3])], "index 3 is out of bounds for axis 0 with size 3"),
        (lambda x: x[td.argmax(x) + 1], "index 3 is out of bounds for axis 0 with size 3"),
        (lambda x: x.copy().__iadd__(x[None]), r"\(1, 3\)"),
    ],
)
def test_an_error_is_that_of_one_example(f, text):
    with pytest.raises((ValueError, IndexError), match=text):
        td.vmap(f)(xs())


def loss(w, x):
    return td.sin(w * x).sum()


def test_each_example_has_its_own_gradient_however_it_is_asked_for():
    w = leaf()

    def by_backward(x):
        own = w.detach().requires_grad_()
        loss(own, x).backward()
        loss(own, x).backward()
        return own.grad / 2

    for f in (
        partial(td.grad(loss), W),
        lambda x: td.grad(lambda w: loss(w, x))(W),
        lambda x: td.autograd.grad(loss(w, x), w)[0],
        lambda x: td.vjp(loss, W, x)[1](1.0)[0],
        by_backward,
    ):
        same(td.vmap(f)(xs()), X * np.cos(W * X))
    assert w.grad is None


def test_a_hook_that_makes_something_of_nothing_does_not_mix_the_examples():
    def f(x, hook):
        w = leaf()
        y = x * w
        y.register_hook(hook)
        return td.autograd.grad(y.sum(), w)[0]

    same(td.vmap(f, (0, None))(xs(), lambda grad: td.clip(grad, -0.5, 0.5)), X / 2)
    with pytest.raises(td.VmapError, match=r"gradient of 0.*tdispatch.grad keeps them apart"):
        td.vmap(f, (0, None))(xs(), lambda grad: grad + 1)


def test_a_singular_matrix_beside_an_infinite_one_has_its_gradient():
    matrices = np.array([np.diag([1.0, 2, 0]), np.eye(3) + 1])
    matrices[1, 0, 0] = np.inf
    with np.errstate(all="ignore"):
        found = td.vmap(td.grad(td.linalg.det))(matrices)
    same(found[0], np.diag([0.0, 0, 2]))
    assert np.isnan(found[1]).all()


def test_a_batched_tensor_is_a_leaf_with_a_grad_hooks_and_retained_gradients():
    x = xs()

    def f(x):
        assert not x.requires_grad
        y = x.requires_grad_() * 2
        assert (x.is_leaf, y.is_leaf, y.requires_grad) == (True, False, True)
        y.retain_grad()
        y.register_hook(lambda grad: grad / td.linalg.norm(grad) + x.detach())
        (y * y).sum().backward()
        x.grad *= 2
        return td.stack([x.grad, y.grad])

    as_a_loop(f)
    td.vmap(f)(x)
    assert not x.requires_grad


def test_a_hook_may_make_equal_examples_gradients_differ():
    def f(w, x):
        total = (y := w * 2).sum()
        y.register_hook(lambda grad: grad * x)
        return total

    same(td.vmap(td.grad(f), (None, 0))(W, X), 2 * X)


def test_a_hook_sees_one_example_after_the_map_has_returned():
    def f(x):
        y = x * 1
        y.register_hook(lambda grad: grad / td.linalg.norm(grad))
        return y

    x = leaf(X)
    (td.vmap(f)(x) ** 2).sum().backward()
    same(x.grad, X / np.linalg.norm(X, axis=1, keepdims=True))


def test_the_grad_of_a_tensor_from_outside_takes_no_batched_gradient():
    w, other = leaf(), leaf()
    y = w * 2
    for f in (
        lambda x: (loss(w, x) + loss(other, W)).backward(),
        lambda x: y.backward(x, retain_graph=True),
        lambda x: loss(w, x).backward(inputs=[w]),
    ):
        with pytest.raises(td.VmapError, match=r"room for one.*tdispatch\.grad"):
            td.vmap(f)(xs())
    assert w.grad is other.grad is None


def test_one_examples_nan_does_not_pass_for_anothers_gradient():
    w = leaf(1.0)
    with np.errstate(all="ignore"), pytest.raises(td.VmapError, match="through another example"):
        td.vmap(lambda x: td.autograd.grad(td.sqrt(w * x), w))(np.array([0.0, 1.0]))


def test_backward_takes_batched_seeds_and_loops_only_for_code_that_needs_it():
    w, seen = leaf(), []
    plain, hooked = td.sin(w)[::-1], td.sin(w)
    hooked.register_hook(lambda grad: seen.append(grad.numpy().copy()))
    for y, expected in ((plain, X[:, ::-1]), (hooked, X)):
        (found,) = td.vmap(lambda v, y=y: td.autograd.grad(y, w, v, retain_graph=True))(xs())
        same(found, expected * np.cos(W))
    same(seen, X)


def test_a_differentiated_argument_that_all_examples_share_may_be_read_and_written():
    def f(w, x):
        if w[0] > 0:
            w[w < 0] *= 3
        w[2] *= x[0]
        return loss(w, x)

    as_a_loop(partial(td.grad(f), W))
    same(W, [0.5, -1, 2])


def test_a_gradient_that_has_nothing_to_do_with_the_examples_is_not_batched():
    def f(x):
        slope = td.grad(td.sin)(0.0)
        assert type(slope) is np.float64
        return x * slope

    same(td.vmap(f)(X), X)


def test_a_leaf_is_not_made_batched_by_a_write():
    def f(x):
        w = leaf()
        with td.no_grad():
            w -= x

    with pytest.raises(td.VmapError, match="w = w - step"):
        td.vmap(f)(xs())


def test_explain_shows_the_key_and_the_rule():
    found = []
    td.vmap(lambda x: found.extend([td.explain(td.matmul, W, x), td.explain(td.tile, x, 2)]))(X)
    assert found[0].keys == {"td.vmap": "x2 is batched", "CPU": "x1 and x2 are on cpu"}
    assert [(step.key, step.kernel.name) for step in found[0].steps] == [
        ("td.vmap", "_batched_matmul")
    ]
    assert "It is a composite" in repr(found[1])


def test_a_layer_sees_each_call_once_and_no_keys_lead_around_the_map():
    seen = []

    def note(keyset, op, *args, **kwargs):
        seen.append(op.name)
        return op.redispatch(keyset.below("Batched"), *args, **kwargs)

    with td.register_key("Batched"), td.library.Library("_", "IMPL") as lib:
        lib.fallback(note, "Batched", with_keyset=True)
        x = xs()
        with td.include_keys("Batched"):
            td.vmap(lambda x: td.round(td.sin(x)))(x)
        assert seen == ["core::getitem", "core::sin", "core::round", "core::rint"]
    plain_keys = td.sin.default._bind((x,), {})[1]
    same(td.vmap(lambda x: td.sin.redispatch(plain_keys, x))(x), np.sin(X))


def test_threads_map_side_by_side():
    barrier, found = threading.Barrier(2), {}

    def f(x):
        barrier.wait(10)
        gradient = td.grad(loss)(W, x)
        barrier.wait(10)
        return gradient

    def run(count):
        found[count] = td.vmap(f)(X[:count])

    threads = [threading.Thread(target=run, args=(count,)) for count in (2, 4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for count in (2, 4):
        same(found[count], (X * np.cos(W * X))[:count])


def test_a_map_keeps_nothing_alive_also_after_an_error():
    def fails(x):
        td.zeros(3)[1:] += x[0]
        raise KeyError

    gc.disable()
    try:
        x = xs()
        result = td.vmap(partial(td.grad(loss), W))(x)
        with pytest.raises(KeyError):
            td.vmap(fails)(x)
        references = [weakref.ref(x), weakref.ref(result)]
        del x, result
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_a_model_that_keeps_an_escaped_tensor_is_collected():
    class Model:
        def apply(self, x):
            self.last = x

    reference = weakref.ref(model := Model())
    td.vmap(model.apply)(X)
    del model
    gc.collect()
    assert reference() is None


def test_it_gives_shapes_on_meta():
    x = td.empty((1000, 5), device="meta")
    found = td.vmap(td.hessian(lambda x: td.sin(x[0] * x).sum()))(x)
    assert (found.shape, found.device) == ((1000, 5, 5), "meta")


def test_under_jit_a_float_stays_an_input_and_an_inner_jit_just_runs():
    inner = td.jit(td.sin, strict=True)

    def f(xs, scale):
        def each(x):
            y = td.stack([x[0], scale]) + td.dot(scale, x[1:])
            y[x[:2] > 0] = scale
            return inner(y) + td.diff(x[:2], prepend=scale)

        return td.vmap(each)(xs)

    jitted = td.jit(f, strict=True)
    for step in range(5):
        found = jitted(X + step / 9, step / 3)
        assert type(found) is np.ndarray
        np.testing.assert_array_equal(found, f(X + step / 9, step / 3))
    assert (jitted.replays, inner.replays) == (3, 0)
