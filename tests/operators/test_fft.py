import array_api_strict
import numpy as np
import pytest

import tdispatch as td

ALONG_ONE = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
SIGNAL = np.random.default_rng(0).normal(size=(2, 5))


@pytest.fixture(scope="module", params=["cpu", "strict"])
def device(request):
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield request.param


def test_the_namespace_is_the_standards():
    assert sorted(td.fft.__all__) == sorted(array_api_strict.fft.__all__)


@pytest.mark.parametrize("name", ALONG_ONE)
@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_the_gradient_is_the_adjoint_at_every_length(name, norm):
    """With the matrix from NumPy: a real linear map's gradient is its transpose."""
    units = (1,) if name in ("rfft", "ihfft") else (1, 1j)
    for size in (1, 2, 3, 4):
        for n in range(1, 9):
            x = td.asarray(np.ones(size) * units[-1], requires_grad=True)
            y = getattr(td.fft, name)(x, n, norm=norm)
            weights = np.exp(1j * np.arange(1, y.size + 1))
            weights = weights if y.dtype.kind == "c" else weights.real
            y.backward(td.asarray(weights))
            expected = sum(
                unit
                * (getattr(np.fft, name)(np.eye(size) * unit, n, norm=norm).conj() @ weights).real
                for unit in units
            )
            np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-13)


@pytest.mark.parametrize("name", ALONG_ONE)
def test_an_empty_axis_is_padded_with_zeros_and_needs_n(name, device):
    transform, x = getattr(td.fft, name), td.zeros((2, 0), device=device).requires_grad_()
    y = transform(x, 4)
    assert y.shape == getattr(np.fft, name)(SIGNAL, 4).shape
    assert not y.detach().to_device("cpu").numpy().any()
    abs(y.sum()).backward()
    assert x.grad.shape == (2, 0)
    assert transform(x.T, 4).shape[0] == 0
    with pytest.raises(ValueError, match=f"core::fft_{name} needs at least 1 point.*Pass 'n'"):
        transform(x)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_s_without_axes_is_for_the_last_axes_and_an_axis_may_repeat(name):
    ours, numpys = getattr(td.fft, name), getattr(np.fft, name)
    np.testing.assert_array_equal(ours(SIGNAL, [7]).numpy(), numpys(SIGNAL, [7], [1]))
    np.testing.assert_array_equal(ours(SIGNAL, axes=(1, 1)).numpy(), numpys(SIGNAL, axes=(1, 1)))


@pytest.mark.parametrize("name", ["fftn", "ifftn", "fftshift", "ifftshift"])
def test_no_axes_give_a_copy(name):
    found = getattr(td.fft, name)(SIGNAL, axes=()).numpy()
    np.testing.assert_array_equal(found, SIGNAL, strict=True)
    assert not np.shares_memory(found, SIGNAL)


def test_frequencies_are_made_on_any_device(device):
    found = td.fft.rfftfreq(8, 0.5, dtype=td.float32, device=device)
    assert (found.device, found.dtype) == (device, np.float32)
    assert found.to_device("cpu").tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert td.fft.fftfreq(2**40, device="meta").shape == (2**40,)


@pytest.mark.parametrize("on", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: td.fft.fft(x, norm="unit"), ValueError, "fft_fft: 'norm' is .* got 'unit'"),
        (lambda x: td.fft.hfft(x, norm="unit"), ValueError, "fft_hfft: 'norm'"),
        (lambda x: td.fft.fft(x, -1), ValueError, "at least 1 point, got -1"),
        (lambda x: td.fft.irfft(x[:, :1]), ValueError, "from an axis of size 1"),
        (lambda x: td.fft.ifft(x, axis=2), IndexError, "fft_ifft: axis 2"),
        (lambda x: td.fft.fft(x[0, 0]), IndexError, "fft_fft: axis -1"),
        (lambda x: td.fft.rfft(x * 1j), TypeError, "must be real, got complex128"),
        (lambda x: td.fft.fftn(x, (2, 2), (0,)), ValueError, "a size for each"),
        (lambda x: td.fft.fftn(x, (2, 0), (0, 1)), ValueError, "fft_fftn needs at least 1 point"),
        (lambda x: td.fft.rfftn(x, axes=()), IndexError, "at least one axis"),
        (lambda x: td.fft.fftfreq(0, device=x.device), ValueError, "n >= 1"),
        (lambda x: td.fft.fftfreq(4, 0, device=x.device), ValueError, "d != 0"),
        (lambda x: td.fft.fftfreq(4, dtype=int, device=x.device), TypeError, "real and floating"),
    ],
)
def test_wrong_arguments_are_refused_by_name(call, error, message, on):
    with pytest.raises(error, match=message):
        call(td.asarray(SIGNAL, device=on))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_long_and_stacked_signals_get_numpys_values_to_the_bit(name, norm):
    signals = np.random.default_rng(0).normal(size=(131, 64))
    for n, axis in [(None, 0), (None, 1), (37, 0), (200, 1)]:
        found = getattr(td.fft, name)(td.asarray(signals), n, axis, norm)
        np.testing.assert_array_equal(found, getattr(np.fft, name)(signals, n, axis, norm))
