"""Data beyond one machine, through Dask. A call only adds to a graph of tasks.

Tasks carry NumPy's functions or a user's ufunc, never an operator: workers know none by name.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from array_api_compat.dask import array as xp

from tdispatch._core.protocols.export import refuse_if_recorded
from tdispatch._core.protocols.slots import set_attribute
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.backends import dask_blocks
from tdispatch.backends.registration import register_backend
from tdispatch.library.registry import Handle


def register() -> Handle:
    for name in ("graph", "layers", "keys", "tokenize", "optimize", "scheduler"):
        set_attribute(f"__dask_{name}__", property(partial(_from_array, f"__dask_{name}__")))
    for name in ("__dask_postcompute__", "__dask_postpersist__"):
        set_attribute(name, property(partial(_finishing, name)))
    return register_backend(
        "Dask",
        array_type=da.Array,
        xp=xp,
        overrides=dask_blocks.OVERRIDES,
        from_host=dask_blocks.from_host,
        to_host=da.Array.compute,
        set_at=dask_blocks.set_at,
        write_mark=lambda array: array.name,
        lazy=True,
    )


# The collection protocol: `dask.compute` gives CPU tensors, and `dask.persist` Dask ones.


def _from_array(name: str, x: Tensor) -> Any:
    if x.device.backend.array_type is not da.Array:
        raise AttributeError(f"a tensor on {x.device} is no Dask collection, and has no {name}")
    return getattr(unwrap(x), name)


def _finishing(name: str, x: Tensor) -> Callable[[], tuple[Any, tuple[Any, ...]]]:
    own = _from_array(name, x)

    def method() -> tuple[Any, tuple[Any, ...]]:
        refuse_if_recorded(x, "dask.compute or dask.persist")
        finish, arguments = own()
        if name == "__dask_postcompute__":
            return partial(_computed, finish), arguments
        return partial(_persisted, finish), arguments

    return method


def _computed(finish: Callable[..., Any], *arguments: Any) -> Tensor:
    """`finish` copies the blocks into one array, so a write to it can't reach the graph."""
    return wrap(np.require(finish(*arguments), requirements="W"))


def _persisted(rebuild: Callable[..., Any], *arguments: Any, **options: Any) -> Tensor:
    return wrap(rebuild(*arguments, **options))
