"""One shape rule and one kernel that fills `out` give every form."""

import inspect

import array_api_strict
import numpy as np
import pytest

import tdispatch as td
from tdispatch.library.registry import definition_of

X = np.arange(1.0, 7.0).reshape(2, 3)
EXPECTED = X[::-1] * 2


@pytest.fixture
def lib():
    with td.library.Library("forms", "DEF") as lib:
        yield lib


def same_spec(x, *_):
    return td.TensorSpec(x.shape, x.dtype)


def flip_rows(x: np.ndarray, gain: float, *, out: np.ndarray) -> None:
    for i in range(x.shape[0]):  # row by row, so an overlap would show
        out[i, ...] = x[x.shape[0] - 1 - i, ...] * gain


@pytest.fixture
def flip(lib):
    @td.library.structured(
        "forms::flip(Tensor self, float gain=2) -> Tensor", inplace=True, lib=lib
    )
    def flip(x, gain):
        """Rows upside down."""
        if x.ndim == 0:
            raise ValueError("flip needs rows")
        return td.TensorSpec(x.shape, x.dtype)

    flip.register_kernel("cpu")(flip_rows)
    return flip


@pytest.fixture
def ends(lib):
    schema = "forms::ends(Tensor x, *, int n=1) -> (Tensor head, Tensor rest)"

    @td.library.structured(schema, lib=lib)
    def ends(x, *, n):
        return td.TensorSpec((n,), x.dtype), td.TensorSpec((x.size - n,), x.dtype)

    @ends.register_kernel("cpu")
    def _(x: np.ndarray, *, n: int, head: np.ndarray, rest: np.ndarray) -> None:
        head[...] = x[:n]
        rest[...] = x[n:]

    return ends


@pytest.fixture
def strict():
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


def tensor(values=X, device="cpu"):
    return td.asarray(values, copy=True).to_device(device)


def assert_equal(found, expected):
    np.testing.assert_array_equal(found.detach().to_device("cpu").numpy(), expected, strict=True)


def test_the_forms_have_pytorchs_schemas(flip, ends):
    assert [str(op.schema) for op in (flip.out, td.ops.forms.flip_.default, ends.out)] == [
        "forms::flip.out(Tensor self, float gain=2, *, Tensor(a!) out) -> Tensor(a!)",
        "forms::flip_(Tensor(a!) self, float gain=2) -> Tensor(a!)",
        "forms::ends.out(Tensor x, *, int n=1, Tensor(a!) head, Tensor(b!) rest)"
        " -> (Tensor(a!) head, Tensor(b!) rest)",
    ]
    assert flip is td.ops.forms.flip
    assert flip.__doc__ == "Rows upside down."
    assert str(inspect.signature(flip)) == "(self, gain=2, *, out=None)"
    assert not hasattr(td.ops.forms, "ends_")


def test_one_kernel_serves_every_form(flip):
    x, out = tensor(), td.zeros((2, 3))
    assert_equal(flip(x), EXPECTED)
    assert_equal(flip(x, out=None), EXPECTED)
    assert flip(x, out=out) is out
    assert td.ops.forms.flip_(x) is x
    assert_equal(out, EXPECTED)
    assert_equal(x, EXPECTED)


def test_the_rule_is_every_forms_kernel_on_meta(flip):
    x, out = td.empty((10**6, 10**6), device="meta"), td.empty(0, device="meta")
    assert (flip(x).shape, flip(x).device) == (x.shape, "meta")
    assert flip(x, out=out).shape == x.shape
    assert td.ops.forms.flip_(x) is x
    with pytest.raises(ValueError, match="flip needs rows"):
        flip(td.empty((), device="meta"))


def test_no_form_is_a_composite_or_calls_another(flip):
    seen = []

    class Watch(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            seen.append(op.name)
            return op(*args, **kwargs)

    x, out, forms = tensor(), tensor(), (flip.default, flip.out, td.ops.forms.flip_.default)
    with Watch():
        flip(x), flip(x, out=out), td.ops.forms.flip_(x)
    assert seen == [form.name for form in forms]
    assert {form.table()[key].origin for form in forms for key in ("CPU", "Meta")} == {"kernel"}


@pytest.mark.parametrize("empty", [(0,), (2, 0), (0, 5, 1, 1, 1, 1)])
def test_an_out_with_no_elements_is_resized(flip, empty):
    out = td.empty(empty)
    before = out.numpy()
    assert flip(X, out=out) is out
    assert_equal(out, EXPECTED)
    assert before.shape == empty


def test_a_resized_out_leaves_the_tensor_that_it_was_a_view_of(flip):
    base = td.zeros(10)
    out = flip(X, out=base[:0])
    assert_equal(out, EXPECTED)
    assert_equal(base, np.zeros(10))


def test_an_empty_ndarray_is_refused_as_out_since_it_cannot_be_resized(flip):
    with pytest.raises(ValueError, match="'out'"):
        flip(X, out=np.empty(0))


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.ones((3, 2)), ValueError, r"shape \(2, 3\).*'out'.*shape \(3, 2\)"),
        (np.ones((1, 2, 3)), ValueError, "shape"),
        (np.ones((2, 3), np.float32), TypeError, "float64.*'out'.*float32"),
        (np.ones((2, 3), np.complex128), TypeError, "float64.*'out'.*complex128"),
        (np.ones(0, np.int64), TypeError, "float64.*'out'.*int64"),
    ],
)
def test_out_has_exactly_the_results_shape_and_dtype_or_is_left_alone(flip, out, error, message):
    target = tensor(out)
    with pytest.raises(error, match=message):
        flip(X, out=target)
    assert_equal(target, out)


