"""The error for a call that no kernel takes."""

from typing import Any

from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.kernels.declining import first_dtype
from tdispatch.errors import DeclinedError, MissingKernelError
from tdispatch.library.entries import Resolver
from tdispatch.library.registry import Registration

_MOST_LISTED = 12


def no_kernel_error(
    resolver: Resolver, backend: str, arguments: tuple[Any, ...]
) -> MissingKernelError:
    chain = resolver.whole.chain(lambda whole: whole.at_backend(backend))
    kernels = [kernel for entry in chain for kernel in entry.kernels]
    if not kernels:
        return _none_registered(resolver.whole, backend)
    op = resolver.op
    dtype = first_dtype(op, arguments)
    dtypes = [
        f"{argument.name} is {' and '.join(dict.fromkeys(str(x.dtype) for x in tensors))}"
        for argument, value in zip(op.schema.arguments, arguments, strict=True)
        if argument.type.base == "Tensor" and (tensors := tensors_in(value))
    ]
    where = f", where {', '.join(dtypes)}" if dtypes else ""
    lines = [f"  {kernel} {_why_not(kernel, dtype)}" for kernel in kernels[:_MOST_LISTED]]
    lines += ["  ..."] * (len(kernels) > _MOST_LISTED)
    converts = any(kernel.dtypes or kernel.accepts for kernel in kernels)
    way_out = "Convert with .astype(...), or register" if converts else "Register"
    return DeclinedError(
        "\n".join([f"{op.name}: every kernel for {backend} declined this call{where}:", *lines])
        + f"\n{way_out} one that takes it, with tdispatch.library.impl({op.name!r}, {backend!r})"
    )


def _why_not(kernel: Registration, dtype: Any) -> str:
    if kernel.accepts:
        return f"takes {kernel.accepts}"
    if kernel.dtypes is None:
        return "returned NotImplemented"
    takes = f"takes {', '.join(map(str, kernel.dtypes))}"
    return f"{takes}, and returned NotImplemented" if kernel.takes(dtype) else takes


def _none_registered(resolver: Resolver, backend: str) -> MissingKernelError:
    name, keys, entries = resolver.op.name, resolver.keys_with_kernels(), resolver.backends[backend]
    listed = ", ".join(keys[:_MOST_LISTED]) + ", ..." * (len(keys) > _MOST_LISTED)
    has = f"It has kernels for {listed}" if keys else "It has no kernels at all"
    if backend == "Meta":
        way_out = (
            "If its result's shape does not depend on values, give it a shape function with "
            f"tdispatch.library.register_fake({name!r}, fn)"
        )
    else:
        way_out = f"Register one with tdispatch.library.impl({name!r}, {backend!r})(fn)"
    why = entries.why_missing(resolver.op)
    if advice := entries.way_out() or (why and "move the tensors with .to_device('cpu')"):
        way_out = f"{way_out}, or {advice}"
    why = why and f": {why}"
    return MissingKernelError(f"{name} has no kernel for {backend}{why}. {has}. {way_out}")
