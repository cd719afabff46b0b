"""A backend that mixes with the CPU: its calls, its metadata, and the gradients that cross."""

import pickle
from dataclasses import dataclass

import array_api_strict
import numpy as np
import pytest

import tdispatch as td
from tdispatch.library import Library


@dataclass
class Tagged:
    values: np.ndarray
    tag: object = "tag"

    shape = property(lambda self: self.values.shape)
    dtype = property(lambda self: self.values.dtype)


def tagged(values, tag="tag", requires_grad=False):
    return td.asarray(Tagged(np.array(values, float), tag), requires_grad=requires_grad)


def on_values(op, *args, **kwargs):
    tag = next(x.tag for x in args if isinstance(x, Tagged))
    result = op(*[x.values if isinstance(x, Tagged) else x for x in args], **kwargs)
    return None if op.name.endswith("_") else Tagged(result.numpy(), tag)


@pytest.fixture
def lib():
    backend = td.register_backend(
        "Tagged",
        array_type=Tagged,
        from_host=Tagged,
        to_host=lambda x: x.values,
        mixes_with_cpu=True,
        metadata=lambda x: x.tag,
    )
    with backend, Library("mixed", "FRAGMENT") as made:
        for name in ("add", "add_", "multiply", "multiply_", "sum", "broadcast_to", "getitem"):
            op = getattr(td.ops.core, name).default
            made.impl(op, lambda *a, op=op, **k: on_values(op, *a, **k), "Tagged", arrays=True)
        yield made


def test_the_backends_kernel_runs_whichever_side_it_is_on(lib):
    t, x = tagged([1, 2]), td.asarray([3.0, 4.0])
    for y in (t * x, x * t, t * x.numpy(), td.multiply(x.numpy(), t.array)):
        assert (y.device, y.tolist(), y.metadata) == ("tagged", [3, 8], "tag")
    assert "tagged, which mixes with the CPU" in td.explain(td.multiply, x, t).keys["Tagged"]


def test_a_number_comes_on_the_cpu_and_a_result_may_be_there(lib):
    @td.library.custom_op("mixed::weigh", lib=lib)
    def weigh(t: Tagged, x: np.ndarray) -> np.ndarray:
        return np.sum(t.values * x) if type(x) is np.ndarray else None

    y = weigh(tagged([1, 2]), 2)
    assert (y.device, y.item()) == ("cpu", 6)


def test_a_cpu_tensor_is_never_written_and_two_backends_never_meet(lib):
    t, x = tagged([1, 2]), td.ones(2)
    with pytest.raises(ValueError, match="can't write to 'x1' on the CPU, since 'x2' is on tagged"):
        x += t
    with pytest.raises(ValueError, match="can't write to 'out' on the CPU"):
        td.add(t, t, out=x)
    t += x
    assert (t.tolist(), x.tolist()) == ([2, 3], [1, 1])

    class Other(Tagged):
        pass

    with td.register_backend("Other", array_type=Other, mixes_with_cpu=True):
        for other in (Other(np.ones(2)), td.ones(2, device="meta")):
            with pytest.raises(ValueError, match="on one device"):
                td.where(x > 0, t, other)


def test_no_kernel_of_the_cpus_gets_a_mixed_call(lib):
    t, x = tagged([1, 2]), td.ones(2)
    calls = [
        lambda: td.subtract(x, t),
        lambda: td.concat([x, t]),
        lambda: td.where(x > 0, x, t),
        lambda: td.matmul(x, t),
        lambda: td.searchsorted(x, t),
        lambda: td.linalg.solve(td.eye(2), t),
        lambda: td.vmap(lambda x: x - t)(td.ones((3, 2))),
    ]
    for call in calls:
        with td.fast_math(), pytest.raises(td.MissingKernelError, match="Tagged"):
            call()
    td.library.elementwise("mixed::hypot", np.hypot, lib=lib)
    with pytest.raises(td.MissingKernelError, match="Tagged"):
        td.ops.mixed.hypot(x, t)


def test_a_cpu_tensors_gradient_comes_to_the_cpu_and_the_backends_may_be_on_either(lib):
    t, u = tagged([1, 2], requires_grad=True), tagged([5, 6], requires_grad=True)
    x = td.asarray(3.0, requires_grad=True)
    td.sum(t * x + u * t + x).backward()
    assert (x.grad.device, x.grad.item()) == ("cpu", 5)
    assert (t.grad.device, t.grad.tolist(), u.grad.metadata) == ("tagged", [8, 9], "tag")
    t.grad = None
    (t * x).backward(td.ones(2))
    assert (t.grad.device, t.grad.tolist()) == ("cpu", [3, 3])
    t.grad = td.zeros(2)


def test_large_gradients_on_both_devices_add_up(lib):
    t, x = tagged(np.ones(300), requires_grad=True), td.ones(300)
    td.sum(t * tagged(np.ones(300)) + t * x + t * x).backward()
    assert t.grad.tolist() == [3] * 300


