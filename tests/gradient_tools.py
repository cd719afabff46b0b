"""What the tests of autograd share."""

import array_api_strict
import numpy as np
import pytest

import tdispatch as td


@pytest.fixture(params=["cpu", "strict"])
def device(request):
    if request.param == "cpu":
        yield "cpu"
        return
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield "strict"


@pytest.fixture
def lib():
    with td.library.Library("grads", "DEF") as library:
        yield library


def leaf(values=(1.0, 2.0, 3.0), dtype=None, device=None):
    return td.asarray(values, dtype, device, requires_grad=True)


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.tolist(), expected, rtol=1e-6, atol=1e-12, strict=False)
    assert tensor.shape == np.shape(expected)


def check_twice(fn, *inputs):
    assert td.autograd.gradcheck(fn, inputs)
    assert td.autograd.gradgradcheck(fn, inputs)
