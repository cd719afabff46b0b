"""Kernels in C: finding a function's address, and holding its signature against a schema."""

import ctypes
import os
import re
from _ctypes import CFuncPtr
from importlib import import_module
from typing import Any

from tdispatch._core.base.dtypes import NAMES, as_dtype
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch.errors import RegistrationError, did_you_mean
from tdispatch.library.registry import Registration
from tdispatch.library.sources import caller, name_of
from tdispatch.schema import Argument
from tdispatch.schema.model import returns_views
from tdispatch.schema.types import canonical

_C_SIGNATURE = "int kernel(void **data, const int64_t *sizes, TDCall *call)"
# Each type that a signature may name, and its `Kind` in the core.
_KINDS = {
    "Tensor": "TENSOR",
    "int": "INT",
    "float": "FLOAT",
    "bool": "BOOL",
    "ScalarType": "DTYPE",
    "int[]": "INTS",
    "float[]": "FLOATS",
    "str": "STR",
}
_DTYPED = {f"Tensor[{name}]": name for name in NAMES}


def get_include() -> str:
    """The folder with `tdispatch.h` and `tdispatch_abi.pxd`, for compiling native kernels."""
    return os.path.join(os.path.dirname(os.path.dirname(__file__)), "include")


def native(
    function: Any, signature: str, *, abi: int = 1, contiguous: bool = True, nogil: bool = False
) -> Registration:
    """A C function as a CPU kernel, to register wherever a Python one can be.

    `function` is a capsule from `TD_CAPSULE`, a ctypes or cffi function, or a Numba `cfunc`.
    `signature` gives the types that it reads and makes, as in "(Tensor[float64], int) -> Tensor",
    and must match the operator's schema. `abi` is the `TD_ABI_VERSION` that it was written for.
    It declines a call with other dtypes. With `contiguous`, it gets tensors in C order, through a
    copy if need be. With `nogil` it runs without the GIL.
    """
    with locked():  # so that no child is forked with half a module
        from tdispatch._core.kernels.c_kernel import ABI_VERSION, Kind, NativeKernel

    address, abi = _address(function, abi)
    if abi != ABI_VERSION:
        raise RegistrationError(
            f"this native kernel was built for version {abi} of the ABI, and tdispatch has version "
            f"{ABI_VERSION}. Compile it again, with the header in tdispatch.get_include()"
        )
    arguments, results = _parse(signature)

    def build(op: Operator) -> Kernel:
        _check(op, signature, arguments, results)
        slots = [(Kind[_KINDS[_plain(type_)]], _dtype(type_)) for type_ in (*arguments, *results)]
        return NativeKernel(address, function, op, slots, contiguous, nogil)

    first = next((type_ for type_ in arguments if _plain(type_) == "Tensor"), "")
    return Registration(
        f"native {name_of(function)}",
        caller(),
        build,
        takes_arrays=True,
        fn=function,
        checks_schema=True,
        dtypes=(_dtype(first),) if first in _DTYPED else None,
        declines=any(_dtype(type_) is not None for type_ in arguments),
        accepts=f"({', '.join(arguments)})",
    )


def _address(function: Any, abi: int) -> tuple[int, int]:
    """Where the code is, and the version of the ABI that it is for."""
    if type(function).__name__ == "PyCapsule":
        with locked():  # so that no child is forked with half a module
            from tdispatch._core.kernels.c_kernel import open_capsule

        name, address = open_capsule(function)
        version = re.fullmatch(r"tdispatch\.kernel\.v(\d+)", name)
        if version is None:
            raise RegistrationError(
                f"the capsule {name!r} holds no kernel: make it with TD_CAPSULE"
            )
        return address, int(version[1])
    if hasattr(function, "native_name"):  # Numba's
        function = function.ctypes
    if isinstance(function, CFuncPtr):
        address = ctypes.cast(function, ctypes.c_void_p).value or 0
        types: list[Any] = [function.restype, *(function.argtypes or [ctypes.c_void_p] * 3)]
        sizes = [ctypes.sizeof(t) if t not in (None, ctypes.c_double) else 0 for t in types]
    elif _is_cffi(function):
        address, sizes = _from_cffi(function)
    else:
        raise TypeError(
            "native expects a capsule from TD_CAPSULE, a ctypes or cffi function, or a Numba "
            f"cfunc. Got {type(function).__name__}"
        )
    if sizes != [ctypes.sizeof(ctypes.c_int), *[ctypes.sizeof(ctypes.c_void_p)] * 3] or not address:
        raise RegistrationError(f"a native kernel is `{_C_SIGNATURE}`, and {function!r} is not")
    return address, abi


