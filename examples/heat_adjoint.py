"""How the temperature at one spot of a plate depends on the conductivity at every other.

That is the adjoint of the heat equation: backward through all its time steps. Plain backward keeps
a grid for each step. With `checkpoint` it keeps one for each block, and those of one block's steps.
"""

import tracemalloc
from collections.abc import Callable
from typing import Any

import tdispatch as td


def advance(u: td.Tensor, conductivity: td.Tensor, steps: int) -> td.Tensor:
    """Explicit steps. The edges stay as they are."""
    u = u.copy()
    for _ in range(steps):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += conductivity * (around - 4 * u[1:-1, 1:-1])
    return u


def sensitivity(side: int, blocks: int, advance: Callable[..., Any]) -> td.Tensor:
    def temperature(conductivity: td.Tensor) -> td.Tensor:
        u = td.zeros((side, side))
        u[0] = 100.0  # one edge is kept hot
        for _ in range(blocks):
            u = advance(u, conductivity, 32)
        return u[8, side // 2]

    return td.grad(temperature)(td.full((side - 2, side - 2), 0.2))


def with_peak(*arguments: Any) -> tuple[td.Tensor, int]:
    """`sensitivity`, and the most bytes that it held."""
    tracemalloc.start()
    try:
        return sensitivity(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    for name, function in (("plain", advance), ("checkpointed", td.checkpoint(advance))):
        gradient, peak = with_peak(256, 32, function)
        print(f"{name}: the largest is {gradient.max().item():.6f}, in {peak / 1e6:.0f} MB")
