import ctypes
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import cffi
import numpy as np
import pytest

import tdispatch as td
from tdispatch.library import Library, native

SCALE = "(Tensor[float64], float) -> Tensor"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    target = tmp_path_factory.mktemp("native") / "kernels.so"
    source = Path(__file__).with_name("native_kernels.c")
    compiler = sysconfig.get_config_var("CC").split()
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{td.get_include()}"]
    subprocess.run([*compiler, *flags, source, "-o", target], check=True)
    return str(target)


@pytest.fixture
def c(path):
    return ctypes.CDLL(path)


@pytest.fixture
def lib():
    with Library("native", "DEF") as lib:
        lib.define("scale(Tensor x, float by=2) -> Tensor")
        yield lib


@pytest.mark.parametrize("nogil", [False, True])
def test_a_c_function_gets_contiguous_tensors_and_allocates_its_result(lib, c, nogil):
    lib.impl("scale", native(c.scale, SCALE, nogil=nogil), "CPU")
    x = np.arange(24.0).reshape(2, 3, 4)
    for view in (x, x.T, x[:, ::-2], x[:0], x[0, 0, 1, ...]):
        np.testing.assert_array_equal(td.ops.native.scale(view, 3).numpy(), view * 3, strict=True)
    assert td.ops.native.scale(1.5).item() == 3.0


def test_no_python_runs_between_the_call_and_the_kernel(lib, c):
    lib.impl("scale", native(c.scale, SCALE), "CPU")
    op, x, events = td.ops.native.scale, td.ones(3), []
    op(x)
    sys.setprofile(lambda _frame, event, _arg: events.append(event))
    op(x)
    sys.setprofile(None)
    assert "call" not in events


def test_a_cffi_function_is_a_kernel(lib, path):
    ffi = cffi.FFI()
    ffi.cdef("int scale(void **, const int64_t *, void *); double add_up(int);")
    functions = ffi.dlopen(path)
    lib.impl("scale", native(functions.scale, SCALE), "CPU")
    assert td.ops.native.scale(td.ones(2)).tolist() == [2, 2]
    with pytest.raises(td.RegistrationError, match="a native kernel is `int kernel"):
        native(functions.add_up, SCALE)


def test_a_ctypes_callback_lives_as_long_as_its_registration(lib):
    seen = []
    prototype = ctypes.CFUNCTYPE(
        ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p
    )
    lib.define("count(Tensor x) -> ()")
    lib.impl(
        "count",
        native(prototype(lambda _, sizes, __: seen.append(sizes[0]) or 0), "(Tensor) -> ()"),
        "CPU",
    )
    assert td.ops.native.count(td.ones((2, 3))) is None
    assert seen == [6]


def test_every_type_of_the_abi_arrives_and_returns(lib, c):
    lib.define(
        "describe(Tensor? x, int[] ints, float[] floats, str text, bool flag, ScalarType dtype)"
        " -> (int, int, float, int, bool)"
    )
    signature = "(Tensor?, int[], float[], str, bool, ScalarType) -> (int, int, float, int, bool)"
    lib.impl("describe", native(c.describe, signature, contiguous=False), "CPU")
    describe = td.ops.native.describe
    found = describe(td.ones(6)[::2], [1, 2], [0.5, 2], "aé", True, td.float32)
    assert found == (16, 3, 2.5, 3000 + ord("a"), True)
    assert describe(None, [], [], "", False, td.int8) == (-1, 0, 0.0, 0, False)
    with pytest.raises(OverflowError):
        describe(None, [2**70], [], "", False, td.int8)


def test_one_native_kernel_fills_every_form_of_a_structured_operator(lib, c):
    op = td.library.structured("native::add_up(Tensor x) -> Tensor", inplace=True, lib=lib)(
        lambda x: td.TensorSpec(x.shape, x.dtype)
    )
    op.register_kernel("cpu")(native(c.add_up, "(Tensor[float64], Tensor[float64]) -> Tensor"))
    x, out = td.asarray([1.0, 2.0, 3.0]), td.zeros(6)
    assert op(x).tolist() == [1, 3, 6]
    op(x, out=out[::2])
    assert out.tolist() == [1, 0, 3, 0, 6, 0]
    assert td.ops.native.add_up_(x).tolist() == [1, 3, 6]


def test_another_dtype_is_refused_and_not_misread(lib, c):
    lib.impl("scale", native(c.scale, SCALE), "CPU")
    with pytest.raises(TypeError, match=r"x is float32:\n.* takes \(Tensor\[float64\], "):
        td.ops.native.scale(td.ones(3, dtype=td.float32))