def _is_cffi(function: Any) -> bool:
    """A function of a module that cffi compiled looks like a built-in of that module's `lib`."""
    return type(getattr(function, "__self__", function)).__module__ == "_cffi_backend"


def _from_cffi(function: Any) -> tuple[int, list[int]]:
    ffi = import_module("_cffi_backend").FFI()
    if not isinstance(function, ffi.CData):
        function = ffi.addressof(function.__self__, function.__name__)
    type_ = ffi.typeof(function)
    if type_.kind != "function":
        return 0, []
    types = (type_.result, *type_.args)
    sizes = [0 if t.cname in ("void", "double") else ffi.sizeof(t) for t in types]
    return int(ffi.cast("uintptr_t", function)), sizes


def _parse(signature: str) -> tuple[list[str], list[str]]:
    if not isinstance(signature, str):
        raise TypeError(f"a native kernel's signature is a str, got {type(signature).__name__}")
    parts = re.fullmatch(r"\(([^()]*)\)->(?:\(([^()]*)\)|([^()]+))", "".join(signature.split()))
    if parts is None:
        raise RegistrationError(
            f'a signature is written "(Tensor[float64], int) -> Tensor", got {signature!r}'
        )
    takes, gives = parts[1], parts[2] or parts[3]
    arguments, results = (text.split(",") if text else [] for text in (takes, gives))
    for type_ in (*arguments, *results):
        if _plain(type_) not in _KINDS:
            raise RegistrationError(
                f"a native kernel can't have the type {type_!r}."
                f"{did_you_mean(type_, [*_KINDS, *_DTYPED])} It may have {', '.join(_KINDS)}, "
                "and Tensor[<dtype>]; without names"
            )
    for type_ in results:
        if _plain(type_) not in ("Tensor", "int", "float", "bool") or type_.endswith("?"):
            raise RegistrationError(
                f"a native kernel returns Tensor, int, float or bool, not {type_}"
            )
    return arguments, results


def _plain(type_: str) -> str:
    type_ = type_.removesuffix("?")
    return "Tensor" if type_ in _DTYPED else type_


def _dtype(type_: str) -> Any:
    name = _DTYPED.get(type_.removesuffix("?"))
    return None if name is None else as_dtype(name)


def _as_declared(argument: Argument) -> str:
    """A schema's type as a signature would spell it, but for any dtype."""
    rest = re.sub(r"\d", "", argument.type.removeprefix(argument.type.base))
    return canonical(argument.type.base) + rest


def _check(op: Operator, signature: str, arguments: list[str], results: list[str]) -> None:
    wanted = [list(map(_as_declared, part)) for part in (op.schema.arguments, op.schema.returns)]
    given = [[_plain(t) + "?" * t.endswith("?") for t in part] for part in (arguments, results)]
    if given != wanted:
        raise RegistrationError(
            f"the native kernel's signature {signature!r} does not match {op.schema}, which needs "
            f"({', '.join(wanted[0])}) -> ({', '.join(wanted[1])})"
        )
    if returns_views(op.schema):
        raise RegistrationError(f"{op.name} returns a view, which a native kernel can't make")
