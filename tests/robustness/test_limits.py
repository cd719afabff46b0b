"""Each limit that the manual states is reached, and the error beyond it names it."""

import contextlib

import numpy as np
import pytest

import tdispatch as td
from tdispatch._core.base.keys import all_layers


def arguments(count):
    return ", ".join(f"Tensor a{i}" for i in range(count))


SCHEMAS = {
    "length": (16_384, lambda n: "f() -> ()".ljust(n)),
    "type nesting": (8, lambda n: f"f(int{'[]' * n} a) -> ()"),
    "default nesting": (8, lambda n: f"f(Any a={'[' * n}1{']' * n}) -> ()"),
    "list size": (1024, lambda n: f"f(int[{n}] a) -> ()"),
    "arguments": (64, lambda n: f"f({arguments(n)}) -> ()"),
    "results": (64, lambda n: f"f() -> ({arguments(n)})"),
}


@pytest.mark.parametrize(("limit", "text"), SCHEMAS.values(), ids=SCHEMAS)
def test_a_schema_may_reach_each_limit_and_not_pass_it(limit, text, lib):
    for beyond in (limit + 1, limit * 15):
        with pytest.raises(td.SchemaError, match=f"{limit}|{limit:,}") as refusal:
            lib.define(text(beyond))
        assert len(str(refusal.value)) < 500
    assert lib.define(text(limit)) == "f"


def test_an_operator_with_the_most_arguments_and_results_is_called_and_recorded(define, leaf):
    op = define(f"f({arguments(64)}) -> ({', '.join(['Tensor'] * 64)})", lambda *xs: xs[::-1])
    op.register_autograd(lambda ctx, *grads: grads[::-1])
    td.sum(op(*[1.0] * 63, leaf)[0]).backward()
    assert leaf.grad.tolist() == [1, 1, 1]


def test_the_layer_after_the_last_is_refused():
    with contextlib.ExitStack() as stack:
        for number in range(30 - len(all_layers())):
            stack.enter_context(td.register_key(f"Layer{number}", above="Autograd"))
        with pytest.raises(td.RegistrationError, match="at most 30 layers"):
            td.register_key("Last", above="Autograd")


def test_backends_are_not_limited_by_the_width_of_a_key_set(define):
    op = define("f(Tensor x) -> str", lambda x: x.device.type, "")
    with contextlib.ExitStack() as stack:
        for number in range(100):
            cls = type("Array", (), {"shape": (), "dtype": np.dtype(float)})
            stack.enter_context(td.register_backend(f"Many{number}", array_type=cls))
        assert op(cls()) == "many99"


def test_a_ufunc_with_too_many_operands_is_refused(lib):
    with pytest.raises(TypeError, match="at most 8 operands"):
        td.library.elementwise(f"{lib.ns}::f", np.frompyfunc(max, 8, 1), lib=lib)
