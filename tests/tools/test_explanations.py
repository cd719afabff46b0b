"""`explain` says what a call would do, and does none of it."""

import numpy as np
import pytest

import tdispatch as td


def steps(explanation):
    return [(step.key, step.kernel and step.kernel.name) for step in explanation.steps]


def test_each_key_comes_with_the_argument_that_gave_it(x, leaf):
    assert td.explain(td.add, x, leaf).keys == {
        "AutogradCPU": "x2 requires grad",
        "CPU": "x1 and x2 are on cpu",
    }
    assert td.explain(td.add, 1, x.to_device("meta")).keys == {"Meta": "x2 is on meta"}
    assert td.explain(td.concat, [x, leaf]).keys["AutogradCPU"] == "arrays requires grad"
    assert td.explain(td.zeros, 3, device="meta").keys == {"Meta": "device is meta"}
    assert "default" in td.explain(td.zeros, 3).keys["CPU"]


@pytest.mark.parametrize(
    ("scope", "reason"),
    [(td.no_grad(), "grad mode is off"), (td.exclude_keys("Autograd"), "the context excludes it")],
)
def test_a_key_that_the_context_drops_is_shown_with_the_reason(leaf, scope, reason):
    with scope:
        explanation = td.explain(td.sin, leaf)
    assert list(explanation.keys) == ["CPU"]
    assert explanation.dropped == {"Autograd": f"x requires grad, but {reason}"}
    assert reason in str(explanation)


def test_the_steps_are_the_kernels_that_a_call_then_runs_and_explaining_runs_none(
    define, lib, leaf
):
    ran = []

    def layer(keyset, x):
        ran.append("layer")
        return op.redispatch(keyset.below("Layer"), x)

    def gradients(keyset, x):
        ran.append("gradients")
        return op.redispatch(keyset.below("Autograd"), x)

    def backend(x):
        ran.append("backend")
        return x.detach()

    class Outer(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            ran.append(f"{type(self).__name__}.__dispatch__")
            return op(*args, **kwargs)

    class Inner(Outer):
        pass

    op = define("f(Tensor x) -> Tensor", backend)
    lib.impl("f", gradients, "Autograd", with_keyset=True)
    with td.register_key("Layer"):
        lib.impl("f", layer, "Layer", with_keyset=True)
        with td.include_keys("Layer"), Outer(), Inner():
            explanation = td.explain(op, leaf)
            assert "Layer  " in str(explanation)
            assert ran == []
            op(leaf)
    assert [name for _, name in steps(explanation)] == ran
    assert len(ran) == 5
    assert explanation.keys["Mode"] == "the context is in Inner, within Outer"


def test_a_kernel_is_shown_with_its_file_and_line_and_what_it_shadows(every, x):
    def louder(x):
        return x

    every.impl("core::sin", louder, "CPU")
    *_, own, shadowed = str(td.explain(td.sin, x)).splitlines()
    assert own.split() == [
        "CPU",
        "kernel",
        "louder",
        f"{__file__}:{louder.__code__.co_firstlineno}",
    ]
    assert shadowed.split()[:3] == ["shadows", "ufunc", "sin"]


def test_the_steps_end_at_a_composite(define, leaf):
    op = define("f(Tensor x) -> Tensor", lambda x: x * 2, "CompositeImplicitAutograd")
    explanation = td.explain(op, leaf)
    assert steps(explanation) == [("AutogradCPU", "<lambda>")]
    assert "It is a composite" in str(explanation)


def test_a_call_that_has_no_kernel_is_explained_and_not_refused(define, x):
    op = define("f(Tensor x) -> Tensor")
    assert "MissingKernelError" in str(td.explain(op, x))
    with pytest.raises(td.MissingKernelError):
        op(x)


def test_the_overload_is_the_one_that_a_call_picks_and_nothing_is_written(x):
    out = td.zeros(3)
    assert td.explain(td.sin, x, out=out).op is td.sin.out
    assert td.explain(td.sin, x, out=None).op is td.sin.default
    assert out.tolist() == [0, 0, 0]


def test_an_operator_may_be_given_by_name(x):
    assert td.explain("sin", x).op is td.explain("core::sin", x).op is td.sin.default
    assert td.explain("linalg.inv", x).op is td.linalg.inv.default


def test_a_profile_neither_counts_an_explanation_nor_shows_in_it(leaf):
    with td.profile() as p:
        inside = str(td.explain(td.sin, leaf))
    assert p.rows() == []
    assert inside == str(td.explain(td.sin, leaf))


def test_a_notebook_gets_escaped_html(define, x):
    html = td.explain(define("f(Tensor x) -> Tensor", lambda x: x), x)._repr_html_()
    assert html.count("<table>") == 2
    assert "&lt;lambda&gt;" in html


@pytest.mark.parametrize(
    ("op", "error", "message"),
    [
        ("core::sinn", td.RegistrationError, "Did you mean .*'core::sin'"),
        (np.sin, TypeError, "the ufunc sin. The operator is tdispatch.ops.core.sin"),
        (None, TypeError, "expected an operator or its name, got NoneType"),
        (td.add, TypeError, "core::add is missing argument 'x2'"),
    ],
)
def test_bad_input_is_refused_with_the_way_out(x, op, error, message):
    with pytest.raises(error, match=message):
        td.explain(op, x)