def test_without_a_way_to_the_host_the_gradient_stays_on_the_backend():
    with (
        td.register_backend("Tagged", array_type=Tagged, mixes_with_cpu=True),
        Library("_", "IMPL") as lib,
    ):
        lib.fallback(on_values, "Tagged", arrays=True)
        x = td.asarray([1.0, 1.0], requires_grad=True)
        td.sum(x * tagged([2, 3])).backward()
        assert x.grad.array.values.tolist() == [2, 3]


def test_transforms(lib):
    t, x = tagged([1, 2]), td.asarray([3.0, 4.0])

    def f(t, x):
        return td.sum(t * t * x * x)

    assert [y.tolist() for y in td.grad(f, (0, 1))(t, x)] == [[18, 64], [6, 32]]
    assert td.hessian(f, 1)(t, x).tolist() == [[2, 0], [0, 8]]
    assert td.jvp(f, (t, x), (td.ones(2), td.ones(2)))[1].item() == 120
    assert td.grad(lambda t, x: td.sum(x))(t, x).tolist() == [0, 0]
    assert td.vmap(lambda x: t * x)(td.stack([x, -x])).tolist() == [[3, 8], [-3, -8]]
    jitted = td.jit(td.grad(td.checkpoint(f), 1), strict=True)
    assert [jitted(t, x * i).tolist() for i in range(1, 6)] == [
        [6 * i, 32 * i] for i in range(1, 6)
    ]
    assert jitted.replays


def test_a_mapped_product_needs_no_other_kernel(lib):
    lib.impl(
        "core::matmul",
        lambda a, b: getattr(a, "values", a) @ getattr(b, "values", b),
        "Tagged",
        arrays=True,
    )
    t, xs = tagged([[1, 2], [3, 4]]), td.asarray([[1.0, 0], [0, 1], [1, 1]])
    assert td.vmap(lambda x: t @ x)(xs).tolist() == [[1, 3], [2, 4], [3, 7]]
    assert td.vmap(lambda x: x @ t)(xs).tolist() == [[1, 2], [3, 4], [4, 6]]


def test_a_gradient_never_passes_through_a_lossy_backend():
    rounding = td.register_backend(
        "Rounded",
        array_type=Tagged,
        from_host=lambda x: Tagged(np.rint(x)),
        to_host=lambda x: x.values,
        mixes_with_cpu=True,
    )
    with rounding:
        x = td.asarray([1.2, 2.7], requires_grad=True)
        y = x.to_device("rounded")
        td.sum(y.to_device("cpu") * 0.25 + y.to_device("cpu") ** 2 / 8).backward()
    assert x.grad.tolist() == [0.5, 1]


HOLDING = {
    "the array": lambda t, x: Tagged(x),
    "a view of it": lambda t, x: Tagged(x[::1]),
    "the backend's": lambda t, x: t.values,
    "a view of the backend's": lambda t, x: t.values[::1],
}


@pytest.mark.parametrize("kernel", HOLDING)
@pytest.mark.parametrize("made", [td.ones, lambda n: td.asarray(np.ones(2 * n)[:n])])
@pytest.mark.parametrize("recorded", [False, True])
def test_a_result_shares_no_memory_with_an_operand_on_the_other_device(lib, kernel, made, recorded):
    lib.define("hold(Tensor t, Tensor x) -> Tensor")
    lib.impl("hold", HOLDING[kernel], "Tagged", arrays=True)
    t, x, w = tagged([1, 1], requires_grad=recorded), made(2), td.ones(2).requires_grad_()
    y = td.ops.mixed.hold(t, x)
    loss = td.sum(y.detach() * w)
    with td.no_grad():
        t *= 5
        x *= 5
    loss.backward()
    assert y.tolist() == w.grad.tolist() == [1, 1]


def test_a_cpu_operators_result_on_the_backend_shares_none_either(lib):
    class Wrap(td.autograd.Function):
        forward = staticmethod(lambda ctx, x: Tagged(x.numpy()))

    lib.define("wrap(Tensor x) -> Tensor")
    lib.impl("wrap", lambda x: Tagged(x), "CPU", arrays=True)
    x = td.ones(2)
    results = td.ops.mixed.wrap(x), Wrap.apply(x)
    x *= 5
    assert [y.tolist() for y in results] == [[1, 1]] * 2


def test_a_result_that_holds_nothing_is_not_copied(lib):
    made = []
    lib.define("fresh(Tensor t, Tensor x) -> Tensor")
    lib.impl("fresh", lambda t, x: made.append(Tagged(x + 1)) or made[-1], "Tagged", arrays=True)
    for x in (td.ones(2), td.ones(4)[::2], np.ones(2), td.ones(100_000), 2.0):
        assert td.ops.mixed.fresh(tagged([1]), x).array is made[-1]


