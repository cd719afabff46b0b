"""XLA, through JAX. Its arrays can't be changed, and under `jax.jit` they have no values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tdispatch.backends import jax_trees
from tdispatch.backends.registration import register_backend
from tdispatch.backends.scipy_ufuncs import name_in_scipy, real_only
from tdispatch.errors import MissingFunctionError
from tdispatch.library.registry import Handle

Array = Any


def register() -> Handle:
    jax_trees.register()
    return register_backend(
        "JAX",
        array_type=jax.Array,
        xp=jnp,
        overrides=_OVERRIDES,
        from_host=jax.device_put,
        set_at=_set_at,
        write_mark=id,  # nothing can write to its arrays
        can_peek=lambda array: not isinstance(array, jax.core.Tracer),
        check_dtype=_check_dtype,
        synchronize=jax.block_until_ready,
        **_several_devices(jax.local_devices()),
    )


def _check_dtype(dtype: np.dtype[Any]) -> None:
    narrowed = jax.dtypes.canonicalize_dtype(dtype)
    if narrowed != dtype:
        raise TypeError(
            f"JAX would narrow {dtype} to {narrowed}. Switch on 64 bits with "
            f"jax.config.update('jax_enable_x64', True), or ask for {narrowed}"
        )


def _several_devices(devices: list[Any]) -> dict[str, Any]:
    if len(devices) == 1:
        return {}

    def current() -> int:
        default = jax.config.jax_default_device
        return devices.index(default) if default in devices else 0

    def index_of(array: Array) -> int:
        if isinstance(array, jax.core.Tracer):
            return current()
        return min((devices.index(d) for d in array.devices() if d in devices), default=0)

    return {
        "device_count": lambda: len(devices),
        "current_device": current,
        "device_index": index_of,
        "guard": lambda index: jax.default_device(devices[index]),
        "move": lambda array: jax.device_put(array, devices[current()]),
    }


def _set_at(array: Array, index: Any, value: Array) -> Array:
    if index not in (..., (...,)):
        return array.at[index].set(value)
    return jnp.broadcast_to(jnp.asarray(value, array.dtype), array.shape)


def _zero_if_by_zero(divide: Callable[[Array, Array], Array], x1: Array, x2: Array) -> Array:
    """NumPy gives 0 for integers. XLA gives whatever the hardware does."""
    result = divide(x1, x2)
    return jnp.where(x2 == 0, 0, result) if result.dtype.kind in "iu" else result


def _solve_triangle(a: Array, b: Array, lower: bool, unit_diagonal: bool) -> Array:
    options = {"left_side": True, "lower": lower, "unit_diagonal": unit_diagonal}
    solve = partial(jax.lax.linalg.triangular_solve, **options)
    signature = "(m,m),(m)->(m)" if b.ndim == 1 else "(m,m),(m,n)->(m,n)"
    return jnp.vectorize(solve, signature=signature)(a, b)


def _add_rows(x: Array, rows: Array, values: Array) -> Array:
    return x.at[rows].max(values) if x.dtype == bool else x.at[rows].add(values)


def _put_rows(x: Array, rows: Array, values: Array) -> Array:
    """XLA does not say which of the values for one row wins, so it is given only the last."""
    order = jnp.argsort(rows, stable=True)
    rows = rows[order]
    is_last = jnp.append(rows[1:] != rows[:-1], True)
    return x.at[jnp.where(is_last, rows, len(x))].set(values[order], mode="drop")


# JAX's functions don't list their dtypes, and some of the others take complex numbers wrongly.
_TAKE_COMPLEX = ("gamma", "loggamma", "wofz")


def _rgamma(gamma: Callable[[Array], Array], x: Array) -> Array:
    """JAX has none, and the derivatives of functions that it does have need it."""
    return jnp.where((x <= 0) & (x == jnp.floor(x)), 0, 1 / gamma(x))


def _hyp2f1(series: Callable[..., Array], a: Array, b: Array, c: Array, x: Array) -> Array:
    """Left of -0.9 JAX sums a series that is too slow or diverges, unless it ends."""
    ends = ((a <= 0) & (a == jnp.floor(a))) | ((b <= 0) & (b == jnp.floor(b)))
    return jnp.where((x < -0.9) & ~ends, jnp.nan, series(a, b, c, x))


def _from_ufunc(ufunc: np.ufunc) -> Any:
    """JAX has many of SciPy's special functions, with their arguments in the same order."""
    if name := name_in_scipy(ufunc):
        from jax.scipy import special

        others = {"psi": special.digamma, "rgamma": partial(_rgamma, special.gamma)}
        if name == "hyp2f1" and hasattr(special, name):
            others[name] = partial(_hyp2f1, special.hyp2f1)
        if found := others.get(name) or getattr(special, name, None):
            return found if name in _TAKE_COMPLEX else real_only(found, "JAX", name)
    raise MissingFunctionError(f"JAX has no function for the ufunc {ufunc.__name__}")


_OVERRIDES = {
    "from_ufunc": _from_ufunc,
    "floor_divide": partial(_zero_if_by_zero, jnp.floor_divide),
    "add_rows": _add_rows,
    # NumPy reads the lower triangle, where JAX would average the two.
    "linalg.cholesky": partial(jnp.linalg.cholesky, symmetrize_input=False),
    "linalg.eigh": partial(jnp.linalg.eigh, symmetrize_input=False),
    "linalg.eigvalsh": partial(jnp.linalg.eigvalsh, symmetrize_input=False),
    "put_rows": _put_rows,
    "solve_triangle": _solve_triangle,
}
