"""A compiled `backward`, which can take no object of ours, and so gets the values on `ctx`."""

from collections import namedtuple
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tdispatch._core.base.observers import as_one_step
from tdispatch._core.tensors.tensor import Tensor
from tdispatch._core.tensors.wrapping import unwrap, wrap
from tdispatch.library.derivatives.contexts import Context
from tdispatch.library.trees import map_leaves

Function = Callable[..., Any]


def call_compiled(backward: Function, ctx: Context, *grads: Any) -> Any:
    """`ctx` holds Tensors. `backward` sees nothing else that changes, so `jit` may replay it."""
    ctx._opaque = True  # the gradients have no history
    names = sorted({*vars(ctx), *(ctx._kept or ()), "saved_tensors"})
    values = {name: getattr(ctx, name) for name in names if not name.startswith("_")}
    values["needs_input_grad"] = tuple(map(bool, ctx.needs_input_grad))
    return as_one_step(_on_arrays, backward, tuple(values), tuple(values.values()), grads)


def _on_arrays(backward: Function, names: tuple[str, ...], values: Any, grads: Any) -> Any:
    values, grads = map_leaves(_read_only, (values, grads))
    return map_leaves(_as_tensor, backward(_context_class(names)(*values), *grads))


@cache
def _context_class(names: tuple[str, ...]) -> Any:
    """One class for the same names, or each call would be compiled anew."""
    return namedtuple("ctx", names)


def _read_only(value: Any) -> Any:
    """A saved tensor may be the user's own, or a copy that other calls share."""
    if type(value) is not Tensor:
        return value
    array = unwrap(value)
    if type(array) is np.ndarray:
        array = array.view()
        array.flags.writeable = False
    return array


def _as_tensor(value: Any) -> Any:
    return wrap(np.asarray(value)) if isinstance(value, np.ndarray | np.number) else value
