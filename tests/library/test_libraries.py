import functools
import gc
import threading

import numpy as np
import pytest
from scratch import fresh_namespace

import tdispatch as td
from tdispatch.library import Library


def test_the_newest_kernel_runs_and_closing_in_any_order_brings_back_the_one_before(define, lib):
    op = define("f() -> str", lambda: "first")
    with Library(lib.ns, "IMPL") as second, Library(lib.ns, "IMPL", "CPU") as third:
        second.impl("f", lambda: "second", "cpu")
        third.impl(op, lambda: "third")
        assert op() == "third"
        assert len(op.table()["CPU"].shadows) == 2
        second.close()
        second.close()
        assert op() == "third"
    assert op() == "first"


def test_overriding_add_changes_every_spelling_of_it_until_closed(every, x, leaf):
    every.impl("core::add", td.multiply, "CPU")
    for result in (x + x, td.add(x, x), np.add(x, x), td.add.call_boxed([x, x])):
        assert result.tolist() == [1, 4, 9]
    assert td.add(x, x, out=td.empty(3)).tolist() == [2, 4, 6]
    td.sum(leaf + x).backward()
    assert leaf.grad.tolist() == [1, 1, 1]
    every.close()
    assert (x + x).tolist() == [2, 4, 6]


def test_without_allow_override_a_second_kernel_is_refused(define, lib):
    op = define("f() -> int", lambda: 1)
    with pytest.raises(td.RegistrationError, match=r"already has a kernel for CPU.*test_libraries"):
        lib.impl("f", lambda: 2, "CPU", allow_override=False)
    assert op() == 1


def test_a_kernel_may_come_before_its_operator_and_outlasts_it(lib):
    lib.impl("f.v", lambda *args: len(args), "CPU")
    for schema, args in (("f.v() -> int", ()), ("f.v(int a) -> int", (0,))):
        with Library(lib.ns, "FRAGMENT") as fragment:
            assert fragment.define(schema) == "f.v"
            assert getattr(td.ops, lib.ns).f.v(*args) == len(args)


def test_a_second_definition_says_where_the_first_was(lib):
    lib.define("f() -> ()")
    line = test_a_second_definition_says_where_the_first_was.__code__.co_firstlineno + 1
    with pytest.raises(
        td.RegistrationError, match=f"already defined, at .*test_libraries.py:{line},"
    ):
        lib.define(f"{lib.ns}::f(int a) -> ()")
    with pytest.raises(td.RegistrationError, match="core::sin is already defined"):
        td.library.define("core::sin", "() -> ()")


def test_a_namespace_has_one_def_library_at_a_time(lib):
    with pytest.raises(td.RegistrationError, match=r'already has a DEF library.*"FRAGMENT"'):
        Library(lib.ns, "DEF")
    lib.close()
    Library(lib.ns, "DEF").close()


def test_registrations_outlive_a_library_that_is_dropped(lib):
    Library(lib.ns, "IMPL").impl("f", lambda: 1, "CPU")
    gc.collect(0)
    lib.define("f() -> int")
    assert getattr(td.ops, lib.ns).f() == 1


def test_what_is_held_after_close_says_so(define, lib):
    packet = define("f() -> int", lambda: 1)
    overload, table, name = packet.default, packet.table(), packet.name
    assert overload() == 1
    lib.close()
    for use in (packet, overload, overload.table, lambda: overload.call_boxed([])):
        with pytest.raises(td.RegistrationError, match=f"{name} .*library was closed"):
            use()
    with pytest.raises(td.RegistrationError, match="was closed"):
        lib.define("g() -> ()")
    assert table["CPU"].origin == "kernel"
    assert not hasattr(getattr(td.ops, lib.ns), "f")


def test_a_held_name_reaches_a_new_definition_but_a_held_overload_does_not(define, lib):
    packet = define("f() -> int", lambda: 1)
    overload = packet.default
    lib.close()
    with Library(lib.ns, "DEF") as again:
        again.impl(again.define("f(int a) -> int"), lambda a: a)
        assert packet(2) == 2
        with pytest.raises(td.RegistrationError, match="defined anew"):
            overload()


def test_a_kernel_may_close_its_own_library(define, lib, leaf):
    def kernel(x):
        lib.close()
        return x * 2

    op = define("f(Tensor x) -> Tensor", kernel)
    op.register_derivative(x=lambda grad: grad * 2)
    td.sum(op(leaf)).backward()
    assert leaf.grad.tolist() == [2, 2, 2]


def test_a_call_finishes_though_another_thread_closes_its_library(define, lib):
    def kernel():
        closer = threading.Thread(target=lib.close)
        closer.start()
        closer.join()
        return 1

    op = define("f() -> int", kernel)
    assert op() == 1
    with pytest.raises(td.RegistrationError):
        op()


def _on_arrays(x: np.ndarray):
    return x


