"""What the tests of autograd share."""

import numpy as np

import tdispatch as td


def leaf(values=(1.0, 2.0, 3.0), dtype=None, device=None):
    return td.asarray(values, dtype, device, requires_grad=True)


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.tolist(), expected, rtol=1e-6, atol=1e-12, strict=False)
    assert tensor.shape == np.shape(expected)


def check_twice(fn, *inputs):
    assert td.autograd.gradcheck(fn, inputs)
    assert td.autograd.gradgradcheck(fn, inputs)