def test_out_is_on_the_inputs_device_and_writable(flip):
    with pytest.raises(ValueError, match=r"cpu.*meta"):
        flip(X, out=td.empty((2, 3), device="meta"))
    with pytest.raises(ValueError, match="read-only"):
        flip(X, out=td.asarray(np.broadcast_to(0.0, (2, 3))))


def test_out_may_have_any_strides_or_be_an_ndarray(flip):
    room = np.zeros((6, 2))
    flip(X, out=room[::-2].T)
    np.testing.assert_array_equal(room[::-2].T, EXPECTED)
    assert not room[::2].any()


@pytest.mark.parametrize("wrap", [td.asarray, np.asarray], ids=["tensor", "ndarray"])
@pytest.mark.parametrize("place", [slice(0, 3), slice(1, 4), slice(2, None, -1)])
def test_an_out_that_overlaps_an_input_gets_the_same_result(flip, wrap, place):
    memory = wrap(np.arange(4.0))
    flip(memory[:3], out=memory[place])
    np.testing.assert_array_equal(np.asarray(memory[place]), [4.0, 2.0, 0.0])


def test_out_may_overlap_a_tensor_in_a_list(lib):
    join = td.library.structured(
        "forms::join(Tensor[] xs, Tensor? unused=None) -> Tensor", lib=lib
    )(lambda xs, unused: td.TensorSpec((len(xs),), xs[0].dtype))

    @join.register_kernel("cpu")
    def _(xs: list[np.ndarray], unused, *, out: np.ndarray) -> None:
        for i, x in enumerate(xs):
            out[i] = x.sum()

    out = tensor([1.0, 2.0, 3.0])
    assert_equal(join([out[2:], out[:1], 7], out=out), np.array([3.0, 1.0, 7.0]))


def test_the_in_place_form_is_never_resized_or_cast(lib):
    grow = td.library.structured("forms::grow(Tensor x) -> Tensor", inplace=True, lib=lib)
    grow(lambda x: td.TensorSpec((2,), float)).register_kernel("cpu")(lambda x, *, out: None)
    with pytest.raises(ValueError, match="'x', which has shape"):
        td.ops.forms.grow_(td.empty(0))
    with pytest.raises(TypeError, match="'x', which is int64"):
        td.ops.forms.grow_(tensor([1, 2]))


def test_several_results_come_by_name_and_have_an_out_each(ends):
    x = tensor([1, 2, 3])
    found = ends(x, n=2)
    assert (found.head.tolist(), found.rest.tolist()) == ([1, 2], [3])
    head, rest = ends(x, head=x[2:], rest=td.empty(0, dtype=x.dtype))
    assert (head.tolist(), rest.tolist(), x.tolist()) == ([1], [2, 3], [1, 2, 1])


def test_a_wrong_second_out_leaves_the_first_alone(ends):
    head = td.empty(0)
    with pytest.raises(ValueError, match="'rest'"):
        ends(X[0], head=head, rest=td.zeros(5))
    assert head.shape == (0,)


@pytest.mark.parametrize("n", [0, 2, 5])
def test_one_tensor_cannot_be_resized_for_two_results(ends, n):
    out = td.empty(0)
    with pytest.raises(ValueError, match="'head' and 'rest' are one tensor"):
        ends(np.arange(5.0), n=n, head=out, rest=out)
    assert out.shape == (0,)


def rebinds(x: np.ndarray, gain: float, *, out: np.ndarray) -> None:
    out = x * gain  # noqa: F841


def skips_the_first(x: np.ndarray, gain: float, *, out: np.ndarray) -> None:
    out[1:] = x[1:]


def skips_the_last(x: np.ndarray, gain: float, *, out: np.ndarray) -> None:
    out[:-1] = x[:-1]


