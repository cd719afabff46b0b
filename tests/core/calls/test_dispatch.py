import gc
import sys
import weakref

import numpy as np
import pytest

import tdispatch as td


def test_the_first_overload_defined_that_binds_wins(define):
    define("f.int(int a) -> str", lambda a: "int")
    define("f.text(str a) -> str", lambda a: "text")
    define("f.float(float a) -> str", lambda a: "float")
    op = define("f(Tensor a) -> str", lambda a: "tensor")
    assert [op(1), op(1.5), op("a"), op(np.ones(2))] == ["int", "float", "text", "tensor"]
    assert [op.float(1), op.default(1)] == ["float", "tensor"]
    assert op.overloads() == ["int", "text", "float", "default"]


def test_a_numpy_string_goes_on_to_the_overload_for_strings(define):
    define("f(Tensor a) -> str", lambda a: "tensor")
    assert define("f.text(str a) -> str", lambda a: "text")(np.str_("a")) == "text"


def test_a_kernels_type_error_does_not_try_the_next_overload(define):
    define("f.first(int a) -> int", lambda a: len(a))
    with pytest.raises(TypeError, match="has no len"):
        define("f.second(int a) -> int", lambda a: a)(1)


def test_where_no_overload_binds_each_says_why_within_a_screen(define):
    for i in range(40):
        op = define(f"f.v{i}(int a{i}) -> ()")
    with pytest.raises(TypeError, match=r"(?s)fit no overload.*'a0'.*'a1'.*34 more") as caught:
        op("a")
    assert str(caught.value).count("\n") < 24


def test_a_boxed_call_takes_all_arguments_in_schema_order(define, x):
    def kernel(x: np.ndarray, r, *, out: np.ndarray):
        out[...] = x * sum(r)

    op = define("f.out(Tensor x, int[2] r=1, *, Tensor(a!) out) -> Tensor(a!)", kernel).out
    out = td.empty(3)
    assert op.call_boxed([x, 2, out]) is out
    assert out.tolist() == [4, 8, 12]
    with pytest.raises(TypeError, match="all 3 arguments in a boxed call, got 2"):
        op.call_boxed([x, out])
    with pytest.raises(TypeError, match="for argument 'r'"):
        op.call_boxed([x, 0.5, out])
    with pytest.raises(TypeError, match="expects a list"):
        op.call_boxed(x)


_PLACES = [
    ("Tensor a", lambda t: t),
    ("Tensor? a", lambda t: t),
    ("Tensor[] a", lambda t: [1.0, t]),
    ("Tensor?[] a", lambda t: [None, t]),
    ("Tensor[][]? a", lambda t: [[], [t]]),
    ("*, Tensor a", lambda t: t),
]


@pytest.mark.parametrize(("argument", "place"), _PLACES)
def test_boxed_and_ordinary_calls_take_keys_from_every_kind_of_tensor_argument(
    define, lib, leaf, argument, place
):
    op = define(f"f({argument}) -> str")
    for key in ("CPU", "Meta", "AutogradCPU"):
        lib.impl("f", lambda a, key=key: key, key)
    tensors = {"CPU": leaf.detach(), "Meta": td.ones(1, device="meta"), "AutogradCPU": leaf}
    for key, tensor in tensors.items():
        assert op(a=place(tensor)) == op.call_boxed([place(tensor)]) == key


def test_without_tensors_a_call_goes_by_its_device_argument_else_to_the_cpu(define, lib, x):
    op = define("f(Tensor? a=None, Device? device=None) -> str", lambda a, device: "CPU")
    lib.impl("f", lambda a, device: "Meta", "Meta")
    assert [op(), op(device="meta"), op(1.0, "meta"), op(x, "meta")] == [
        "CPU",
        "Meta",
        "Meta",
        "CPU",
    ]
    with pytest.raises(ValueError, match=r"argument 'device': unknown device 'metta'"):
        op(device="metta")


def test_tensors_on_two_devices_are_an_error_that_names_both(define, box):
    op = define("f(Tensor a, Tensor[] b) -> ()")
    with pytest.raises(ValueError, match=r"'a' is on cpu and 'b' is on box.*to_device"):
        op(td.asarray(1.0), [box([1.0])])