@pytest.mark.parametrize("written", ["t", "x", "array"])
def test_a_later_write_to_any_operand_leaves_the_gradient(lib, written):
    t, x = tagged([1, 2], requires_grad=True), td.asarray([3.0, 4.0], requires_grad=True)
    operands = {"t": t, "x": x, "array": np.array([1.0, 10.0])}
    loss = td.sum(t * x * operands["array"])
    with td.no_grad():
        operands[written] *= 100
    loss.backward()
    assert (t.grad.tolist(), x.grad.tolist()) == ([3, 40], [1, 20])


def test_an_adapted_library_gets_only_its_own_arrays():
    xp = array_api_strict
    with td.register_backend("Strict", array_type=type(xp.asarray(0)), xp=xp, mixes_with_cpu=True):
        t = td.asarray([1.0, 2.0], device="strict", requires_grad=True)
        x = td.asarray([[3.0, 4.0]], requires_grad=True)
        y = td.concat([td.where(x > 3, t, x)[0], x @ t, x[0]])
        y[:2] += x[0]
        y[td.asarray([0, 1, 2])].sum().backward()
        assert (y.device, y.tolist()) == ("strict", [6, 6, 11, 3, 4])
        assert (t.grad.tolist(), x.grad.tolist(), x.grad.device) == ([3, 5], [[3, 3]], "cpu")


# Metadata


def test_metadata_is_readable_while_recording_and_under_vmap(lib):
    t = tagged([[1, 2]], "m", requires_grad=True)
    assert ((t * 2).metadata, td.ones(1).metadata) == ("m", None)
    assert repr(t.detach()) == "Tensor([[1., 2.]], device='tagged', metadata='m')"
    seen = []
    td.vmap(lambda row: seen.append(row.metadata) or row)(t)
    assert seen == ["m"]


def test_copies_and_pickles_keep_it(lib):
    t = tagged([1, 2], "m", requires_grad=True)
    for other in (t.copy(), t.astype(t.dtype), pickle.loads(pickle.dumps(t))):
        assert (other.metadata, other.tolist(), other.requires_grad) == ("m", [1, 2], True)
    with pytest.raises(td.MissingKernelError, match="core::cast"):
        t.astype("float32")


@pytest.mark.parametrize("make", [float, lambda n: np.full(1, n), lambda n: Tagged(None, n)])
def test_jit_guards_it_by_its_state(lib, make):
    def f(t, x):
        scale = (t * 2).metadata
        return x * float(np.sum(getattr(scale, "tag", scale)))

    jitted = td.jit(f)
    scales = [2, 2, 2, 2, 3, 2, 2]
    assert [jitted(tagged([1], make(n)), td.ones(1)).item() for n in scales] == scales
    assert jitted.replays >= 3


def test_a_device_type_is_one_backends_alone():
    with td.register_backend("Long", array_type=Tagged, device_type="short"):
        assert tagged([1]).device == "short"
        with pytest.raises(td.RegistrationError, match="already the device type of Long"):
            td.register_backend("Short", array_type=type("Other", (), {}))
    with pytest.raises(td.RegistrationError, match="device type is small"):
        td.register_backend("Long", array_type=Tagged, device_type="a:0")


def test_one_examples_values_never_decide_anothers_metadata():
    scaled = td.register_backend(
        "Scaled",
        array_type=Tagged,
        from_host=lambda x: Tagged(np.rint(x / x.max()) * x.max(), x.max()),
        to_host=lambda x: x.values,
        mixes_with_cpu=True,
        metadata=lambda x: x.tag,
    )
    with scaled, pytest.raises(td.MissingKernelError, match="core::stack"):
        td.vmap(lambda x: x.to_device("scaled").to_device("cpu"))(td.asarray([[1.0], [0.001]]))


@pytest.mark.parametrize("index", [[2, 0, 2], [True, False, True]])
def test_a_cpu_tensor_has_its_gradient_through_an_index_of_the_backend(index):
    kind = type(array_api_strict.asarray(0))
    expected = td.grad(lambda x: td.sum(x[index] ** 2))(np.arange(3.0))
    with td.register_backend("Strict", array_type=kind, xp=array_api_strict, mixes_with_cpu=True):
        found = td.grad(lambda x: td.sum(x[td.asarray(index, device="strict")] ** 2))(
            td.arange(3.0)
        )
        assert (found.device, found.tolist()) == ("cpu", expected.tolist())


def test_a_gradient_through_an_index_names_the_kernels_that_it_needs(lib):
    with pytest.raises(
        td.AutogradError, match="kernels of zeros, add_ and scatter_add_ for Tagged"
    ):
        td.grad(lambda t: t[0] * t[1])(tagged([2, 4]))


@pytest.mark.parametrize("field", ["metadata", "normalize", "restrict"])
def test_a_field_that_is_no_function_is_refused_at_once(field):
    with pytest.raises(TypeError, match=f"{field} must be callable"):
        td.register_backend("Tagged", array_type=Tagged, **{field: True})
