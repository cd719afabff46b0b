"""What a call costs: `tdispatch.benchmark` for one operator, and `tdispatch bench` for the suite."""

from typing import Any

from tdispatch.library.text import Grid


def benchmark(op: Any, /, *args: Any, **kwargs: Any) -> Grid:
    """Time the call `op(*args, **kwargs)`, layer by layer, on copies of its tensors.

    Print the result, or show it in a notebook. Its `seconds` has each figure by name.
    """
    from tdispatch.tools.bench.layers import measure_layers

    return measure_layers(op, args, kwargs)
