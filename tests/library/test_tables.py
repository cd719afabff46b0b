import numpy as np
import pytest

import tdispatch as td
from tdispatch.library import fallthrough_kernel

IMPLICIT, EXPLICIT = "CompositeImplicitAutograd", "CompositeExplicitAutograd"
NON_FUNCTIONAL = "CompositeExplicitAutogradNonFunctional"


@pytest.mark.parametrize(
    ("keys", "at_backend", "at_autograd"),
    [
        (["CPU", NON_FUNCTIONAL, EXPLICIT, IMPLICIT], "CPU", "CPU"),
        ([NON_FUNCTIONAL, EXPLICIT], NON_FUNCTIONAL, NON_FUNCTIONAL),
        ([EXPLICIT, IMPLICIT, "Autograd"], EXPLICIT, "Autograd"),
        ([IMPLICIT, "Autograd"], IMPLICIT, IMPLICIT),
        ([IMPLICIT, "Meta", "Autograd"], IMPLICIT, IMPLICIT),
        ([IMPLICIT, "CPU", "Autograd"], "CPU", "Autograd"),
        ([IMPLICIT, "Autograd", "AutogradCPU"], IMPLICIT, "AutogradCPU"),
        (["CPU", "AutogradMeta"], "CPU", "CPU"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_alias_keys_have_pytorchs_precedence(
    define, lib, x, leaf, keys, at_backend, at_autograd, order
):
    op = define("f(Tensor x) -> str")
    for key in keys[::order]:
        lib.impl("f", lambda x, key=key: key, key)
    assert (op(x), op(leaf)) == (at_backend, at_autograd)


@pytest.mark.parametrize(
    ("name", "key", "origin"),
    [
        ("", "CPU", IMPLICIT),
        ("Math", "AutogradCPU", IMPLICIT),
        ("DefaultBackend", "Meta", EXPLICIT),
        ("Variable", "AutogradCPU", "Autograd"),
        ("cpu", "CPU", "kernel"),
        ("XLA", "XLA", "kernel"),
        ("Meta", "CPU", "missing"),
        ("CPU", "AutogradCPU", "fallback"),
    ],
)
def test_an_entry_says_where_it_came_from(define, name, key, origin):
    assert define("f(Tensor x) -> Tensor", lambda x: x, name).table()[key].origin == origin


def test_a_table_prints_each_kernel_with_its_place_and_what_it_shadows(define, lib):
    def older(): ...
    def newer(): ...

    op = define("f() -> ()", older)
    lib.impl("f", newer, "CPU")
    lines = [line.split() for line in str(op.table()).splitlines()]
    at = lines.index(["CPU", "kernel", "newer", f"{__file__}:{newer.__code__.co_firstlineno}"])
    assert lines[at + 1][:2] == ["shadows", "older"]
    assert ["Meta", "missing"] in lines
    assert ">newer</td>" in op.table()._repr_html_()
    with pytest.raises(KeyError, match="Did you mean 'CPU'"):
        op.table()["CUP"]


def test_a_missing_kernel_lists_the_keys_that_have_one_and_the_way_out(define, lib, x):
    op = define("f(Tensor x) -> Tensor")
    with pytest.raises(td.MissingKernelError, match="no kernels at all"):
        op(x)
    lib.impl("f", td.sin, "CUDA")
    with pytest.raises(
        NotImplementedError, match=r"::f has no kernel for CPU.*for CUDA\..*impl"
    ) as caught:
        op(x)
    assert len(str(caught.value)) < 300
    with pytest.raises(td.MissingKernelError, match="register_fake"):
        op(td.ones(1, device="meta"))


def test_a_catch_all_is_differentiated_through_its_parts_until_it_gains_a_backend_kernel(
    define, lib, leaf
):
    op = define("f(Tensor x) -> Tensor", lambda x: x * x, "")
    td.sum(op(leaf)).backward()
    assert leaf.grad.tolist() == [2, 4, 6]
    lib.impl("f", lambda x: x * x, "CPU")
    with pytest.raises(td.AutogradError):
        td.sum(op(leaf)).backward()


def test_a_mode_sees_a_catch_alls_parts_with_or_without_gradients(define, x, leaf):
    seen = []

    class Watch(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            seen.append(op.name)
            return op(*args, **kwargs)

    op = define("f(Tensor x) -> Tensor", td.sin, "")
    with Watch():
        op(x), op(leaf)
    assert seen == ["core::sin"] * 2


@pytest.mark.parametrize("key", ["CPU", EXPLICIT, IMPLICIT])
def test_without_a_derivative_the_call_works_and_backward_raises(define, leaf, key):
    op = define("f(Tensor x) -> Tensor", np.exp, key)
    result = op(leaf)
    assert result.tolist() == np.exp([1.0, 2.0, 3.0]).tolist()
    assert result.grad_fn is not None
    with pytest.raises(td.AutogradError, match=f"{op.name} has no derivative.*register_derivative"):
        td.sum(result).backward()
    assert leaf.grad is None


def test_the_autograd_fallback_marks_inexact_outputs_and_written_arguments(define, leaf):
    def kernel(xs, out):
        out[...] = xs[1].numpy()
        return [td.ones(1, dtype=dtype) for dtype in (td.float32, td.complex64, td.int64, td.bool)]

    out = td.zeros(3)
    results = define("f(Tensor?[] xs, Tensor(a!) out) -> Tensor[]", kernel)([None, leaf], out)
    assert [result.requires_grad for result in results] == [True, True, False, False]
    with pytest.raises(td.AutogradError, match="has no derivative"):
        td.sum(out).backward()


def test_an_operator_that_returns_its_input_leaves_that_inputs_history_alone(define, leaf):
    result = define("f(Tensor x) -> Tensor", lambda x: x)(leaf)
    assert leaf.is_leaf
    with pytest.raises(td.AutogradError):
        td.sum(result).backward()


def test_a_fallthrough_at_autograd_declares_an_operator_not_differentiable(define, lib, leaf):
    op = define("f(Tensor x) -> Tensor", lambda x: x * 2)
    lib.impl("f", fallthrough_kernel, "Autograd")
    assert op.table()["AutogradCPU"].origin == "fallthrough"
    assert not op(leaf).requires_grad


def test_a_fallback_gets_every_operator_that_has_no_kernel_at_its_key(define, lib, every, box):
    op = define("f(Tensor x, int a=1, *, int b=2) -> Any")
    with pytest.raises(td.MissingKernelError):
        op(box([1.0]))
    every.fallback(lambda op, x, *args, **kwargs: (op, x.device, args, kwargs), "Box")
    assert op(box([1.0])) == (op.default, "box", (1,), {"b": 2})
    assert op.table()["Box"].origin == td.sin.table()["Box"].origin == "fallback"
    lib.impl("f", lambda x, a, b: "alias", EXPLICIT)
    assert op(box([1.0])) == "alias"
    every.close()
    assert td.sin.table()["Box"].origin == "missing"


def test_a_fallthrough_takes_one_operator_out_of_a_layers_fallback(define, lib, every):
    op = define("f() -> str", lambda: "CPU")
    with td.register_key("Trace"), td.include_keys("Trace"):
        every.fallback(lambda op: "fallback", "Trace")
        assert op() == "fallback"
        lib.impl("f", fallthrough_kernel, "Trace")
        assert op() == "CPU"


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("Box", "already has a fallback"),
        ("Autograd", "already has"),
        (EXPLICIT, "alias key"),
        ("", "needs a key"),
    ],
)
def test_a_key_has_one_fallback_and_an_alias_key_none(every, box, key, words):
    every.fallback(print, "Box")
    with pytest.raises(td.RegistrationError, match=words):
        every.fallback(print, key)
