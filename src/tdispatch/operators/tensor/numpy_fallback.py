"""Running one of NumPy's own functions on tensors, with nothing lost or written unseen.

NumPy gets read-only arrays. For an argument that it is known to write it gets a copy, which is then
assigned to the tensor: a declared write, so that values saved for backward are safe.
"""

import inspect
from functools import lru_cache
from typing import Any

import numpy as np

from tdispatch._core.base.nested_lists import first_array
from tdispatch._core.protocols.export import shared_ndarray
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.operators._declare import Function

# NumPy's functions that write to their first argument, and that argument's name.
_WRITERS: dict[Function, str] = {
    np.copyto: "dst",
    np.fill_diagonal: "a",
    np.place: "arr",
    np.put: "a",
    np.put_along_axis: "arr",
    np.putmask: "a",
}
# No gradient flows through what these give, so they lose none.
WITHOUT_GRADIENT = {
    *("array2string", "array_repr", "array_str", "save", "savetxt", "savez", "savez_compressed"),
    *("diag_indices_from", "tril_indices_from", "triu_indices_from", "einsum_path"),
    *("may_share_memory", "shares_memory", "min_scalar_type", "isfortran"),
    *("allclose", "isclose", "argsort", "argpartition", "lexsort", "digitize", "matrix_rank"),
}
# Before NumPy 2.4, its C functions and methods have no signature that says where `out` stands.
_OUT_OF_C_FUNCTIONS = {
    **dict.fromkeys(["all", "any", "argmax", "argmin", "concatenate", "dot", "max", "min"], 2),
    **dict.fromkeys(["clip", "cumprod", "cumsum", "mean", "prod", "std", "sum", "take", "var"], 3),
    "round": 2,
    "trace": 5,
}


def run_on_numpy(fn: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `fn` returns for the same values as ndarrays. An `out` that is a tensor comes back."""
    written = _written(fn, args, kwargs)
    label, instead = _refusal(fn, kwargs.get("out"))
    detaches = fn.__name__ in WITHOUT_GRADIENT
    copies: list[tuple[Tensor, np.ndarray[Any, Any]]] = []

    def unwrapped(value: Any, is_written: bool) -> Any:
        if isinstance(value, list | tuple) and first_array(value) is not None:
            items = [unwrapped(item, is_written) for item in value]
            return tuple(items) if isinstance(value, tuple) else items
        if not isinstance(value, Tensor):
            return value
        array = shared_ndarray(value.detach() if detaches else value, label, instead).view()
        if is_written and array.flags.writeable:
            copies.append((value, array.copy("K")))
            return copies[-1][1]
        if is_written:  # `ufunc.at` would not notice
            raise ValueError(f"NumPy's {_name(fn)} can't write to a read-only tensor")
        array.flags.writeable = False
        return array

    def wrapped(value: Any) -> Any:
        return next((tensor for tensor, copy in copies if copy is value), value)

    result = fn(
        *(unwrapped(value, position in written) for position, value in enumerate(args)),
        **{name: unwrapped(value, name in written) for name, value in kwargs.items()},
    )
    for tensor, copy in copies:
        tensor[...] = copy
    return tuple(map(wrapped, result)) if type(result) is tuple else wrapped(result)


def _refusal(fn: Function, out: Any) -> tuple[str, str]:
    """What would lose a gradient in this call, and how to keep it."""
    if any(isinstance(item, np.ndarray) for item in (out if type(out) is tuple else (out,))):
        return (
            f"NumPy's {_name(fn)} into an ndarray, as by `out=` or `+=`,",
            "make that ndarray a tensor first, with tdispatch.asarray",
        )
    ufunc = getattr(fn, "__self__", None)
    if isinstance(ufunc, np.ufunc) and vars(np).get(ufunc.__name__) is not ufunc:
        return (
            f"the ufunc {_name(fn)}, which has no operator for these arguments,",
            "make one of it by tdispatch.library.elementwise, and give that a derivative",
        )
    return (
        f"NumPy's {_name(fn)}, which has no operator for these arguments,",
        "write it with tdispatch's operators, or wrap it by custom_op and give it a derivative",
    )


def _name(fn: Function) -> str:
    owner = getattr(fn, "__self__", None)
    if not isinstance(owner, np.ufunc):
        return fn.__name__
    return f"{owner.__name__}.{fn.__name__}".removesuffix(".__call__")


def _written(fn: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The positions and the names of the arguments that this call writes."""
    if isinstance(getattr(fn, "__self__", None), np.ufunc):  # whose `out` always comes by name
        return (0,) if fn.__name__ == "at" else ("out",)
    if fn is np.nan_to_num:
        return () if kwargs.get("copy", args[1] if len(args) > 1 else True) else (0, "x")
    return (0, _WRITERS[fn]) if fn in _WRITERS else ("out", _position_of_out(fn))


@lru_cache(maxsize=512)
def _position_of_out(fn: Function) -> int | None:
    try:
        parameters = inspect.signature(fn).parameters
    except ValueError:
        return _OUT_OF_C_FUNCTIONS.get(fn.__name__)
    out = parameters.get("out")
    if out is None or out.kind is out.KEYWORD_ONLY:
        return None
    return list(parameters).index("out")