@pytest.mark.parametrize("kernel", [rebinds, skips_the_first, skips_the_last])
def test_a_kernel_that_leaves_out_unfilled_is_an_error(flip, kernel):
    flip.register_kernel("cpu")(kernel)
    x = tensor()
    for call in (flip, td.ops.forms.flip_, lambda x: flip(x, out=td.zeros((3, 2)).T)):
        with pytest.raises(RuntimeError, match=r"CPU kernel of forms::flip.* left `out` unfilled"):
            call(x)
    assert_equal(x, X)


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_out_is_as_it_was_after_a_kernel_that_did_not_write(lib, shape):
    def fails(x, *, out):
        raise KeyError("its own")

    op = td.library.structured("forms::op(Tensor x) -> Tensor", lib=lib)(same_spec)
    out = tensor(np.full(shape, 7.0))
    for kernel, error in ((fails, KeyError), (lambda x, *, out: None, RuntimeError)):
        op.register_kernel("cpu")(kernel)
        with pytest.raises(error):
            op(np.ones(shape), out=out)
        assert_equal(out, np.full(shape, 7.0))


def test_a_kernel_may_write_any_value(lib):
    copy = td.library.structured("forms::copy(Tensor x) -> Tensor", lib=lib)(same_spec)
    copy.register_kernel("cpu", arrays=True)(lambda x, *, out: np.copyto(out, x))
    for byte in range(256):
        for values in ([byte], [byte, 255 - byte]):
            assert copy(np.array(values, np.uint8)).tolist() == values


def test_a_kernel_returns_its_out_or_nothing(flip):
    flip.register_kernel("cpu", arrays=True)(lambda x, gain, *, out: np.negative(x, out=out))
    assert_equal(flip(X), -X)
    flip.register_kernel("cpu", arrays=True)(lambda x, gain, *, out: -x)
    with pytest.raises(TypeError, match="the 'out' that it fills"):
        flip(X)


def test_a_kernel_cannot_give_a_result_another_shape_than_the_rule_did(flip):
    flip.register_kernel("cpu")(lambda x, gain, *, out: td.add(X, X, out=out))
    for call in (flip, td.ops.forms.flip_):
        with pytest.raises(ValueError, match=r"resized `out` from \(0,\) to \(2, 3\)"):
            call(td.empty(0))


def test_a_kernel_on_tensors_runs_beneath_autograd(flip):
    flip.register_kernel("cpu")(lambda x, gain, *, out: td.multiply(x[::-1], gain, out=out))
    y = flip(td.asarray(X, requires_grad=True))
    assert_equal(y, EXPECTED)
    with pytest.raises(td.AutogradError, match="forms::flip"):
        y.sum().backward()


@pytest.mark.parametrize("returned", [None, (2, 3), X, [td.TensorSpec((), float)] * 2])
def test_a_rule_returns_a_spec_for_each_result(lib, returned):
    op = td.library.structured("forms::op(Tensor x) -> Tensor", lib=lib)(lambda x: returned)
    with pytest.raises(TypeError, match="shape rule of forms::op must return a TensorSpec"):
        op(td.empty(1, device="meta"))


def test_a_rule_that_calls_its_own_operator_is_a_recursion_error(lib):
    op = td.library.structured("forms::op(Tensor x) -> Tensor", lib=lib)(lambda x: op(x))
    with pytest.raises(RecursionError):
        op(td.empty(1, device="meta"))


def test_an_operator_without_tensors_goes_by_its_device(lib):
    ramp = td.library.structured("forms::ramp(int n, *, Device? device=None) -> Tensor", lib=lib)(
        lambda n, *, device: td.TensorSpec((n,), float)
    )
    ramp.register_kernel("cpu", arrays=True)(lambda n, *, device, out: np.copyto(out, range(n)))
    assert ramp(3).tolist() == ramp(3, out=td.empty(0)).tolist() == [0, 1, 2]
    assert ramp(3, device="meta").device == "meta"


def test_one_derivative_serves_every_form(flip):
    flip.register_derivative(self=lambda grad, gain: flip(grad, gain))
    for call in (flip, td.ops.forms.flip_, lambda x: flip(x, out=td.empty(0))):
        x = td.asarray(X, requires_grad=True)
        (call(x.copy()) * X).sum().backward()
        assert_equal(x.grad, EXPECTED)


def test_a_value_saved_for_backward_survives_being_an_out(flip):
    w, saved = td.asarray(X, requires_grad=True), tensor()
    y = (w * saved).sum()
    flip(X, out=saved)
    y.backward()
    assert_equal(w.grad, X)


@pytest.mark.parametrize("form", range(3))
def test_one_form_can_be_overridden_and_the_others_go_on_working(flip, form):
    def refuses(*args, **kwargs):
        raise KeyError("overridden")

    forms = [flip.default, flip.out, td.ops.forms.flip_.default]
    calls = [flip, lambda x: flip(x, out=td.empty(0)), td.ops.forms.flip_]
    with td.library.Library("forms", "IMPL") as override:
        override.impl(forms[form], refuses, "CPU")
        with pytest.raises(KeyError, match="overridden"):
            calls[form](tensor())
        for call in calls[:form] + calls[form + 1 :]:
            assert_equal(call(tensor()), EXPECTED)
    assert_equal(calls[form](tensor()), EXPECTED)


