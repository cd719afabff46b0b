# What a type checker knows of operators. None of these names exists at run time.

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, ParamSpec, Protocol, SupportsIndex, TypeAlias, TypeVar, overload

import numpy as np

from tdispatch._core.base.keys import Device
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library.kernels import Dtypes
from tdispatch.library.libraries import Library
from tdispatch.library.operators import Operator, OverloadPacket
from tdispatch.library.tables import Table
from tdispatch.schema import Schema

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Fn = TypeVar("_Fn")

class Array(Protocol):
    """A Tensor, a backend's own array, a NumPy scalar, or a TensorSpec."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...

Operand: TypeAlias = Array | complex
Number: TypeAlias = complex | np.number[Any] | np.bool
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_NoArray: TypeAlias = Sequence[Any] | complex | np.dtype[Any] | Device | None

class Typed(OverloadPacket, Generic[_Arguments, _Result]):
    """An operator whose calls are checked. It has the attributes of any other."""

    name: str
    schema: Schema
    default: Operator
    def __call__(self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...
    def table(self) -> Table: ...
    @overload
    def register_kernel(
        self,
        device_types: str | Iterable[str] | None,
        func: None = None,
        /,
        *,
        lib: Library | None = None,
        arrays: bool | None = None,
        dtypes: Dtypes = None,
    ) -> Callable[[_Fn], _Fn]: ...
    @overload
    def register_kernel(
        self,
        device_types: str | Iterable[str] | None,
        func: _Fn,
        /,
        *,
        lib: Library | None = None,
        arrays: bool | None = None,
        dtypes: Dtypes = None,
    ) -> _Fn: ...
    @overload
    def register_fake(
        self, func: None = None, /, *, lib: Library | None = None, allow_override: bool = True
    ) -> Callable[[_Fn], _Fn]: ...
    @overload
    def register_fake(
        self, func: _Fn, /, *, lib: Library | None = None, allow_override: bool = True
    ) -> _Fn: ...
    @overload
    def register_vmap(
        self, func: None = None, /, *, lib: Library | None = None
    ) -> Callable[[_Fn], _Fn]: ...
    @overload
    def register_vmap(self, func: _Fn, /, *, lib: Library | None = None) -> _Fn: ...

def operator(signature: Callable[_Arguments, _Result], /) -> Typed[_Arguments, _Result]: ...

class Defines(Protocol):
    """A decorator that makes an operator. Where a kernel has arrays, a caller has tensors."""

    @overload
    def __call__(self, fn: Callable[..., Array], /) -> Typed[..., Tensor]: ...
    @overload
    def __call__(self, fn: Callable[..., _NoArray], /) -> Typed[..., Any]: ...