def test_a_native_kernel_never_meets_another_devices_tensor(lib, c):
    class Array:
        shape, dtype = (1,), np.dtype(float)

    lib.impl("scale", native(c.scale, SCALE))
    with td.register_backend("Elsewhere", array_type=Array):
        for x in (Array(), td.ones(1, device="meta")):
            with pytest.raises(td.MissingKernelError):
                td.ops.native.scale(x)


def test_without_a_derivative_backward_raises(lib, c):
    lib.impl("scale", native(c.scale, SCALE))
    y = td.ops.native.scale(td.asarray(1.0, requires_grad=True))
    with pytest.raises(td.AutogradError, match="native::scale has no derivative"):
        y.backward()


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        (0, TypeError, "did not allocate result 0"),
        (1, ValueError, "native::misbehave: no good"),
        (2, TypeError, "returned 2"),
        (3, IndexError, "returned 3"),
        (9, RuntimeError, "returned 9"),
        (10, RuntimeError, "a result that is no Tensor"),
        (11, TypeError, "signature does not allow"),
        (12, TypeError, "signature does not allow"),
        (13, ValueError, "negative size"),
        (14, RuntimeError, "one result twice"),
    ],
)
def test_a_kernels_failure_is_an_exception(lib, c, how, error, message):
    lib.define("misbehave(int how) -> Tensor")
    lib.impl("misbehave", native(c.misbehave, "(int) -> Tensor[float64]", nogil=True), "CPU")
    with pytest.raises(error, match=message):
        td.ops.native.misbehave(how)


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("(Tensor) -> Tensor", r"needs \(Tensor, float\) -> \(Tensor\)"),
        ("(Tensor, int) -> Tensor", "does not match"),
        ("(Tensor?, float) -> Tensor", "does not match"),
        ("(Tensor, float) -> ()", "does not match"),
        ("(Tensor[flaot64], float) -> Tensor", r"Did you mean 'Tensor\[float64\]'"),
        ("(Tensor, float) -> str", "returns Tensor, int, float or bool"),
        ("Tensor, float", "a signature is written"),
    ],
)
def test_a_signature_that_is_not_the_schemas_is_refused_at_registration(lib, c, signature, message):
    with pytest.raises(td.RegistrationError, match=message):
        lib.impl("scale", native(c.scale, signature), "CPU")
    assert td.ops.native.scale.table()["CPU"].origin == "missing"


def test_a_kernel_that_came_before_its_schema_is_checked_when_called(lib, c):
    lib.impl("later", native(c.scale, SCALE), "CPU")
    lib.define("later(Tensor x) -> Tensor")
    with pytest.raises(td.RegistrationError, match="does not match"):
        td.ops.native.later(td.ones(1))


def test_another_version_of_the_abi_is_refused(c):
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    name = ctypes.create_string_buffer(b"tdispatch.kernel.v2")
    for function, options in ((c.scale, {"abi": 2}), (new_capsule(c.scale, name, None), {})):
        with pytest.raises(td.RegistrationError, match="built for version 2 of the ABI"):
            native(function, SCALE, **options)


def test_what_is_no_c_kernel_is_refused(lib, c):
    with pytest.raises(TypeError, match="expects a capsule"):
        native(len, SCALE)
    with pytest.raises(td.RegistrationError, match="holds no kernel"):
        native(np.ones(1).__dlpack__(), SCALE)
    with pytest.raises(td.RegistrationError, match="a native kernel is"):
        native(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs), SCALE)
    with pytest.raises(TypeError, match="needs its signature"):
        lib.impl("scale", c.scale, "CPU")


def test_the_example_extension_builds_and_runs(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parents[3] / "examples/native_extension", tmp_path / "x"
    )
    build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, check=True)
    printed = subprocess.check_output([sys.executable, "main.py"], cwd=folder, text=True)
    assert "moving average: [0.5, 1.5, 4.0]" in printed
    assert f"rough tanh(1): {28 / 36:.4f}" in printed
    assert f"NumPy's again: {np.tanh(1):.4f}" in printed


def test_one_native_kernel_that_was_registered_twice_is_undone_once_at_a_time(lib, c):
    kernel = native(c.scale, SCALE)
    with Library("native", "IMPL") as first:
        first.impl("scale", kernel, "CPU")
        with Library("native", "IMPL") as second:
            second.impl("scale", kernel, "CPU")
        assert td.ops.native.scale(1.5).item() == 3.0
    assert td.ops.native.scale.table()["CPU"].origin == "missing"
