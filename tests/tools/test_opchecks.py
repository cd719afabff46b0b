"""`opcheck` finds each fault in an operator that has it, and none in one that is right."""

import re

import numpy as np
import pytest
import scipy.special
from walks import walked_names

import tdispatch as td
from tdispatch.errors import MissingDtypeError
from tdispatch.library import OpCheckError, opcheck
from tdispatch.testing.cases import case_for
from tdispatch.testing.checks import each_call
from tdispatch.testing.outcomes import on_device, run


def assert_finds(check, message, op, *args):
    """That check alone fails, and names the operator."""
    with pytest.raises(OpCheckError, match=rf"^{re.escape(op.name)}: .*{message}"):
        opcheck(op, args)
    results = opcheck(op, args, raise_exception=False)
    assert [name for name, result in results.items() if result != "SUCCESS"] == [check]


@pytest.fixture
def unary(define):
    """`unary(f, derivative)`: an operator whose kernel is a function of an ndarray."""

    def unary(f, derivative=None):
        op = define("f(Tensor x) -> Tensor", lambda x: f(x), arrays=True)
        if derivative is not None:
            op.register_derivative(x=derivative)
        return op

    return unary


@pytest.fixture
def structured(lib):
    def structured(kernel):
        define = td.library.structured(f"{lib.ns}::f(Tensor x) -> Tensor", inplace=True, lib=lib)
        op = define(lambda x: td.TensorSpec(x.shape, x.dtype))
        td.library.register_kernel(op, "cpu", kernel, lib=lib)
        return op

    return structured


def doubling(x: np.ndarray, *, out: np.ndarray) -> None:
    out[...] = 2 * x


@pytest.mark.parametrize("arrays", [False, True])
def test_an_undeclared_write_is_found_and_never_reaches_the_callers_tensor(define, x, arrays):
    def kernel(a, others):
        others[1][0] = -1
        return a + 1

    op = define("f(Tensor a, Tensor[] others) -> Tensor", kernel, arrays=arrays)
    assert_finds("test_schema", "writes to 'others'", op, x, [x, x])
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("kernel", [lambda a, b: b, lambda a, b: b[1:]])
def test_an_undeclared_alias_is_found(define, x, kernel, arrays):
    op = define("f(Tensor a, Tensor b) -> Tensor", kernel, arrays=arrays)
    assert_finds("test_schema", "the result is an alias of 'b'", op, x, x)


def test_results_that_alias_each_other_are_found(define, x):
    op = define("f(Tensor x) -> (Tensor, Tensor)", lambda x: (x + 1,) * 2)
    assert_finds("test_schema", "result 0 and result 1 are aliases", op, x)


def test_declared_writes_and_aliases_pass(define, x):
    write = define("write(Tensor(a!) x) -> ()", lambda x: x.fill(0), arrays=True)
    view = define("view(Tensor(a) x) -> Tensor(a)", lambda x: x[1:], arrays=True)
    assert opcheck(write, (x,)) == opcheck(view, (x,)) == {"test_schema": "SUCCESS"}
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("fake", "message"),
    [
        (
            lambda x: td.empty_like(x),
            r"gives shape \(3,\) .* but the CPU kernel gives shape \(2,\)",
        ),
        (lambda x: td.TensorSpec((2,), td.float32), "dtype float32, but .* dtype float64"),
        (lambda x: 1 / 0, "raises ZeroDivisionError"),
    ],
)
def test_a_shape_function_that_disagrees_with_the_kernel_is_found(unary, x, fake, message):
    op = unary(np.diff)
    op.register_fake(fake)
    assert_finds("test_shape_function", f"the shape function.*{message}", op, x)


def test_an_out_that_is_left_unfilled_in_the_middle_is_found(structured, x):
    def kernel(x: np.ndarray, *, out: np.ndarray) -> None:
        out[::2] = x[::2]

    with pytest.raises(OpCheckError, match=r"1 of the 3 elements of 'out' unfilled.* at \(1,\)"):
        opcheck(structured(kernel), (x,))


@pytest.mark.parametrize("form", ["f_", "f.out"])
def test_a_form_that_disagrees_with_the_others_is_found(structured, lib, x, form):
    def tripling(x: np.ndarray, out=None) -> None:
        np.multiply(x, 3, out=x if out is None else out)

    op = structured(doubling)
    assert opcheck(op, (x,))["test_forms"] == "SUCCESS"
    lib.impl(form, tripling, "CPU")
    assert_finds("test_forms", rf"{form} and the CPU kernel differ: 3.0 against 2.0", op, x)


