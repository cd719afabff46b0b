"""What a call costs: `tdispatch.benchmark` for one operator, `tdispatch bench` for the suite."""

from typing import TYPE_CHECKING, Any

from tdispatch._core.base.locking import locked

if TYPE_CHECKING:
    from tdispatch.tools.bench.layers import Layers


def benchmark(op: Any, /, *args: Any, **kwargs: Any) -> "Layers":
    """Time the call `op(*args, **kwargs)`, layer by layer, on copies of its tensors.

    Print the result, or show it in a notebook. Its `seconds` has each figure by name.
    """
    with locked():  # so that no child is forked with half a module
        from tdispatch.tools.bench.layers import measure_layers

    return measure_layers(op, args, kwargs)
