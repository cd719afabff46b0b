"""Kernels that take only some calls: `dtypes=`, NotImplemented, and `get_kernel`."""

import ctypes

import numpy as np
import pytest

import tdispatch as td
from tdispatch.library import Library, get_kernel


@pytest.fixture
def lib():
    with Library("open", "FRAGMENT") as made:
        yield made


def ones(dtype, requires_grad=False):
    return td.asarray(np.ones(2, dtype), requires_grad=requires_grad)


def giving(value, when=lambda *args: True):
    def kernel(x: np.ndarray, *others, **named):
        return np.full(x.shape, value, x.dtype) if when(x) else NotImplemented

    return kernel


def declining(*args, **kwargs):
    return NotImplemented


def lines(text):
    return [" ".join(line.split()) for line in str(text).splitlines()]


# dtypes=


@pytest.mark.parametrize("dtypes", ["float32", np.float32, td.float32, ["int8", td.float32]])
def test_other_dtypes_go_to_the_built_in(lib, dtypes):
    lib.impl("core::add", giving(7), "CPU", dtypes=dtypes)
    assert (ones("float32") + 1).tolist() == [7, 7]
    assert (ones("float64") + 1).tolist() == (ones("int16") + 1).tolist() == [2, 2]
    lib.close()
    assert (ones("float32") + 1).tolist() == [2, 2]


def test_the_first_tensor_decides_and_a_number_has_the_dtype_that_the_kernel_would_get(lib):
    lib.impl("core::add", giving(7), "CPU", dtypes="float32")
    assert (ones("float32") + ones("float64")).tolist() == [7, 7]
    assert (ones("float64") + ones("float32")).tolist() == [2, 2]
    assert (1 + ones("float32")).item() == 7
    assert (1.0 + ones("int8")).tolist() == (np.float64(1) + ones("float32")).tolist() == [2, 2]


def test_the_first_tensor_may_be_in_a_list_or_after_none(lib):
    lib.define("f(Tensor? a, Tensor[] bs) -> int")
    lib.impl("f", lambda a, bs: 0, "CPU")
    lib.impl("f", lambda a, bs: 1, "CPU", dtypes="int8")
    f, small, large = td.ops.open.f, ones("int8"), ones("int64")
    assert [f(small, [large]), f(None, [small, large]), f(None, [large]), f(None, [])] == [
        1,
        1,
        0,
        0,
    ]


def test_a_call_that_is_passed_over_is_as_without_the_kernel(lib):
    """A composite keeps its gradient and its batching, and jit its loops."""

    def f(x):
        y = td.tile(x, 2) + 1
        return td.sum(y * y) if y[0] > 0 else y[0]

    x = td.asarray([[1.0, 2.0], [3.0, 4.0]])
    program = str(td.jit(td.grad(f)).program(x[0]))
    for name in ("tile", "add"):
        lib.impl(f"core::{name}", giving(7), "CPU", dtypes="float32")
    assert td.grad(f)(x[0]).tolist() == [8, 12]
    assert td.vmap(lambda x: td.tile(x, 2))(x).tolist() == [[1, 2, 1, 2], [3, 4, 3, 4]]
    assert str(td.jit(td.grad(f)).program(x[0])) == program
    with pytest.raises(td.AutogradError, match="core::tile has no derivative"):
        td.grad(f)(ones("float32"))


def test_jit_vmap_and_checkpoint_run_the_kernel_for_its_dtype_alone(lib):
    calls = []
    lib.impl("core::sin", lambda x: calls.append(x.dtype) or x * 0 + 7, "CPU", dtypes="float32")

    def f(x):
        return td.sin(x.astype("float32")) + td.sin(x)

    jitted = td.jit(f, strict=True)
    for run in (jitted, jitted, jitted, jitted, td.vmap(f), td.checkpoint(f)):
        calls.clear()
        assert run(td.zeros(2)).tolist() == [7, 7]
        assert calls == [td.float32]
    assert jitted.replays