def test_forms_that_were_defined_one_by_one_are_compared_too(define, unary, x):
    op = unary(np.sin)
    define("f_(Tensor(a!) x) -> Tensor(a!)", lambda x: np.cos(x, out=x), arrays=True)
    assert_finds("test_forms", "f_ and the CPU kernel differ", op, x)


def test_a_backend_that_disagrees_is_found_unless_the_tolerance_allows_it(unary, lib, box, x):
    op = unary(np.sin)
    lib.impl("f", lambda x: box(np.sin(x.values) + 1e-4), "Box", arrays=True)
    assert_finds("test_backends", "the backend Box and the CPU kernel differ", op, x)
    assert opcheck(op, (x,), atol=1e-3)["test_backends"] == "SUCCESS"


def test_a_backend_that_lacks_a_dtype_on_the_way_is_passed_over(unary, lib, box, x):
    def refusing(x):
        raise MissingDtypeError("no int64")

    op = unary(np.sin)
    lib.impl("f", refusing, "Box")
    assert opcheck(op, (x,)) == {"test_schema": "SUCCESS"}


@pytest.mark.parametrize("size", [1, 3, 20_000])
@pytest.mark.parametrize(
    ("dtype", "factor"), [("float64", 1.01), ("float32", 1.2), ("complex128", 1.01), ("float64", 0)]
)
def test_a_derivative_that_is_a_little_off_is_found(unary, dtype, factor, size):
    op = unary(np.exp, lambda grad, result: grad * td.conj(result) * factor)
    x = np.linspace(0.5, 2, size).astype(dtype)
    assert_finds("test_derivative", "the derivative for 'x' is wrong", op, x)


def test_a_missing_conjugate_is_found(unary):
    op = unary(np.exp, lambda grad, result: grad * result)
    assert_finds("test_derivative", "'x' is wrong", op, np.array([1 + 1j, 2 - 1j]))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda grad, b: grad * b, "is wrong"),
        (lambda grad, a: td.flip(grad * a), "is wrong"),
        (lambda grad: grad * np.nan, "is wrong"),
        (lambda grad: grad[1:], "raises"),
        (lambda grad: 1 / 0, "raises ZeroDivisionError"),
    ],
)
def test_the_argument_with_the_wrong_derivative_is_named(define, x, formula, message):
    op = define("f(Tensor a, Tensor b) -> Tensor", lambda a, b: a * b)
    op.register_derivative(a=lambda grad, b: grad * b, b=formula)
    with td.no_grad():
        assert_finds("test_derivative", f"the derivative for 'b' {message}", op, x, x + 1)


def test_only_tensors_that_require_grad_are_differentiated_if_any_does(define, x, leaf):
    op = define("f(Tensor a, Tensor b) -> Tensor", lambda a, b: a + b)
    op.register_autograd(lambda ctx, grad: (grad, None))
    assert opcheck(op, (leaf, x))["test_derivative"] == "SUCCESS"
    assert leaf.grad is None
    assert_finds("test_derivative", "'b' is wrong", op, x, leaf)


@pytest.mark.parametrize("in_formula", [False, True])
def test_a_missing_derivative_is_told_by_its_type_and_not_by_its_words(define, x, in_formula):
    inner = define("inner(Tensor x) -> Tensor", td.sin)
    if in_formula:

        @td.enable_grad()
        def formula(grad, x):
            x = x.detach().requires_grad_()
            return td.autograd.grad(inner(x), x, grad)[0]

        op = define("f(Tensor x) -> Tensor", td.sin)
        op.register_derivative(x=formula)
    else:
        op = define("f(Tensor x) -> Tensor", lambda x: inner(x), "CompositeImplicitAutograd")
    assert "test_derivative" not in opcheck(op, (x,))

    def broken(grad):
        raise td.AutogradError("my table has no derivative in it")

    inner.register_derivative(x=broken)
    assert_finds("test_derivative", "raises AutogradError", inner, x)


