"""At ties, zeros and bounds, where finite differences can't tell."""

import numpy as np
import pytest
import torch

import tdispatch as td

VALUES = [[2.0, 0.0, 2.0, -1.0], [0.0, 1.0, 0.0, 1.0], [0.5, 0.5, 0.5, 0.5]]
PAIRS = {
    "max": (lambda x: td.max(x, 1), lambda x: x.amax(1)),
    "min": (td.min, torch.min),
    "prod": (lambda x: td.prod(x, 1), lambda x: x.prod(1)),
    "cumulative_prod": (lambda x: td.cumulative_prod(x, axis=1), lambda x: x.cumprod(1)),
    "std": (lambda x: td.std(x, 1, correction=1), lambda x: x.std(1)),
    "clip": (lambda x: td.clip(x, 0, 1), lambda x: x.clamp(0, 1)),
    "sort": (
        lambda x: td.sort(x, descending=True),
        lambda x: x.sort(descending=True, stable=True).values,
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_gradients_at_kinks_are_pytorchs(name):
    ours, theirs = PAIRS[name]
    x = td.asarray(VALUES, requires_grad=True)
    peer = torch.tensor(VALUES, dtype=torch.float64, requires_grad=True)
    result = ours(x)
    weights = np.arange(1.0, result.size + 1).reshape(result.shape)
    result.backward(td.asarray(weights))
    theirs(peer).backward(torch.from_numpy(weights))
    np.testing.assert_allclose(x.grad.numpy(), peer.grad.numpy(), atol=1e-14)