@pytest.mark.parametrize(
    ("register", "error", "words"),
    [
        (lambda lib: lib.impl("f", 3, "CPU"), TypeError, "must be callable"),
        (lambda lib: lib.impl("f", "CPU", print), TypeError, "key is named by a str"),
        (lambda lib: lib.impl("f", print, "CUP"), td.RegistrationError, "Did you mean 'CPU'"),
        (lambda lib: lib.impl("f(", print, "CPU"), td.RegistrationError, "namespace::name"),
        (lambda lib: lib.impl("f", _on_arrays, "Meta"), td.RegistrationError, "has no arrays"),
        (
            lambda lib: lib.impl("f", _on_arrays, "Autograd"),
            td.RegistrationError,
            "lose the gradient",
        ),
        (
            lambda lib: lib.impl("f", td.library.fallthrough_kernel, "CPU"),
            td.RegistrationError,
            "no key beneath",
        ),
        (lambda lib: lib.fallback(print, "CPU"), td.RegistrationError, "for all operators"),
        (lambda lib: lib.define("other::g() -> ()"), td.RegistrationError, "another namespace"),
        (
            lambda lib: lib.define("f.v(float a=9007199254740993) -> ()"),
            td.SchemaError,
            "does not fit",
        ),
        (lambda lib: lib.define("f._load() -> ()"), td.RegistrationError, "reserved"),
        (lambda lib: lib.define("__getattr__() -> ()"), td.RegistrationError, "reserves"),
        (lambda lib: Library(lib.ns, "IMPL").define("g() -> ()"), td.RegistrationError, "FRAGMENT"),
        (lambda lib: Library(lib.ns, "def"), ValueError, "DEF, FRAGMENT, IMPL"),
        (lambda lib: Library("a::b", "DEF"), ValueError, "letters, digits"),
        (lambda lib: td.library.define("g", "() -> ()"), td.RegistrationError, "namespace::name"),
        (lambda lib: td.library.define("a::g", "g() -> ()"), ValueError, "without the name"),
        (
            lambda lib: td.library.define("a::g", "() -> ()", lib="a"),
            TypeError,
            "expects a Library",
        ),
        (
            lambda lib: td.library.impl(f"{lib.ns}::f", ["cpu", "meta"], _on_arrays),
            td.RegistrationError,
            "has no arrays",
        ),
        (
            lambda lib: td.library.impl(f"{lib.ns}::f", [], print),
            td.RegistrationError,
            "at least one",
        ),
        (
            lambda lib: td.library.register_derivative(f"{lib.ns}::f", y=lambda grad: grad),
            td.RegistrationError,
            "no tensor argument 'y'",
        ),
    ],
)
def test_a_refused_registration_changes_nothing(define, lib, register, error, words):
    op = define("f(Tensor x) -> int", lambda x: 1)
    before = dict(op.table()), dir(getattr(td.ops, lib.ns)), op.overloads()
    with pytest.raises(error, match=words):
        register(lib)
    assert (dict(op.table()), dir(getattr(td.ops, lib.ns)), op.overloads()) == before


def test_a_decorated_kernel_may_take_other_arguments_than_it_wraps(define):
    wrapper = functools.wraps(lambda a, b: None)(lambda a: a)
    assert define("f(int a) -> int", wrapper)(1) == 1


def test_the_functions_register_without_a_library_in_hand(x):
    name = f"{fresh_namespace()}::twice"
    td.library.define(name, "(Tensor x) -> Tensor")

    @td.library.impl(name, "default")
    def twice(x):
        return x * 2

    op = td.library.get_operator(name)
    assert op(x).tolist() == twice(x).tolist() == [2, 4, 6]
    assert op.table()["Meta"].origin == "CompositeExplicitAutograd"


def test_pytorchs_spellings_are_accepted(lib, x):
    lib.define("f(Tensor x) -> Tensor", alias_analysis="PURE_FUNCTION", tags=())
    td.library.define(f"{lib.ns}::g", "(Tensor x) -> Tensor", lib=lib, tags=())
    td.library.impl(lib, "f", "CPU")(td.negative)
    td.library.impl(lib, "g")(td.negative)
    td.library.register_fake(f"{lib.ns}::f", td.empty_like, allow_override=False)
    with pytest.raises(td.RegistrationError, match="allow_override"):
        td.library.register_fake(f"{lib.ns}::f", td.empty_like, allow_override=False)
    f, g = getattr(td.ops, lib.ns).f, getattr(td.ops, lib.ns).g
    assert f(x).tolist() == g(x).tolist() == [-1, -2, -3]
    assert (f.table()["CPU"].origin, g.table()["CPU"].origin) == (
        "kernel",
        "CompositeImplicitAutograd",
    )
    lib._destroy()
    assert not hasattr(getattr(td.ops, lib.ns), "f")


@pytest.mark.parametrize(
    ("annotation", "arrays", "expected"),
    [
        (np.ndarray, None, np.ndarray),
        ("cp.ndarray | None", None, np.ndarray),
        (td.Tensor, None, td.Tensor),
        ("Unknown", None, td.Tensor),
        (np.ndarray, False, td.Tensor),
        (td.Tensor, True, np.ndarray),
    ],
)
def test_a_kernel_gets_arrays_if_its_annotations_or_the_option_say_so(
    define, x, annotation, arrays, expected
):
    def kernel(x, ys):
        return {type(x), *map(type, ys)}

    kernel.__annotations__ = {"x": annotation}
    assert define("f(Tensor x, Tensor[] ys) -> Any", kernel, arrays=arrays)(x, [x, 1]) == {expected}


@pytest.mark.parametrize(
    "kernel", [lambda x: x, lambda x, r, out: x, lambda x, r, *, flag, more: x]
)
def test_a_kernel_that_can_not_take_the_schemas_arguments_is_told_what_it_gets(define, x, kernel):
    op = define("f(Tensor x, int r=1, *, bool flag=False) -> Tensor", kernel)
    with pytest.raises(
        TypeError, match=f"{op.name} can't call its kernel .*test_libraries.*defaults included"
    ):
        op(x)
