import itertools

import numpy as np
import pytest
import torch

import tdispatch as td

aten, core = torch.ops.aten, td.ops.core
NAMES = [f"upsample_nearest{rank}d{suffix}" for rank in (1, 2) for suffix in ("", "_backward")]


@pytest.mark.parametrize("name", NAMES)
def test_the_schemas_are_pytorchs(name):
    ours, theirs = getattr(core, name), getattr(aten, name)
    assert set(ours.overloads()) == set(theirs.overloads()) - {"vec_out"}
    for overload in ours.overloads():
        text = str(getattr(theirs, overload)._schema).replace("aten::", "core::")
        assert getattr(ours, overload).schema == td.parse_schema(text)


@pytest.mark.parametrize("scale", [None, 0.3, 1.0, 1.1, 1.7, 2.0, 3.3])
def test_the_index_rule_is_that_of_pytorchs_2d_kernel_on_small_outputs(scale):
    for n, m in itertools.product(range(1, 64), range(1, 100)):
        ramp = np.arange(n, dtype=np.float32).reshape(1, 1, 1, n)
        expected = aten.upsample_nearest2d(torch.from_numpy(ramp), (1, m), None, scale).numpy()
        assert np.array_equal(td.upsample_nearest2d(ramp, (1, m), None, scale), expected), (n, m)
        assert np.array_equal(td.upsample_nearest1d(ramp[0], m, scale), expected[0]), (n, m)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "size", "factors"),
    [
        ((2, 3, 17), (40,), None),
        ((2, 3, 300), (77,), None),
        ((2, 3, 17), None, (3.0,)),
        ((0, 3, 17), None, (2.0,)),
        ((2, 3, 32, 48), (64, 96), None),
        ((2, 3, 32, 48), (101, 29), None),
        ((1, 5, 7, 9), None, (2.5, 1.5)),
    ],
)
def test_values_and_gradients_are_those_of_interpolate(dtype, shape, size, factors):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape).astype(dtype)
    x, theirs = td.asarray(values, requires_grad=True), torch.tensor(values, requires_grad=True)
    y = getattr(td, f"upsample_nearest{len(shape) - 2}d").vec(x, size, factors)
    expected = torch.nn.functional.interpolate(theirs, size, factors)
    np.testing.assert_array_equal(y.detach().numpy(), expected.detach().numpy(), strict=True)
    grad = rng.normal(size=y.shape).astype(dtype)
    y.backward(td.asarray(grad))
    expected.backward(torch.from_numpy(grad))
    np.testing.assert_allclose(x.grad.numpy(), theirs.grad.numpy(), rtol=1e-6, strict=True)
