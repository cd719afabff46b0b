import copy
import functools
import importlib
import inspect
import pickle
import pydoc

import pytest

import tdispatch as td

SCHEMA = "blur.out(Tensor self, int[2] r=1, *, Tensor(a!) out) -> Tensor(a!)"


def test_the_public_function_is_the_operator():
    from tdispatch.ops import core

    assert td.add is td.ops.core.add is core.add is td.library.get_operator("core::add")


def test_an_operator_has_its_name_schema_signature_and_help(define, lib):
    packet = define(SCHEMA)
    assert (packet.name, packet.out.name) == (f"{lib.ns}::blur", f"{lib.ns}::blur.out")
    assert packet.out.schema == td.parse_schema(f"{lib.ns}::{SCHEMA}")
    for op in (packet, packet.out):
        assert str(inspect.signature(op)) == "(self, r=1, *, out)"
        page = pydoc.render_doc(op, renderer=pydoc.plaintext)
        assert "blur(self, r=1, *, out)" in page
        assert SCHEMA in page


def test_a_namespace_is_a_module_of_its_operators(define, lib):
    op, module = define(SCHEMA), importlib.import_module(f"tdispatch.ops.{lib.ns}")
    assert module.blur is op
    assert SCHEMA in pydoc.render_doc(module, renderer=pydoc.plaintext)


def test_a_built_in_shows_its_out_argument_and_its_docstring():
    assert str(inspect.signature(td.add)) == "(x1, x2, *, out=None)"
    assert td.add.__doc__.splitlines()[0] in pydoc.render_doc(td.add, renderer=pydoc.plaintext)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_an_operator_pickles_and_copies_as_itself(define, protocol):
    for op in (td.add, td.add.default, td.add.out, define(SCHEMA).out):
        assert pickle.loads(pickle.dumps(op, protocol)) is copy.deepcopy(op) is op


def test_a_pickle_holds_public_names_only():
    assert pickle.loads(b"ctdispatch.library\nget_operator\n(Vcore::add.out\ntR.") is td.add.out
    assert b"ctdispatch.library\nget_operator\n" in pickle.dumps(td.add.out, 0)


def test_the_pickle_of_an_operator_that_is_not_defined_says_what_to_do(define, lib):
    stored = pickle.dumps(define(SCHEMA))
    lib.close()
    with pytest.raises(td.RegistrationError, match="Import the module that defines it"):
        pickle.loads(stored)


@pytest.mark.parametrize(
    "name", ["name", "schema", "table", "overloads", "from", "self", "mro", "func", "_own"]
)
def test_any_name_can_be_an_operators_or_an_overloads(define, lib, name):
    packet = define(f"{name}.{name}() -> int", lambda: 1)
    overload = getattr(packet, name)
    lib.impl(packet, lambda: 2, "CPU")
    assert packet() == overload() == 2
    assert overload.table()["CPU"].origin == "kernel"
    assert pickle.loads(pickle.dumps(overload)) is overload
    assert str(inspect.signature(packet)) == "()"


def test_an_operator_may_be_named_default(define):
    assert define("default() -> int", lambda: 1).default() == 1


def test_a_name_that_is_not_there_suggests_one_that_is():
    with pytest.raises(
        AttributeError, match=r"no operator core::subtrat. Did you mean 'core::subtract'"
    ):
        _ = td.ops.core.subtrat
    with pytest.raises(AttributeError, match=r"Did you mean 'core::subtract'"):
        _ = td.ops.aten.subtract
    with pytest.raises(AttributeError, match=r"no operator core::qqq\.$"):
        _ = td.ops.core.qqq
    with pytest.raises(AttributeError, match=r"no overload 'outt'. Did you mean 'out'"):
        _ = td.add.outt


def test_an_operator_is_an_everyday_callable(define, x):
    op = define("f(Tensor x) -> Tensor", td.negative)
    op.note = "the user's own"

    class Layer:
        activation = op

    wrapper = functools.wraps(op)(lambda x: op(x))
    assert Layer().activation(x).tolist() == wrapper(x).tolist() == [-1, -2, -3]
    assert (wrapper.__name__, op.note) == ("f", "the user's own")
    assert {"default", "table", "register_kernel"} <= set(dir(op))


def test_a_star_import_brings_the_public_names_and_registration_still_works(lib):
    scope = {"lib": lib}
    exec(
        "from tdispatch import *\n"
        "@library.custom_op(lib.ns + '::f', lib=lib)\n"
        "def f(x: Tensor, flip: bool = True) -> Tensor:\n"
        "    return sum(-x if flip else x)\n"
        "result = f(ones(3))",
        scope,
    )
    assert scope["result"].item() == -3
    assert not {"schema", "errors", "operators", "tools", "np", "sys"} & set(scope)
