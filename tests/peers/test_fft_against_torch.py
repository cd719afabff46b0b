import numpy as np
import pytest
import torch

import tdispatch as td

REAL_ONLY = ("rfft", "ihfft", "rfftn")
NORMS = ["backward", "ortho", "forward"]


def assert_same_gradients(name, *arguments):
    """Of a loss that is not linear, and then of the size of that gradient."""
    rng = np.random.default_rng(0)
    real, imaginary = rng.normal(size=(2, 3, 4, 5))
    for values in [real] if name in REAL_ONLY else [real, real + 1j * imaginary]:
        found = []
        for xp in (td, torch):
            x = xp.asarray(values, requires_grad=True)
            y = getattr(xp.fft, name)(x, *arguments)
            phases = np.exp(1j * np.arange(np.prod(y.shape))).reshape(y.shape)
            loss = xp.sin(xp.real(y * xp.asarray(phases))).sum()
            (first,) = xp.autograd.grad(loss, x, create_graph=True)
            (second,) = xp.autograd.grad(xp.real(first * xp.conj(first)).sum(), x)
            found.append([np.array(each.tolist()) for each in (y, first, second)])
        for ours, theirs in zip(*found, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-10 * abs(theirs).max(), strict=True)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("norm", NORMS)
def test_gradients_along_one_axis_are_pytorchs(name, norm):
    for n in (None, 1, 2, 3, 6, 11, 12):
        for axis in (1, -1):
            assert_same_gradients(name, n, axis, norm)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("norm", NORMS)
def test_gradients_along_several_axes_are_pytorchs(name, norm):
    for s, axes in [(None, None), (None, (2, 0)), ((2, 7), (0, 1)), ((-1, 4), None), ((9,), (2,))]:
        assert_same_gradients(name, s, axes, norm)


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_gradients_of_shifts_are_pytorchs(name):
    for axes in (None, 0, (2, 1)):
        assert_same_gradients(name, axes)