def test_every_form_of_a_structured_operator_follows_dtypes_and_declining(lib):
    @td.library.structured("open::fill(Tensor x) -> Tensor", inplace=True, lib=lib)
    def fill(x):
        return td.TensorSpec(x.shape, x.dtype)

    def writing(value):
        def kernel(x: np.ndarray, *, out: np.ndarray):
            if value == 3 and x[0] != 1:
                return NotImplemented
            out[...] = value
            return None

        return kernel

    fill.register_kernel("cpu", writing(2), lib=lib)
    fill.register_kernel("cpu", writing(3), lib=lib, dtypes="float32")
    for dtype, start, expected in (("float32", 1, 3), ("float32", 5, 2), ("float64", 1, 2)):
        x, out = ones(dtype) * start, td.empty(0, dtype)
        results = fill(x), fill(x, out=out), td.ops.open.fill_(x)
        assert [y.tolist() for y in (*results, out, x)] == [[expected] * 2] * 5


def test_dtypes_at_a_layer(lib):
    lib.impl("core::sin", lambda x: x * 3, "Autograd", dtypes="float32")
    slope = td.grad(lambda x: td.sin(x).sum())
    assert slope(ones("float32")).tolist() == [3, 3]
    assert slope(ones("float64")).tolist() == [np.cos(1)] * 2


@pytest.mark.parametrize(
    ("name", "dtypes", "error", "words"),
    [
        ("core::add", [], td.RegistrationError, "one dtype or more"),
        ("core::add", [None], td.RegistrationError, "one dtype or more"),
        ("core::add", "flot32", TypeError, "flot32"),
        ("core::add", object, TypeError, "dtypes= of kernel"),
        ("core::zeros", "float32", td.RegistrationError, "has none"),
    ],
)
def test_bad_dtypes_register_nothing(lib, name, dtypes, error, words):
    with pytest.raises(error, match=words):
        lib.impl(name, giving(7), "CPU", dtypes=dtypes)
    assert not td.library.get_operator(name).table()["CPU"].shadows


def native(signature, value):
    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.POINTER(ctypes.c_void_p)] * 3)
    def kernel(data, sizes, call):
        ctypes.c_int64.from_address(data[2]).value = value
        return 0

    return td.library.native(kernel, signature)


def test_a_native_kernel_takes_the_dtypes_of_its_signature(lib):
    lib.define("f(Tensor a, Tensor b) -> int")
    lib.impl("f", native("(Tensor[float64], Tensor) -> int", 64), "CPU")
    lib.impl("f", native("(Tensor[float32], Tensor[float32]) -> int", 32), "CPU")
    f, single, double = td.ops.open.f, ones("float32"), ones("float64")
    assert [f(single, single), f(double, single), f(single, 2.0), f(2.0, double)] == [
        32,
        64,
        32,
        64,
    ]
    assert f.table()["CPU"].kernel.dtypes == (td.float32,)
    with pytest.raises(TypeError, match=r"takes \(Tensor\[float32\], Tensor\[float32\]\)"):
        f(single, double)
    lib.impl("f", lambda a, b: 0)
    assert f(single, double) == 0
    with pytest.raises(td.RegistrationError, match="contradicts"):
        lib.impl("f", native("(Tensor[float64], Tensor) -> int", 0), "CPU", dtypes="int8")


# NotImplemented


def test_the_way_is_shadowed_kernels_then_the_composite_then_the_fallback(lib):
    lib.define("f(Tensor x) -> Tensor")
    lib.impl("f", giving(1, lambda x: x[0] <= 3), "CompositeImplicitAutograd")
    lib.impl("f", giving(2, lambda x: x[0] <= 2), "CompositeExplicitAutograd")
    lib.impl("f", giving(3, lambda x: x[0] <= 1), "CPU")
    lib.impl("f", giving(4, lambda x: x[0] <= 0), "CPU")
    with Library("_", "IMPL") as everything:
        everything.fallback(lambda op, x: x * 0, "CPU")
        assert [td.ops.open.f(td.asarray([i])).item() for i in range(5)] == [4, 3, 2, 1, 0]
        entry = td.ops.open.f.table()["CPU"]
    assert len(entry.shadows) == 1
    assert [link.origin for link in entry.then] == [
        *("CompositeExplicitAutograd", "CompositeImplicitAutograd", "fallback"),
    ]


def test_a_declined_built_in_keeps_its_gradient_views_writes_and_refusals(lib):
    for name in ("multiply", "getitem", "add_", "sum"):
        for key in ("CPU", "AutogradCPU"):
            lib.impl(f"core::{name}", declining, key)
    x = td.asarray([1.0, 2.0], requires_grad=True)
    y = x * x
    product = y * y
    tail = y[1:]
    tail += x[0]
    (td.sum(product) + y.sum()).backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 5], [7, 36])
    assert np.sum(td.ones(2), dtype=object) == 2  # which only NumPy can do