def test_overriding_add_changes_plus_alone_and_keeps_the_derivative():
    x = td.asarray([5.0], requires_grad=True)
    with td.library.Library("core", "IMPL") as override:
        override.impl("add", lambda x1, x2: x1 - x2, "CPU")
        y, z = x + 2, tensor([5.0])
        z += 2
        assert (y.item(), z.item(), td.add(z, 2, out=td.empty(1)).item()) == (3, 7, 9)
        y.backward()
    assert x.grad.item() == 1


def test_a_kernel_without_out_is_for_the_functional_form_alone(flip):
    flip.register_kernel("cpu")(lambda x, gain: x * 0)
    assert not flip(X).numpy().any()
    assert_equal(flip(X, out=td.empty(0)), EXPECTED)


@pytest.mark.parametrize("device_types", ["strict", None])
def test_a_backend_supplies_only_the_out_kernel(flip, strict, device_types):
    with pytest.raises(td.MissingKernelError, match="no kernel for Strict"):
        flip(tensor(device=strict))
    flip.register_kernel(device_types)(flip_rows)
    x, base = tensor(device=strict), td.zeros((2, 2, 3), device=strict)
    assert flip(x).device == strict
    assert_equal(flip(x), EXPECTED)
    assert_equal(flip(x, out=td.empty(0, device=strict)), EXPECTED)
    flip(x, out=base[1])
    assert_equal(base, np.stack([0 * X, EXPECTED]))
    flip(base[1], 0.5, out=base[1])
    assert_equal(base[1], X)
    assert_equal(td.ops.forms.flip_(x), EXPECTED)


@pytest.mark.parametrize("key", ["Meta", "Autograd", "CompositeImplicitAutograd"])
def test_a_kernel_that_fills_out_is_for_a_backend_with_data(flip, key):
    with pytest.raises(td.RegistrationError, match="forms::flip is structured"):
        flip.register_kernel(["cpu", key])(lambda x, gain, *, out: None)
    assert_equal(flip(X), EXPECTED)


def test_the_decorator_returns_the_overload_that_it_defined(flip, lib):
    twice = td.library.structured("forms::flip.by(Tensor x, Tensor gain) -> Tensor", lib=lib)
    twice(same_spec).register_kernel("cpu", arrays=True)(
        lambda x, gain, *, out: np.copyto(out, x * gain)
    )
    assert_equal(flip(X), EXPECTED)
    assert_equal(flip(X, X), X * X)
    assert_equal(flip.by_out(X, X, out=td.empty(0)), X * X)


def test_a_decorator_that_is_run_again_replaces_all_its_forms():
    def cell(gain, inplace, schema="rerun::scale(Tensor x) -> Tensor"):
        scale = td.library.structured(schema, inplace=inplace)(same_spec)
        scale.register_kernel("cpu")(lambda x, *, out: td.multiply(x, gain, out=out))
        return scale

    first = cell(2, inplace=True)
    held = first.out
    second = cell(3, inplace=False)
    try:
        assert not hasattr(td.ops.rerun, "scale_")
        with pytest.raises(td.RegistrationError, match="defined anew"):
            held(X, out=td.empty(0))
        with pytest.raises(td.RegistrationError, match="must be Tensors"):
            cell(4, False, "rerun::scale(Tensor x) -> int")
        assert_equal(first(X), 3 * X)
    finally:
        definition_of(second.default).library.close()


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        ("(Tensor x) -> ()", {}, "must be Tensors"),
        ("(Tensor x) -> Tensor[]", {}, "must be Tensors"),
        ("(Tensor(a) x) -> Tensor(a)", {}, "aliases nothing"),
        ("(int n) -> Tensor", {"inplace": True}, "no in-place form"),
        ("(Tensor x) -> (Tensor, Tensor)", {"inplace": True}, "no in-place form"),
        ("(Tensor out) -> Tensor", {}, "'out' is repeated"),
        ("(Tensor x) -> Tensor", {"out": "a b"}, "`out`"),
        ("(Tensor x) -> Tensor", {"out": ""}, "`out`"),
        ("(Tensor x) -> Tensor", {"inplace": True}, "forms::op_ is already defined"),
    ],
)
def test_a_definition_that_fails_defines_no_form(lib, schema, options, message):
    lib.define("op_(Tensor x) -> Tensor")
    with pytest.raises((td.RegistrationError, ValueError), match=message):
        td.library.structured(f"forms::op{schema}", lib=lib, **options)(same_spec)
    assert not hasattr(td.ops.forms, "op")
