import math
import sys
from textwrap import dedent

import numpy as np
import pytest
import scipy.special
from scratch import fresh_namespace

import tdispatch as td
from tdispatch.library import custom_op


@pytest.fixture
def erf(lib):
    @custom_op(f"{lib.ns}::erf", lib=lib, tags=())
    def erf(x: np.ndarray) -> np.ndarray:
        """The error function."""
        return scipy.special.erf(x)

    return erf


SLOPES = [2 / math.sqrt(math.pi) * math.exp(-(v**2)) for v in (1, 2, 3)]


def test_a_function_becomes_the_operator(erf, lib, x):
    assert erf is getattr(td.ops, lib.ns).erf
    assert str(erf.schema) == f"{lib.ns}::erf(Tensor x) -> Tensor"
    assert (erf.__name__, erf.__doc__) == ("erf", "The error function.")
    assert erf(x).tolist() == pytest.approx([math.erf(v) for v in (1, 2, 3)])
    assert (type(erf(0.5)), erf(0.5).shape) == (td.Tensor, ())


def test_a_derivative_replaces_the_fallbacks_error(erf, leaf):
    with pytest.raises(td.AutogradError, match=erf.name):
        td.sum(erf(leaf)).backward()
    erf.register_derivative(x=lambda grad, x: grad * 2 / math.sqrt(math.pi) * td.exp(-x * x))
    td.sum(erf(leaf)).backward()
    assert leaf.grad.tolist() == pytest.approx(SLOPES)


def test_register_autograd_is_pytorchs(erf, leaf):
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * 2 / math.sqrt(math.pi) * td.exp(-x * x)

    td.library.register_autograd(
        erf.name, backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    td.sum(erf(leaf)).backward()
    assert leaf.grad.tolist() == pytest.approx(SLOPES)


@pytest.mark.parametrize(
    "fake",
    [
        td.empty_like,
        lambda x: td.TensorSpec(x.shape, x.dtype),
        lambda x: td.empty(x.shape),
        lambda x: np.empty(x.shape),
    ],
)
def test_a_fake_kernel_gives_a_meta_tensor_whatever_it_makes(erf, fake):
    x = td.empty((2, 3), device="meta")
    with pytest.raises(td.MissingKernelError, match="register_fake"):
        erf(x)
    assert erf.register_fake(fake) is fake
    assert (erf(x).device, erf(x).shape, erf(x).dtype) == ("meta", (2, 3), td.float64)


def test_a_fake_kernel_that_can_not_take_the_arguments_is_told_what_it_gets(erf):
    erf.register_fake(lambda: None)
    with pytest.raises(TypeError, match="can't call its kernel"):
        erf(td.empty(1, device="meta"))


def test_the_decorator_without_a_name_says_how_it_is_used():
    with pytest.raises(TypeError, match="name first"):
        custom_op(math.erf)


def test_device_types_limit_the_function_and_register_kernel_adds_one(lib, box):
    @custom_op(f"{lib.ns}::where", device_types="cpu", lib=lib)
    def where(x: td.Tensor) -> str:
        return "host"

    with pytest.raises(td.MissingKernelError):
        where(box([1.0]))
    where.register_kernel("box")(lambda x: "box")
    assert (where(1.0), where(box([1.0]))) == ("host", "box")


@pytest.mark.parametrize("schema", [None, "(Tensor(a!) x, float by=2.0) -> ()"])
def test_a_declared_write_keeps_what_backward_needs(lib, x, leaf, schema):
    @custom_op(f"{lib.ns}::scale_", mutates_args=["x"], schema=schema, lib=lib)
    def scale_(x: np.ndarray, by: float = 2.0) -> None:
        x *= by

    total = td.sum(leaf * x)
    scale_(x)
    total.backward()
    assert (x.tolist(), leaf.grad.tolist()) == ([2, 4, 6], [1, 2, 3])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"schema": "(Tensor x) -> ()", "mutates_args": ["x"]}, td.RegistrationError, "as written"),
        ({"schema": "(Tensor x) -> ()", "mutates_args": "x"}, td.RegistrationError, "as written"),
        ({"mutates_args": None}, TypeError, "a list of argument names"),
        ({"schema": 3}, TypeError, "a schema is a str"),
        ({"schema": "(float x=9007199254740993) -> ()"}, td.SchemaError, "does not fit"),
        (
            {"schema": "(Tensor x) -> ()", "device_types": "gpu"},
            td.RegistrationError,
            "unknown key",
        ),
        (
            {"schema": "(Tensor x) -> ()", "device_types": "meta", "arrays": True},
            td.RegistrationError,
            "no arrays",
        ),
        ({}, td.SchemaError, "no annotation"),
    ],
)
def test_a_refused_definition_leaves_the_earlier_one(options, error, words):
    name = f"{fresh_namespace()}::f"
    op = custom_op(name, lambda: 1, schema="() -> int")
    with pytest.raises(error, match=words):
        custom_op(name, lambda x: None, **options)
    assert op.default() == 1


CELL = """
import tdispatch as td

@td.library.custom_op(name)
def f(n: int = default) -> int:
    return n
"""


def test_a_decorator_run_again_replaces_its_definition_only_from_the_same_module():
    notebook = {"__name__": "notebook", "name": f"{fresh_namespace()}::f", "default": 1}
    exec(CELL, notebook)
    held = notebook["f"]
    held.register_fake(lambda n: 0)
    exec(CELL, notebook | {"default": 2})
    assert held() == 2
    assert held.table()["Meta"].origin == "CompositeExplicitAutograd"
    with pytest.raises(td.RegistrationError, match="already defined, at <string>:4"):
        exec(CELL, notebook | {"__name__": "another", "default": 3})
    assert held() == 2


def test_an_annotation_may_name_what_only_a_type_checker_imports(lib):
    """Python 3.14 allows that without the import from `__future__`."""
    source = "from __future__ import annotations\n" * (sys.version_info < (3, 14)) + dedent("""
        def double(x: Tensor, by: float = 2.0) -> Tensor:
            return x * by

        class Double(Function):
            forward = staticmethod(double)
            def setup_context(ctx: Context, inputs, output): ...
            def backward(ctx: Context, grad: Tensor):
                return grad * 2, None
    """)
    exec(source, names := {"Function": td.autograd.Function})
    op = custom_op(f"{lib.ns}::double", names["double"], lib=lib)
    assert str(op.schema).endswith("(Tensor x, float by=2.0) -> Tensor")
    assert op(td.ones(2)).tolist() == names["Double"].apply(td.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("unknown", ["Missing", "list[Missing]", "absent.ndarray"])
def test_an_annotation_that_fails_leaves_the_others_their_meaning(unknown, define, x):
    source = f"""
        def make(Array):
            def kernel(x: Array) -> {unknown if sys.version_info >= (3, 14) else repr(unknown)}:
                return type(x).__name__
            return kernel
    """
    exec(dedent(source), names := {"absent": None})
    assert define("f(Tensor x) -> str", names["make"](np.ndarray))(x) == "ndarray"