def test_a_layer_that_declines_falls_through(lib):
    seen = []
    with td.register_key("Picky"), Library("_", "IMPL") as everything:
        everything.fallback(lambda op, *args: seen.append(op.name) or NotImplemented, "Picky")
        x = td.asarray(2.0, requires_grad=True)
        with td.include_keys("Picky"):
            y = x * x
    y.backward()
    assert (seen, x.grad.item()) == (["core::multiply"], 4)


def test_a_replay_asks_the_kernel_each_time(lib):
    lib.impl("core::negative", giving(7, lambda x: x[0] > 0), "CPU")
    f = td.jit(lambda x: -x + 1, strict=True)
    assert [f(td.asarray([i])).item() for i in (1, 1, 1, -3, 1)] == [8, 8, 8, 4, 8]
    assert f.replays == 3


def test_a_result_of_any_type_may_be_notimplemented(lib):
    lib.define("f(Tensor x) -> Any")
    lib.impl("f", declining, "CPU")
    assert td.ops.open.f(1) is NotImplemented


def test_when_all_decline_the_error_lists_them_and_nothing_is_written(lib):
    lib.define("f_(Tensor(a!) x, Tensor y) -> ()")
    lib.impl("f_", declining, "CPU")
    lib.impl("f_", giving(1), "CPU", dtypes=("float16", "float32"))
    lib.impl("f_", declining, "CompositeExplicitAutograd", dtypes="int8")
    with pytest.raises(td.MissingKernelError) as caught:
        td.ops.open.f_(ones("int8"), ones("bool"))
    title, *kernels, advice = lines(caught.value)
    assert isinstance(caught.value, TypeError)
    assert title.endswith("every kernel for CPU declined this call, where x is int8, y is bool:")
    assert [(line.split()[0], line.partition(") ")[2]) for line in kernels] == [
        ("kernel", "takes float16, float32"),
        ("declining", "returned NotImplemented"),
        ("declining", "takes int8, and returned NotImplemented"),
    ]
    assert all(__file__ in line for line in kernels)
    assert "astype" in advice


def test_very_many_kernels_may_decline(lib):
    for _ in range(300):
        lib.impl("core::negative", declining, "CPU")
    assert (-td.asarray(1)).item() == -1


# Tables


def test_the_table_and_explain_show_the_chain(lib):
    lib.impl("core::tile", giving(7), "CPU", dtypes="float32")
    table = lines(td.tile.table())
    start = next(i for i, line in enumerate(table) if line.startswith("CPU "))
    assert table[start].startswith("CPU kernel kernel, for float32 ")
    assert table[start + 1].startswith("then CompositeImplicitAutograd tile ")
    assert any(
        line.startswith("then CompositeImplicitAutograd, for other dtypes") for line in table
    )
    _, _, kernel, _ = td.explain(td.tile, ones("float32"), 2).steps[-1]
    assert kernel.dtypes == (td.float32,)
    explanation = td.explain(td.tile, ones("float64"), 2)
    assert explanation.steps[-1].kernel.name == "tile"
    assert any(
        line.startswith("CPU passes over kernel, for float32") for line in lines(explanation)
    )
    recorded = td.explain(td.tile, ones("float64", True), 2)
    assert [step.origin for step in recorded.steps] == ["CompositeImplicitAutograd"]


def test_a_chain_ends_at_a_built_in(lib):
    lib.impl("core::masked_gather", declining, "CPU")
    entry = td.ops.core.masked_gather.table()["CPU"]
    assert (len(entry.shadows), entry.then) == (1, ())


# get_kernel


def plus_one(kernel):
    return lambda keyset, *args, **kwargs: kernel.call_boxed(keyset, *args, **kwargs) + 1


def keyset_of(lib, x):
    kept = []
    lib.define("keys(Tensor x) -> ()")
    for key in ("CPU", "Autograd"):
        lib.impl("keys", lambda keyset, x: kept.append(keyset), key, with_keyset=True)
    td.ops.open.keys(x)
    return kept[0]


