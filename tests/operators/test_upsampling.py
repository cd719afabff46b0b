import functools

import array_api_strict
import numpy as np
import pytest

import tdispatch as td
from tdispatch.testing.samples.upsampling import source_indices, summed, upsampled

core = td.ops.core
IMAGE = np.arange(12.0).reshape(1, 2, 2, 3)


@pytest.fixture(scope="module", params=["cpu", "strict"])
def device(request):
    array_type = type(array_api_strict.asarray(0))
    with td.register_backend("Strict", array_type=array_type, xp=array_api_strict):
        yield request.param


def on_host(x):
    return x.detach().to_device("cpu").numpy()


def sources(n, m, scale=None, device="cpu"):
    ramp = td.asarray(np.arange(n).reshape(1, 1, n), device=device)
    return on_host(td.upsample_nearest1d(ramp, m, scale))[0, 0].tolist()


def test_the_index_rule_is_in_float32_where_integers_would_differ(device):
    pairs = [(n, m) for n in range(1, 60) for m in range(1, 100)]
    odd = [(n, m) for n, m in pairs if (source_indices(n, m) != np.arange(m) * n // m).any()]
    assert odd
    for n, m in odd:
        assert sources(n, m, device=device) == source_indices(n, m).tolist()


@pytest.mark.parametrize(
    ("n", "m", "scale", "expected"),
    [
        (3, 3, 9.0, [0, 1, 2]),
        (2, 4, 9.0, [0, 0, 1, 1]),
        (3, 5, 4.0, [0, 0, 0, 0, 1]),
        (3, 4, 0.5, [0, 2, 2, 2]),
        (4, 2, None, [0, 2]),
        (4, 2, -1.0, [0, 2]),
        (4, 2, np.nan, [0, 2]),
        (4, 3, np.inf, [0, 0, 0]),
        (4, 3, 1e-30, [0, 3, 3]),
        (4, 3, 5e-324, [0, 3, 3]),
    ],
)
def test_a_positive_scale_sets_the_step_unless_the_size_stays_or_doubles(
    device, n, m, scale, expected
):
    assert sources(n, m, scale, device) == expected


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["planar", "channels last"])
@pytest.mark.parametrize("size", [(26, 74), (13, 37), (40, 50), (5, 9)])
def test_long_rows_in_either_layout_follow_the_rule(dtype, order, size):
    def draw(shape):
        values = np.random.default_rng(0).integers(0, 9, [shape[axis] for axis in order])
        return values.astype(dtype).transpose(np.argsort(order))

    x, grad = draw((2, 3, 13, 37)), draw((2, 3, *size))
    strided = td.zeros((*size[::-1], 3, 2), dtype=dtype).transpose(3, 2, 1, 0)
    for found in (td.upsample_nearest2d(x, size), td.upsample_nearest2d(x, size, out=strided)):
        np.testing.assert_array_equal(found.numpy(), upsampled(x, size), strict=True)
    if dtype != "uint8":
        for outs in ({}, {"grad_input": np.ones_like(x)}):
            found = core.upsample_nearest2d_backward(grad, size, x.shape, **outs)
            np.testing.assert_array_equal(found.numpy(), summed(grad, size, x.shape), strict=True)


def test_channels_stay_last_in_both_directions():
    x = np.arange(120.0).reshape(2, 3, 4, 5).transpose(0, 3, 1, 2)
    y = td.upsample_nearest2d(x, (5, 8))
    grad = core.upsample_nearest2d_backward(y, (5, 8), x.shape)
    np.testing.assert_array_equal(grad.numpy(), summed(upsampled(x, (5, 8)), (5, 8), x.shape))
    assert all(found.numpy().transpose(0, 2, 3, 1).flags.c_contiguous for found in (y, grad))


def test_half_precision_gradients_are_summed_in_single_precision():
    found = core.upsample_nearest1d_backward(np.ones((1, 1, 4096), "float16"), 4096, (1, 1, 1))
    assert found.item() == 4096


def test_out_may_overlap_the_input():
    memory = td.asarray(np.arange(8.0).reshape(1, 1, 8))
    td.upsample_nearest1d(memory[..., :4], 8, out=memory)
    assert memory.tolist() == [[[0, 0, 1, 1, 2, 2, 3, 3]]]


def test_the_same_size_gives_a_copy(device):
    x = td.asarray(IMAGE, device=device, copy=True)
    td.upsample_nearest2d(x, (2, 3))[...] = 0
    np.testing.assert_array_equal(on_host(x), IMAGE)


@pytest.mark.parametrize(
    ("size", "factors", "expected"),
    [((3, 7), None, (3, 7)), (None, (2, 2), (4, 6)), (None, (1.9, 1.7), (3, 5))],
)
def test_vec_takes_a_size_or_factors_and_has_its_own_derivative(device, size, factors, expected):
    x = td.asarray(IMAGE, device=device, requires_grad=True)
    y = td.upsample_nearest2d.vec(x, size, factors)
    np.testing.assert_array_equal(on_host(y), upsampled(IMAGE, expected, *factors or ()))
    y.backward(y.detach())
    gradient = summed(on_host(y), expected, IMAGE.shape, *factors or ())
    np.testing.assert_array_equal(on_host(x.grad), gradient)
    assert td.upsample_nearest2d(x.to_device("meta"), size, factors).shape == y.shape


def test_vec_is_an_explicit_composite_that_differentiates_twice():
    table = td.upsample_nearest1d.vec.table()
    assert table["CPU"].origin == "CompositeExplicitAutograd"
    x = td.asarray(IMAGE[0, :1], requires_grad=True)
    assert td.autograd.gradgradcheck(lambda x: td.upsample_nearest1d(x, None, [1.7]) ** 2, (x,))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((IMAGE[0], (2, 2)), r"'self' must be \(batch, channels, height, width\)"),
        ((IMAGE[:, :0], (2, 2)), "only the batch may be empty"),
        ((IMAGE, (2, 0)), "'output_size' must be 2 positive sizes"),
        ((IMAGE, ()), "'output_size' must be 2 positive sizes"),
        ((IMAGE, (2, 2, 2), None), "vec: 'output_size' must be 2 positive sizes"),
        ((IMAGE, (2**40, 2**40)), "large|big"),
        ((IMAGE, None, None), "exactly one"),
        ((IMAGE, (2, 2), (2.0, 2.0)), "exactly one"),
        ((IMAGE[0], None, (2.0, 2.0)), "'input' must be"),
        *(((IMAGE, None, (2.0, bad)), "'scale_factors'") for bad in (0.1, -1, np.nan, np.inf)),
        ((IMAGE, None, (2.0,)), "'scale_factors'"),
        ((IMAGE, None, (2.0, 2.0, 2.0)), "'scale_factors'"),
    ],
)
def test_wrong_sizes_are_refused_by_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        td.upsample_nearest2d(*arguments)


def test_backward_refuses_what_is_not_a_gradient_of_these_sizes():
    backward = core.upsample_nearest2d_backward
    with pytest.raises(ValueError, match=r"upsampled shape \(1, 2, 3, 2\), got \(1, 2, 2, 3\)"):
        backward(IMAGE, (3, 2), (1, 2, 1, 1))
    with pytest.raises(ValueError, match="'input_size' must be"):
        backward(IMAGE, (2, 3), ())
    with pytest.raises(TypeError, match="must be floating or complex, got int64"):
        backward(IMAGE.astype(int), (2, 3), (1, 2, 1, 1))


def test_an_operator_keeps_its_docstring_when_it_is_first_used():
    td.upsample_nearest2d(td.ones((1, 1, 2, 2)), (4, 4))
    assert td.upsample_nearest2d.__doc__ != functools.partial.__doc__
