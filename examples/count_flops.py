"""Count a network's floating-point operations on `meta`, where nothing is allocated or computed.

A mode sees backward's operators too, so the same counter gives the cost of a training step.
"""

from collections import Counter
from typing import Any

import tdispatch as td

ONE_PER_RESULT = {"core::add", "core::subtract", "core::multiply", "core::square", "core::tanh"}


class FlopCounter(td.DispatchMode):
    def __init__(self) -> None:
        self.flops: Counter[str] = Counter()

    def __dispatch__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = op(*args, **kwargs)
        if op.name == "core::matmul":
            self.flops[op.name] += 2 * result.size * args[0].shape[-1]
        elif op.name == "core::sum":
            self.flops[op.name] += args[0].size - result.size
        elif op.name in ONE_PER_RESULT:
            self.flops[op.name] += result.size
        return result


def count(batch: int, width: int, depth: int) -> tuple[Counter[str], Counter[str]]:
    """The operations of forward and of backward, by operator."""
    layers = [td.empty((width, width), device="meta").requires_grad_() for _ in range(depth)]
    hidden = td.empty((batch, width), device="meta")
    with FlopCounter() as forward:
        for weights in layers:
            hidden = td.tanh(hidden @ weights)
        loss = td.sum(td.square(hidden))
    with FlopCounter() as backward:
        loss.backward()
    return forward.flops, backward.flops


def main() -> None:
    forward, backward = count(batch=4096, width=65_536, depth=24)  # 825 GB of weights
    print(f"{'GFLOP':16}{'forward':>12}{'backward':>12}")
    for name, _ in (forward + backward).most_common():
        print(f"{name:16}{forward[name] / 1e9:12,.1f}{backward[name] / 1e9:12,.1f}")


if __name__ == "__main__":
    main()