@pytest.mark.parametrize("key", ["CPU", "AutogradCPU", "Autograd"])
def test_an_override_calls_what_it_shadows(lib, key):
    for _ in range(2):
        lib.impl("core::sum", plus_one(get_kernel(td.sum, key)), key, with_keyset=True)

    def f(x):
        return td.sum(x * x, keepdims=True)[0]

    x = td.asarray([1.0, 2.0])
    jitted = td.jit(td.value_and_grad(f), strict=True)
    for run in (td.value_and_grad(f), jitted, jitted, jitted, jitted):
        assert [y.tolist() for y in run(x)] == [7, [2, 4]]
    assert td.vmap(td.value_and_grad(td.checkpoint(f)))(td.stack([x, x]))[0].tolist() == [7, 7]


def test_an_override_of_a_composite_keeps_its_gradient_and_batching(lib):
    key = "CompositeImplicitAutograd"
    lib.impl("core::tile", plus_one(get_kernel(td.tile, key)), key, with_keyset=True)
    f = td.vmap(td.value_and_grad(lambda x: td.tile(x, 2).sum()))
    assert [y.tolist() for y in f(td.ones((2, 1)))] == [[4, 4], [[2], [2]]]


def test_it_is_the_kernel_of_that_moment_with_its_chain(lib):
    with Library("core", "IMPL") as earlier:
        earlier.impl("negative", giving(7), "CPU", dtypes="float32")
        kernel = get_kernel("core::negative", "cpu")
    lib.impl("core::negative", giving(9), "CPU")
    keyset = keyset_of(lib, td.ones(1))
    assert kernel.call_boxed(keyset, ones("float32")).tolist() == [7, 7]
    assert kernel.call_boxed(keyset, x=np.ones(2)).tolist() == [-1, -1]
    assert repr(kernel) == "<kernel kernel of core::negative at CPU>"


def test_a_layers_kernel_goes_on_to_the_backend_as_it_is_now(lib):
    kernel, x = get_kernel(td.negative, "Autograd"), ones("float64", True)
    keyset = keyset_of(lib, x)
    kernel.call_boxed(keyset, x)
    lib.impl("core::negative", giving(9), "CPU")
    y = kernel.call_boxed(keyset, x)
    assert (y.tolist(), y.requires_grad) == ([9, 9], True)


def test_a_held_write_still_guards_saved_values(lib):
    x, y = ones("float64", True), ones("float64")
    product = x * y
    get_kernel("core::add_", "CPU").call_boxed(keyset_of(lib, y), y, 5)
    product.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([6, 6], [1, 1])


def test_no_raw_kernel_escapes(lib):
    kernel, x = get_kernel(td.add, "CPU"), ones("float64", True)
    keyset = keyset_of(lib, x)
    with pytest.raises(ValueError, match="can't run a call on meta"):
        kernel.call_boxed(keyset, td.ones(2, device="meta"), 1)
    with pytest.raises(ValueError, match="on one device"):
        kernel.call_boxed(keyset, td.ones(2), td.ones(2, device="meta"))
    with pytest.raises(td.VmapError, match="batched"):
        td.vmap(lambda y: kernel.call_boxed(keyset, y, 1))(td.ones((2, 2)))
    with pytest.raises(TypeError, match="x2"):
        kernel.call_boxed(keyset, td.ones(2), "text")
    with pytest.raises(TypeError, match="KeySet first"):
        kernel.call_boxed(x, x)
    with pytest.raises(td.AutogradError, match="gradient would be lost"):
        kernel.call_boxed(keyset, x, 1)
    assert not kernel.call_boxed(keyset.below("Autograd"), x, 1).requires_grad


def test_there_must_be_a_kernel_to_get_and_an_operator_to_run(lib):
    lib.define("f(Tensor x) -> Tensor")
    for key in ("CPU", "CompositeExplicitAutograd"):
        with pytest.raises(td.MissingKernelError, match=f"no kernel for {key}"):
            get_kernel("open::f", key)
    with pytest.raises(td.RegistrationError, match="unknown key"):
        get_kernel("open::f", "CUP")
    with pytest.raises(td.RegistrationError, match="no operator"):
        get_kernel("open::g", "CPU")
    lib.impl("f", giving(1), "CPU")
    kernel, keyset = get_kernel("open::f", "CPU"), keyset_of(lib, td.ones(1))
    kernel.call_boxed(keyset, 1)
    lib.close()
    with pytest.raises(td.RegistrationError, match="no longer defined"):
        kernel.call_boxed(keyset, 1)
