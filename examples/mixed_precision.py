"""Mixed precision as a layer key: products run in float32, while weights and sums stay in float64.

The layer lies above Autograd, so its casts are recorded and each gradient has its weight's dtype.
A mode runs beneath Autograd, and could not do that. Operators with no kernel here fall through.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import tdispatch as td

PRECISIONS = {"matmul": td.float32, "sum": td.float64, "mean": td.float64}


def cast_and_go_on(op: Any, dtype: Any, keyset: td.KeySet, *args: Any, **kwargs: Any) -> Any:
    def cast(x: Any) -> Any:
        is_float = isinstance(x, td.Tensor) and x.dtype.kind == "f"
        return td.astype(x, dtype, copy=False) if is_float else x

    return op.redispatch(keyset.below("Autocast"), *map(cast, args), **kwargs)


@contextmanager
def autocast_layer() -> Iterator[None]:
    """Registers the layer. It acts only within `td.include_keys("Autocast")`."""
    with td.register_key("Autocast", above="Autograd"), td.library.Library("core", "IMPL") as lib:
        for name, dtype in PRECISIONS.items():
            kernel = partial(cast_and_go_on, getattr(td.ops.core, name).default, dtype)
            lib.impl(name, kernel, "Autocast", with_keyset=True)
        yield


def step(weights: td.Tensor, inputs: td.Tensor, *keys: str) -> tuple[td.Tensor, ...]:
    """A layer's activations, its loss and the gradient, with these keys included in forward."""
    with td.include_keys(*keys):
        hidden = td.tanh(inputs @ weights)
        loss = td.mean(hidden**2)
    return hidden, loss, *td.autograd.grad(loss, weights)


def main() -> None:
    rng = np.random.default_rng(0)
    weights = td.asarray(rng.normal(size=(64, 64)) / 8, requires_grad=True)
    inputs = td.asarray(rng.normal(size=(32, 64)))
    with autocast_layer():
        with td.include_keys("Autocast"):
            print(td.explain(td.matmul, inputs, weights), end="\n\n")
        mixed, full = step(weights, inputs, "Autocast"), step(weights, inputs)
    for name, found, exact in zip(("activations", "loss", "gradient"), mixed, full, strict=True):
        print(f"{name:12} {found.dtype}, off by at most {abs(found - exact).max().item():.0e}")


if __name__ == "__main__":
    main()
