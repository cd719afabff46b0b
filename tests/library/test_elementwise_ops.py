"""`td.library.elementwise` makes any ufunc an operator."""

import numpy as np
import pytest
from scipy import special

import tdispatch as td
from tdispatch.library.registry import definition_of

UFUNCS = [
    special.erf,
    special.xlogy,
    special.jv,
    special.betainc,
    special.hyp2f1,
    special.sici,
    special.airy,
    special.ellipj,
    np.frexp,
    np.divmod,
]


@pytest.fixture
def define():
    with td.library.Library("ufuncs", "DEF") as lib:
        yield lambda ufunc, name="": td.library.elementwise(
            f"ufuncs::{name or ufunc.__name__}", ufunc, lib=lib
        )


def operands(ufunc, shapes, dtype):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(0.1, 0.9, shapes[i % len(shapes)]) for i in range(ufunc.nin)]
    return [(x if np.dtype(dtype).kind == "f" else 1 + x * 3).astype(dtype) for x in arrays]


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def assert_equal(found, expected):
    for ours, theirs in zip(listed(found), listed(expected), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_values_and_dtypes_are_the_ufuncs_in_every_form(define, ufunc):
    op = define(ufunc)
    names = [argument.name for argument in op.out.schema.arguments[ufunc.nin :]]
    for shapes in ([()], [(5,)], [(0,)], [(2, 3), (3,), ()], [(17_000,), ()]):
        for dtype in ("float64", "float32", "int16")[: 1 if shapes[0] == (17_000,) else 3]:
            arrays = [x.T for x in operands(ufunc, [shape[::-1] for shape in shapes], dtype)]
            expected = ufunc(*arrays)
            assert_equal(op(*arrays), expected)
            for resized in (False, True):
                outs = [
                    td.empty(0 if resized else x.shape, dtype=x.dtype) for x in listed(expected)
                ]
                op(*arrays, **dict(zip(names, outs, strict=True)))
                assert_equal(tuple(outs), expected)
            on_meta = listed(op(*(td.asarray(x).to_device("meta") for x in arrays)))
            assert [(x.shape, x.dtype) for x in on_meta] == [
                (x.shape, x.dtype) for x in listed(expected)
            ]


def test_the_arguments_are_x_or_numbered(define):
    assert str(define(special.erf).schema) == "ufuncs::erf(Tensor x) -> Tensor"
    assert str(define(np.divmod).out.schema) == (
        "ufuncs::divmod.out(Tensor x1, Tensor x2, *, Tensor(a!) out0, Tensor(b!) out1)"
        " -> (Tensor(a!), Tensor(b!))"
    )
    assert hasattr(td.ops.ufuncs, "erf_")
    assert not hasattr(td.ops.ufuncs, "divmod_")


def test_python_numbers_promote_weakly(define):
    x = np.float32([0.25, 0.5])
    assert_equal(define(special.betainc)(2, 1.5, x), special.betainc(2, 1.5, x))
    assert_equal(define(special.erf)(0.5), special.erf(0.5))


def test_out_is_cast_within_its_kind_and_no_further(define):
    erf, x = define(special.erf), np.array([0.5, 1.0])
    for dtype in (np.float32, np.complex128):
        assert_equal(erf(x, out=td.empty(2, dtype=dtype)), special.erf(x).astype(dtype))
    whole = td.asarray([1, 2])
    for call in (lambda: erf(x, out=whole), lambda: td.ops.ufuncs.erf_(whole)):
        with pytest.raises(TypeError, match=r"float64.*int64"):
            call()
    assert whole.tolist() == [1, 2]


@pytest.mark.parametrize("size", [6, 17_000])
def test_outs_that_overlap_the_inputs_get_the_same_results(define, size):
    divmod_, values = define(np.divmod), np.arange(1.0, size + 1)
    x, y = td.asarray(values**2 + 1), td.asarray(values[::-1].copy())
    divmod_(x, y, out0=y[::-1], out1=x)
    assert_equal((y[::-1], x), np.divmod(values**2 + 1, values[::-1]))
    x = td.asarray(values / size)
    define(special.erf)(x[:-1], out=x[1:])
    assert_equal(x[1:], special.erf(values[:-1] / size))


def test_a_wrong_second_out_leaves_the_first_alone(define):
    first = td.empty(0)
    with pytest.raises(ValueError, match="'out1'"):
        define(special.sici)(np.ones(2), out0=first, out1=td.empty(3))
    assert first.shape == (0,)


def test_wrong_operands_are_refused_by_name(define):
    with pytest.raises(TypeError, match="ufuncs::betainc is not defined for complex128"):
        define(special.betainc)(np.ones(1, complex), 1.0, 1.0)
    with pytest.raises(ValueError, match=r"ufuncs::jv: shapes \(2,\) and \(3,\)"):
        define(special.jv)(np.ones(2), np.ones(3))


@pytest.mark.parametrize("size", [1, 5000, 17_000])
def test_the_error_states_of_numpy_and_scipy_hold(define, size):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        define(np.log)(np.zeros(size))
    with special.errstate(singular="raise"), pytest.raises(special.SpecialFunctionError):
        define(special.gammaln)(np.zeros(size))


def test_one_derivative_serves_every_form_and_without_it_backward_raises(define):
    erf, x = define(special.erf), td.asarray([0.3, -1.0], requires_grad=True)
    with pytest.raises(td.AutogradError, match="ufuncs::erf"):
        erf(x).sum().backward()
    erf.register_derivative(x=lambda grad, x: grad * 2 / np.sqrt(np.pi) * td.exp(-x * x))
    for form in (erf, lambda x: td.ops.ufuncs.erf_(x * 1), lambda x: erf(x, out=td.empty(0))):
        assert td.autograd.gradcheck(form, (x,))


def test_several_results_have_a_gradient_each(define):
    sici = define(special.sici)
    sici.register_derivative(x=lambda grad, x: (grad[0] * td.sin(x) + grad[1] * td.cos(x)) / x)
    x = td.asarray([0.3, 2.0], requires_grad=True)
    assert td.autograd.gradcheck(sici, (x,))
    assert td.autograd.gradcheck(lambda x: sici(x, out0=td.empty(2), out1=td.empty(0)), (x,))


@pytest.mark.parametrize(("ufunc", "other"), [(np.sin, special.erf), (np.modf, special.fresnel)])
def test_another_ufunc_can_be_the_kernel_of_every_form(define, ufunc, other):
    op = define(ufunc)
    op.register_kernel("cpu")(other)
    x = np.array([7.0, -5.0])
    assert_equal(op(x), other(x))


def test_a_kernel_that_fills_out_keeps_the_ufuncs_rule_and_casts(define):
    hypot = define(np.hypot)

    @hypot.register_kernel("cpu")
    def _(x1: np.ndarray, x2: np.ndarray, *, out: np.ndarray) -> None:
        assert out.dtype == np.float64
        out[...] = x1 + x2

    assert_equal(hypot(np.array([3]), 4), np.array([7.0]))
    assert_equal(hypot(np.array([3]), 4, out=td.empty(1, dtype="float32")), np.float32([7]))


@pytest.mark.parametrize(
    ("fn", "message"),
    [(special.softmax, "expects a ufunc"), (np.matmul, "not elementwise")],
)
def test_what_is_not_an_elementwise_ufunc_defines_nothing(define, fn, message):
    with pytest.raises(TypeError, match=message):
        define(fn, "op")
    assert not hasattr(td.ops.ufuncs, "op")


def test_a_call_that_is_run_again_replaces_its_definition():
    td.library.elementwise("rerun::f", special.erf)
    op = td.library.elementwise("rerun::f", special.sici)
    try:
        assert_equal(op(1.0), special.sici(1.0))
        assert not hasattr(td.ops.rerun, "f_")
    finally:
        definition_of(op.default).library.close()


def test_an_overload_is_returned_so_that_registrations_reach_it(define):
    define(special.erf, "f")
    assert define(special.jv, "f.two") is td.ops.ufuncs.f.two
