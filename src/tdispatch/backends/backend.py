"""What a backend declares. The libraries differ in these few ways, and each has a default."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from tdispatch._core.adapter.standard_index import set_in_place, starts_within
from tdispatch._core.base.dtypes import NAMES, as_dtype
from tdispatch._core.base.keys import Device, new_device
from tdispatch._core.base.locking import locked
from tdispatch._core.base.observers import as_one_step
from tdispatch._core.tensors.replayed_views import write_array
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import MissingDtypeError

if TYPE_CHECKING:
    from tdispatch.backends.array_api.namespace import Namespace
    from tdispatch.backends.generators import Generator

Array = Any
Value = TypeVar("Value")


class _Cached(Generic[Value]):
    """`functools.cached_property` without Python 3.11's lock, which a child could inherit held."""

    def __init__(self, compute: Callable[[Backend], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, backend: Backend | None, _owner: object = None) -> Value:
        if backend is None:
            return self  # type: ignore[return-value]
        value: Value = vars(backend).setdefault(self.compute.__name__, self.compute(backend))
        return value


class Backend:
    """An array library as a backend. `register_backend` takes these fields as keywords.

    - `xp`: its Array API namespace, which gives it all the built-ins.
    - `overrides`: functions that replace or add to those of `xp`, by names such as "linalg.norm".
      None says that the library lacks one.
    - `from_host(ndarray)`, `to_host(array)`: by default through `xp`.
    - `transfers_copy`: whether those two always copy, which spares another copy on the host.
    - `move(array)`: a copy on the current device of an array on another. By default via the host.
    - `fallback`: "cpu" to run what has no kernel on the host, with a warning.
    - `set_at(array, index, value)`: writes an array or a number at a basic index, and returns that
      array or a new one.
    - `write_mark(array)`: a value that every write to the array changes, for a library whose `+=`
      makes a new array. It shows when a kernel that takes arrays has lost its write.
    - `aliases`: whether its slices share memory with their base, as `shares_memory(a, b)` can
      confirm. If not, views are kept in step by replaying reads and writes.
    - `lazy`: whether looking at a value would compute it.
    - `synchronize(array)`: returns once this array's values are there, for a library that works
      on after a call has returned. The profiler and the benchmark call it, under the guard.
    - `can_peek(array)`: whether to look at an index array, to check it against the bounds.
    - `check_dtype(dtype)`: raises TypeError if the library can't hold this NumPy dtype for now.
    - `device_count()`, `current_device()`, `device_index(array)` and `guard(index)`, a context
      manager that makes one current: for a library that has several devices.
    - `mixes_with_cpu`: whether CPU tensors that are only read may stand beside its own in a call.
    - `metadata(array)`: what `x.metadata` gives, such as a unit or a scale.
    - `device_type`: by default its name in lower case.
    - `normalize(array)`: the array that a tensor holds for this one, where there are many forms.
    - `restrict(tensor, like)`: the part of a given gradient that `like` can have, on tensors.
    - `explicit`: its arrays become tensors only by `asarray` or as an operator's arguments.
    - `way_out`: what the error for a missing kernel advises, after "or".
    """

    def __init__(
        self,
        name: str,
        array_type: type | None,
        *,
        xp: Any = None,
        overrides: Mapping[str, Any] | None = None,
        from_host: Callable[[Any], Array] | None = None,
        to_host: Callable[[Array], Any] | None = None,
        transfers_copy: bool = False,
        move: Callable[[Array], Array] | None = None,
        fallback: str | None = None,
        set_at: Callable[[Array, Any, Array], Array] | None = None,
        write_mark: Callable[[Array], object] | None = None,
        aliases: bool | None = None,
        shares_memory: Callable[[Array, Array], bool] | None = None,
        lazy: bool = False,
        can_peek: Callable[[Array], bool] | None = None,
        check_dtype: Callable[[np.dtype[Any]], None] | None = None,
        device_count: Callable[[], int] | None = None,
        current_device: Callable[[], int] = lambda: 0,
        device_index: Callable[[Array], int] = lambda _array: 0,
        guard: Callable[[int], AbstractContextManager[Any]] | None = None,
        mixes_with_cpu: bool = False,
        metadata: Callable[[Array], Any] | None = None,
        device_type: str | None = None,
        normalize: Callable[[Array], Array] | None = None,
        restrict: Callable[[Any, Any], Any] | None = None,
        explicit: bool = False,
        way_out: str = "",
        synchronize: Callable[[Array], object] | None = None,
    ) -> None:
        self.name, self.type, self.array_type = name, device_type or name.lower(), array_type
        self.mixes_with_cpu, self.metadata, self.restrict = mixes_with_cpu, metadata, restrict
        self.normalize, self.explicit, self.way_out = normalize, explicit, way_out
        self.xp, self.overrides, self.fallback = xp, dict(overrides or {}), fallback
        self._from_host, self._to_host = from_host, to_host
        self.has_to_host = to_host is not None or xp is not None
        self.transfers_copy, self.move = transfers_copy, move
        self.set_at = set_at or _default_set_at(array_type)
        self.write_mark, self.synchronize = write_mark, synchronize
        is_ndarray = array_type is not None and issubclass(array_type, np.ndarray)
        if aliases is None:
            # A bare backend's views come from its own kernels, whose schemas are taken at their
            # word, unless the fallback would have to replace its arrays in order to write.
            aliases = is_ndarray or (xp is None and not (fallback and self.set_at is _replace))
        self.aliases, self.is_ndarray = aliases, is_ndarray
        self.shares_memory = shares_memory or (starts_within if is_ndarray else _presumably)
        self.lazy, self.can_peek = lazy, can_peek or (lambda _array: not lazy)
        self._check_dtype, self.has_fixed_dtypes = check_dtype, check_dtype is None
        self.device_count, self.current_device = device_count, current_device
        self.device_index, self.guard = device_index, guard
        self.closed = False
        self.generator: Generator | None = None
        self._devices: dict[int | None, Device] = {}

    def __repr__(self) -> str:
        return f"<backend {self.name}>"

    @_Cached
    def namespace(self) -> Namespace:
        """`xp` as the portable kernels get it."""
        with locked():  # so that no child is forked with half a module
            from tdispatch.backends.array_api.namespace import Namespace

        return Namespace(self)

    @property
    def can_tell_sharing(self) -> bool:
        return self.shares_memory is not _presumably

    # Devices

    def device(self, index: int | None = None) -> Device:
        """One of this backend's devices; by default the current one."""
        if self.device_count is None and not index:
            index = None
        elif index is None:
            index = as_one_step(self.current_device)  # which a replay asks again
        if index not in self._devices:
            count = self.device_count() if self.device_count else 1
            if index is not None and index >= count:
                raise ValueError(f"there is no device {self.type}:{index}: {self.name} has {count}")
            with locked():
                if index not in self._devices:
                    self._devices[index] = new_device(self, self.type, index)
        return self._devices[index]

    def device_of(self, array: Array) -> Device:
        """The device that one of this backend's arrays is on."""
        return self.device(self.device_index(array))

    def on(self, device: Device, fn: Callable[..., Array], *args: Any) -> Array:
        """`fn(*args)`, with this device as the library's current one."""
        if self.guard is None:
            return fn(*args)
        with self.guard(device.index or 0):
            return fn(*args)

    def _beside(self, array: Array, fn: Callable[[Array], Any]) -> Any:
        """`fn(array)` on that array's device, and so on that device's current stream."""
        return fn(array) if self.guard is None else self.on(self.device_of(array), fn, array)

    # Dtypes

    @_Cached
    def _dtypes(self) -> dict[np.dtype[Any], Any]:
        """The library's own object for each dtype that it has."""
        found = {
            np.dtype(name): self.overrides.get(name, getattr(self.xp, name, None)) for name in NAMES
        }
        return {ours: _as_instance(own, ours) for ours, own in found.items() if own is not None}

    def own_dtype(self, dtype: np.dtype[Any]) -> Any:
        """The library's own object for a NumPy dtype. A TypeError if it has none."""
        if self._check_dtype is not None:
            try:
                self._check_dtype(dtype)
            except TypeError as error:
                raise MissingDtypeError(*error.args) from None
        if self.xp is None:
            return dtype
        if dtype not in self._dtypes:
            raise MissingDtypeError(
                f"the backend {self.name} has no dtype {dtype}. Convert with .astype(...)"
            )
        return self._dtypes[dtype]

    @_Cached
    def numpy_dtype(self) -> Callable[[Any], np.dtype[Any]]:
        """From one of the library's dtypes to NumPy's. Kernels ask at every call."""
        is_hashable = self.xp is not None and all(own.__hash__ for own in self._dtypes.values())
        return lru_cache(None)(self._numpy_dtype) if is_hashable else self._numpy_dtype

    def _numpy_dtype(self, own: Any) -> np.dtype[Any]:
        if self.xp is not None and not isinstance(own, np.dtype):
            for ours, candidate in self._dtypes.items():
                if own == candidate:
                    return ours
        return as_dtype(own)

    # What the core does with an array

    def describe(self, array: Array) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """An array's shape, and its dtype as NumPy's."""
        shape = tuple(array.shape)
        if any(size is None or size != size for size in shape):
            raise ValueError(f"a tensor needs known sizes, and this {self.name} array has {shape}")
        return shape, self.numpy_dtype(array.dtype)

    def from_host(self, values: np.ndarray[Any, Any], device: Device) -> Array:
        """A copy of an ndarray on one of this backend's devices."""
        dtype = self.own_dtype(values.dtype)
        # A library may keep what it is given.
        values = np.asarray(values, order="C", copy=None if self.transfers_copy else True)
        if self._from_host is not None:
            return self.on(device, self._from_host, values)
        if self.xp is None:
            raise TypeError(f"can't move data to {device}: {self.name} has no from_host=")
        return self.on(device, partial(self.namespace.asarray, values, dtype=dtype))

    def to_host(self, array: Array) -> np.ndarray[Any, Any]:
        """An ndarray with an array's values, which may share its memory."""
        if self._to_host is not None:
            read = self._to_host
        elif self.xp is None:
            raise TypeError(f"can't read data from {self.type}: {self.name} has no to_host=")
        else:
            read = np.asarray if hasattr(array, "__array__") else np.from_dlpack
        return np.asarray(self._beside(array, read))

    def scalar(self, value: np.ndarray[Any, Any], device: Device) -> Array | None:
        """A 0-d ndarray as an array, or None if this backend can't make one."""
        if self.xp is not None:  # which copies nothing from the host
            full = partial(self.namespace.full, (), value.item(), dtype=self.own_dtype(value.dtype))
            return self.on(device, full)
        return None if self._from_host is None else self.from_host(value, device)

    def cast(self, array: Array, own_dtype: Any) -> Array:
        """An array in another of the library's dtypes."""
        return self.namespace.cast(array, own_dtype)

    def copy(self, array: Array) -> Array:
        """A copy of an array, on its device."""
        if self.xp is not None:
            return self._beside(array, self.namespace.duplicate)
        return self._beside(
            array, methodcaller("copy") if hasattr(array, "copy") else copy.deepcopy
        )

    def assign(self, tensor: Tensor, array: Array) -> None:
        """Write an array of the same shape over a tensor's elements."""
        if self.xp is not None:
            array = self.cast(array, self.own_dtype(tensor.dtype))
        elif self.numpy_dtype(array.dtype) != tensor.dtype:
            array = self.from_host(self.to_host(array).astype(tensor.dtype), tensor.device)
        write_array(tensor, array)


def _default_set_at(array_type: type | None) -> Callable[[Array, Any, Array], Array]:
    if hasattr(array_type, "at"):  # the mark of an immutable array
        return lambda array, index, value: array.at[index].set(value)
    return set_in_place if hasattr(array_type, "__setitem__") else _replace


def _replace(array: Array, index: Any, value: Array) -> Array:
    if index is not ...:
        raise TypeError(f"{type(array).__name__} has no __setitem__, and its backend no set_at=")
    return value


def _presumably(_first: Array, _second: Array) -> bool:
    return True


def _as_instance(own: Any, ours: np.dtype[Any]) -> Any:
    """Libraries that use NumPy's dtypes name them by their scalar classes."""
    return ours if isinstance(own, type) and ours == own else own
