import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tdispatch as td

ARRAY = (np.arange(24.0).reshape(2, 3, 4) * 7) % 24 - 5.25
CALLS = """
x.sum(); x.sum(0, "float32"); x.sum((0, 1), None, None, True); x.sum(axis=1, out=None); x.prod(2)
x.mean(1, None, None, True); x.max(1, None, True); x.min(-1); x.std(0, None, None, 1); x.var(ddof=1)
x.std(1, keepdims=True); x.argmax(); x.argmin(1, None, keepdims=True); x.all(0)
x.any(0, None, keepdims=True); x.cumsum(); x.cumprod(1); x.clip(0); x.clip(0, 3); x.clip(max=2)
x.clip([0, 1, 2, 3]); x.round(1); x.reshape(6, 4); x.reshape((4, -1)); x.reshape([24])
x.reshape(6, 4, order="C"); x.ravel(); x.ravel("C"); x.T.flatten(); x.transpose()
x.transpose(1, 0, 2); x.transpose((0, 2, 1)); x.swapaxes(0, 2); x.mT; x.T; x[:1].squeeze()
x[:1, :1].squeeze(1); x.astype("float32"); x.astype(float, copy=False); x.astype(int, "K"); x.copy()
x.copy("C"); x.conj(); x.conjugate(); x.real; x.dot(x[0, 0]); x.dot([1, 2, 3, 4]); x.nonzero()[1]
x.take([0, 5]); x.take(1, 2); x.repeat(2); x.repeat([1, 2], 0); x.diagonal(1); x.trace()
x.argsort(); x.argsort(0); x[0, 0, :2].searchsorted(0.5); x.flatten(); x.reshape(24, copy=True)
x.ravel("F"); x.flatten("F")
"""
BY_NUMPY = """
x.sum(initial=2); x.max(0, initial=9); x.mean(where=ARRAY > 0); x.reshape(6, 4, order="F")
x.take([99], mode="wrap"); x.copy("F"); x.astype("float32", casting="same_kind")
x.compress([True, False, True], 1); x.flat[[5, -1]]; x.T.flat[3:20:4]; x.T.flat[7]
"""


def calls(text):
    return [call.strip() for line in text.splitlines() for call in line.split(";") if call.strip()]


def run(call, x):
    return eval(call, {"x": x, "ARRAY": ARRAY})


@pytest.mark.parametrize("call", calls(CALLS) + calls(BY_NUMPY))
def test_a_method_takes_numpys_arguments_and_gives_a_tensor(call):
    result, expected = run(call, td.asarray(ARRAY)), run(call, ARRAY)
    assert type(result) is td.Tensor
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_allclose(result.numpy(), expected, rtol=1e-6)
    assert np.shares_memory(result, ARRAY) == np.shares_memory(expected, ARRAY)


@pytest.mark.parametrize("call", [call for call in calls(CALLS) if "nonzero" not in call])
def test_a_method_runs_on_meta_and_keeps_the_gradient(call):
    x = td.asarray(ARRAY, device="meta", requires_grad=True)
    if call != "x.repeat([1, 2], 0)":  # whose shape depends on values
        result = run(call, x)
        assert (result.shape, result.requires_grad) == (
            run(call, ARRAY).shape,
            result.dtype.kind == "f",
        )


@pytest.mark.parametrize("call", calls(BY_NUMPY))
def test_a_method_that_no_one_operator_computes_keeps_the_gradient_too(call):
    result = run(call, td.asarray(ARRAY, requires_grad=True))
    assert result.requires_grad
    assert_allclose(result.detach().numpy(), run(call, ARRAY), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("x.sum(3)", np.exceptions.AxisError),
        ("x.sum(axes=0)", TypeError),
        ("x.reshape(5, 5)", ValueError),
        ("x.astype(str)", TypeError),
        ("x.fill([1, 2, 3, 4])", ValueError),
        ("x.sort(None)", TypeError),
        ("x[0, 0].mT", ValueError),
        ("setattr(x, 'imag', 1)", TypeError),
        ("x.__array_namespace__(api_version='1999.12')", ValueError),
    ],
)
def test_bad_arguments_are_refused(call, error):
    with pytest.raises(error):
        run(call, td.array(ARRAY))


def test_the_real_and_imaginary_parts_can_be_set_and_gradients_follow():
    parts = td.asarray([1.0, 2.0], requires_grad=True)
    z = td.zeros(2, dtype=complex)
    z.real, z.imag = parts, 3 * parts
    assert z.tolist() == [1 + 3j, 2 + 6j]
    (z.real + z.imag).sum().backward()
    assert parts.grad.tolist() == [4, 4]


def test_sizes_in_bytes_are_numpys():
    x = td.asarray(ARRAY[:, ::2])
    assert (x.itemsize, x.nbytes) == (ARRAY.itemsize, ARRAY[:, ::2].nbytes)


@pytest.mark.parametrize("version", [None, "2023.12", "2025.12"])
def test_the_namespace_is_the_package(version):
    assert td.ones(1).__array_namespace__(api_version=version) is td


def test_the_class_shows_its_public_name():
    assert repr(td.Tensor) == "<class 'tdispatch.Tensor'>"


def test_the_stub_names_exactly_the_tensors_attributes():
    stub = Path(td.__file__).parent / "_core" / "tensors" / "tensor.pyi"
    (cls,) = (n for n in ast.parse(stub.read_text()).body if getattr(n, "name", "") == "Tensor")
    declared = {getattr(node, "name", None) or node.target.id for node in cls.body}
    # In a process of its own, since a backend may add a protocol when it is loaded.
    script = "import tdispatch; print(*vars(tdispatch.Tensor))"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    inherent = {"__doc__", "__new__", "__init__", "__pyx_vtable__", "__buffer__", "__module__"}
    as_for_any_object = {"__repr__", "__str__", "__format__", "__reduce__", "__delitem__"}
    assert declared - inherent == set(done.stdout.split()) - inherent - as_for_any_object