def test_host_indices_go_with_any_device(define, box):
    op = define("f(Tensor a, Tensor indices) -> str", lambda a, i: str(i.device), "Box")
    assert op(box([1.0]), np.array([0])) == "cpu"


def test_redispatch_goes_on_beneath_a_layer(define, lib, leaf):
    seen = []

    def layer(keyset, x, *, k):
        seen.append(list(keyset))
        return op.redispatch(keyset.below("Autograd"), x, k=k + 1)

    def backend(keyset, x, *, k):
        seen.append(list(keyset))
        return x * k

    op = define("f(Tensor x, *, int k=1) -> Tensor", backend, with_keyset=True).default
    lib.impl("f", layer, "Autograd", with_keyset=True)
    result = op(leaf)
    assert seen == [["AutogradCPU", "CPU"], ["CPU"]]
    assert (result.tolist(), result.requires_grad) == ([2, 4, 6], False)
    with pytest.raises(TypeError, match="expects a KeySet first"):
        op.redispatch(leaf)


def test_redispatch_takes_its_backend_from_the_arguments(define, x):
    keyset = define("keys(Tensor x) -> Any", lambda keyset, x: keyset, with_keyset=True)(x)
    assert td.sin.redispatch(keyset, td.ones(10**9, device="meta")).device == "meta"


@pytest.mark.parametrize(
    "error", [KeyError("k"), TypeError("t"), StopIteration(), KeyboardInterrupt()]
)
def test_a_kernels_own_exception_passes_through_and_the_context_is_as_it_was(define, leaf, error):
    def kernel(x):
        with td.no_grad(), td.exclude_keys("Mode"):
            raise error

    seen = []

    class Watch(td.DispatchMode):
        def __dispatch__(self, op, args, kwargs):
            seen.append(op.name)
            return op(*args, **kwargs)

    op = define("f(Tensor x) -> Tensor", kernel)
    with Watch():
        with pytest.raises(type(error)) as caught:
            op(leaf)
        assert td.sin(leaf).requires_grad
    assert caught.value is error
    assert seen == [op.name, "core::sin"]


@pytest.mark.parametrize("key", ["CPU", "Autograd", "CompositeImplicitAutograd"])
@pytest.mark.parametrize("directly", [False, True], ids=["through Python", "its own kernel"])
def test_a_kernel_that_calls_itself_for_ever_is_a_recursion_error(define, lib, leaf, key, directly):
    op = define("f(Tensor x) -> Tensor")
    lib.impl("f", op if directly else lambda x: op(x), key)
    with pytest.raises(RecursionError):
        op(leaf)
    assert td.sin(leaf).requires_grad


def test_a_fallback_that_calls_itself_for_ever_is_a_recursion_error(every, box):
    every.fallback(lambda op, *args, **kwargs: op(*args, **kwargs), "Box")
    with pytest.raises(RecursionError):
        td.sin(box([1.0]))


def test_no_call_keeps_a_reference_whether_it_works_or_fails(define, x):
    text, sizes = "".join(["a", "b"]), (1000, 2000)
    op = define("f(Tensor x, Tensor[] xs, int[] n, *, str s) -> Tensor", lambda x, xs, n, s: xs[0])
    calls = [
        lambda: op(x, [x], sizes, s=text),
        lambda: op.call_boxed([x, [x], sizes, text]),
        lambda: op(x, [], sizes, s=text),
        lambda: op(x, [x], sizes, s=sizes),
        lambda: op(x, [x, np.array([text])], sizes, s=text),
        lambda: op(x, [x], sizes),
    ]

    def counts(times):
        for call in calls * times:
            try:
                call()
            except (TypeError, IndexError):
                continue
        gc.collect(0)
        return [sys.getrefcount(value) for value in (x, text, sizes, op.default)]

    assert counts(1) == counts(20)


def test_a_closed_operator_and_a_kernel_that_holds_it_are_collected(lib, x):
    class Kernel:
        def __call__(self, x):
            return x

    kernel = Kernel()
    lib.impl(lib.define("f(Tensor x) -> Tensor"), kernel, "CPU")
    kernel.op = td.library.get_operator(f"{lib.ns}::f.default")
    kernel.op(x)
    gone = [weakref.ref(kernel), weakref.ref(kernel.op)]
    del kernel
    lib.close()
    gc.collect()
    assert [ref() for ref in gone] == [None, None]