@pytest.mark.parametrize(
    ("names", "verdicts"),
    [
        ("test_schema", [True]),
        (["test_derivative", "test_schema"], [False, True]),
        (("test_faketensor", "test_autograd_registration"), [False, False]),
        ("ALL", [True, False, False, False, False]),
        ((), []),
    ],
)
def test_test_utils_picks_checks_by_our_names_or_pytorchs(unary, x, names, verdicts):
    op = unary(np.sin, lambda grad: grad)
    results = opcheck(op, (x,), test_utils=names, raise_exception=False)
    assert [result == "SUCCESS" for result in results.values()] == verdicts
    assert names == "ALL" or list(results) == ([names] if isinstance(names, str) else list(names))
    op.register_fake(lambda x: td.empty_like(x))
    op.register_derivative(x=lambda grad, x: grad * td.cos(x))
    assert opcheck(op, (x,), test_utils=names) == dict.fromkeys(results, "SUCCESS")


@pytest.mark.parametrize("names", ["test_schemas", ["test_schema", []], 3])
def test_an_unknown_check_is_refused(x, names):
    with pytest.raises(ValueError, match="names among test_schema"):
        opcheck(td.sin, (x,), test_utils=names)


def only_float32(x):
    assert x.dtype == np.float32
    return np.exp(x)


def only_positive(x):
    if (x < 0).any():
        raise ValueError("negative")
    return x**2


def by_result(grad, result):
    return grad * result


@pytest.mark.parametrize(
    ("f", "derivative", "values"),
    [
        (np.exp, by_result, np.float32([-3, 0, 5])),
        (np.exp, by_result, np.float16([-1, 0, 1])),
        (np.exp, by_result, np.float32(np.linspace(-3, 3, 10_000))),
        (only_float32, by_result, np.float32([1, 2])),
        (lambda x: np.exp(np.float32(x)).astype(x.dtype), by_result, np.float32([1, 2])),
        (np.exp, by_result, np.array([np.nan, 1, -np.inf])),
        (np.abs, lambda grad, x: grad * td.sign(x), np.array([0.0, 1, -1])),
        (lambda x: np.maximum(x, 0), lambda grad, x: grad * (x > 0), np.zeros(5, np.float32)),
        (np.floor, lambda grad: grad * 0, np.array([1.0, 2.5])),
        (np.sqrt, lambda grad, result: grad / (2 * result), np.array([0.0, 1e-8, 4])),
        (only_positive, lambda grad, x: grad * 2 * x, np.array([0.0, 1])),
        (lambda x: x + 1e9, lambda grad: grad, np.array([1.0, 2])),
        (scipy.special.erf, lambda grad, x: grad * td.exp(-x * x) * 2 / np.pi**0.5, np.float64(1)),
    ],
)
def test_a_right_derivative_passes_in_any_precision_and_at_kinks(unary, f, derivative, values):
    assert opcheck(unary(f, derivative), (td.asarray(values),))["test_derivative"] == "SUCCESS"


def test_a_random_operator_is_checked_for_all_but_its_values(structured, x):
    rng = np.random.default_rng(0)

    def kernel(x: np.ndarray, *, out: np.ndarray) -> None:
        out[...] = x + rng.normal(size=x.shape)

    op = structured(kernel)
    op.register_derivative(x=lambda grad: grad)
    passed = ["test_schema", "test_out_is_filled", "test_shape_function", "test_forms"]
    assert opcheck(op, (x,)) == dict.fromkeys(passed, "SUCCESS")


def test_a_check_that_does_not_apply_is_left_out(unary, leaf):
    assert opcheck(unary(np.sin), (leaf,)) == {"test_schema": "SUCCESS"}
    assert "test_derivative" not in opcheck(td.sin, (leaf.to_device("meta"),))


def test_bad_arguments_raise_as_they_would_in_a_call(x):
    with pytest.raises(TypeError, match="as a tuple, got Tensor"):
        opcheck(td.sin, x)
    with pytest.raises(TypeError, match="as a dict, got list"):
        opcheck(td.sin, (x,), [1])
    with pytest.raises(ValueError, match="do not broadcast"):
        opcheck(td.add, (x, td.ones(2)))


@pytest.mark.parametrize("name", walked_names())
def test_every_built_in_passes(name):
    case = case_for(name)

    def check(sample):
        is_valid = run(case.op, on_device(sample(), "cpu")).error is None
        return is_valid and "test_schema" in opcheck(case.op, *on_device(sample(), "cpu"))

    assert each_call(case, ("float64", "float32", "complex128", "int64", "bool"), 2, check)
