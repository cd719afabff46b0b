"""Registration without a `Library` in hand.

Each function takes `lib=`. Without it, a registration lasts as long as its operator's definition.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from tdispatch._core.base.keys import VMAP
from tdispatch._core.base.locking import locked
from tdispatch._core.calls.result_specs import TensorSpec
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.library import keys, registry
from tdispatch.library.derivatives.formulas import derivative_registration
from tdispatch.library.forms import fills_out, register_fill
from tdispatch.library.kernels import FORWARDS_TO, Dtypes, only_for, registration_of
from tdispatch.library.libraries import Library, library_for, overload_name
from tdispatch.library.operators import Operator, OverloadPacket, get_operator
from tdispatch.library.registry import Registration

if TYPE_CHECKING:
    from tdispatch.library.held_kernels import HeldKernel

Op = str | Operator | OverloadPacket
Keys = str | Iterable[str] | None
Fn = TypeVar("Fn")


def define(qualname: str, schema: str, *, lib: Library | None = None, tags: object = ()) -> None:
    """Define an operator: `define("img::blur", "(Tensor x, int r=1) -> Tensor")`.

    Without `lib`, it is there for good. `tags` is PyTorch's, and is ignored.
    """
    name = overload_name(qualname)
    if not isinstance(schema, str):
        raise TypeError(f"a schema is a str, got {type(schema).__name__}")
    if not schema.lstrip().startswith("("):
        raise ValueError(
            f"the schema of {name} starts at its '(', without the name: got {schema!r}"
        )
    library_for(name, lib).define(name + schema)


@overload
def impl(qualname: Library, types: str, func: str | None = None) -> Callable[[Fn], Fn]: ...
@overload
def impl(
    qualname: Op,
    types: Keys,
    func: None = None,
    *,
    lib: Library | None = None,
    with_keyset: bool = False,
    arrays: bool | None = None,
    dtypes: Dtypes = None,
) -> Callable[[Fn], Fn]: ...
@overload
def impl(
    qualname: Op,
    types: Keys,
    func: Fn,
    *,
    lib: Library | None = None,
    with_keyset: bool = False,
    arrays: bool | None = None,
    dtypes: Dtypes = None,
) -> Fn: ...
def impl(
    qualname: Op | Library,
    types: Keys,
    func: Any = None,
    *,
    lib: Library | None = None,
    with_keyset: bool = False,
    arrays: bool | None = None,
    dtypes: Dtypes = None,
) -> Any:
    """Register a kernel for one overload at keys or device types. Without `func`, a decorator.

    "default" stands for every backend. `impl(lib, name, key)`, PyTorch's earlier spelling, is the
    decorator for `lib.impl`, which describes the options.
    """
    if isinstance(qualname, Library):
        lib, key = qualname, func or qualname.dispatch_key
        qualname, types, func = lib._overload_name(types), key, None
    name, targets = overload_name(qualname), keys.canonical_keys(types)

    def register(fn: Fn) -> Fn:
        owner = _owner(name, lib)

        def add() -> None:
            for key in targets:
                owner.impl(name, fn, key, with_keyset=with_keyset, arrays=arrays, dtypes=dtypes)

        owner._atomically(add)
        return fn

    return register if func is None else register(func)


@overload
def register_kernel(
    op: Op,
    device_types: Keys,
    func: None = None,
    /,
    *,
    lib: Library | None = None,
    arrays: bool | None = None,
    dtypes: Dtypes = None,
) -> Callable[[Fn], Fn]: ...
@overload
def register_kernel(
    op: Op,
    device_types: Keys,
    func: Fn,
    /,
    *,
    lib: Library | None = None,
    arrays: bool | None = None,
    dtypes: Dtypes = None,
) -> Fn: ...
def register_kernel(
    op: Op,
    device_types: Keys,
    func: Any = None,
    /,
    *,
    lib: Library | None = None,
    arrays: bool | None = None,
    dtypes: Dtypes = None,
) -> Any:
    """Register a kernel for some device types, or for all with None. Without `func`, a decorator.

    On a structured operator, a kernel that takes `out` serves every form. With `dtypes` it gets
    only the calls whose first tensor has one of them.
    """
    name, targets = overload_name(op), keys.canonical_keys(device_types)

    def register(fn: Fn) -> Fn:
        owner, defined = _owner(name, lib), registry.find(name)
        forms = defined and registry.forms_of(defined)
        if not forms or not fills_out(fn, forms):
            impl(name, targets, fn, lib=owner, arrays=arrays, dtypes=dtypes)
            return fn

        def add() -> None:
            for key in targets:
                fill = only_for(registration_of(fn, owner._source(), arrays=arrays), dtypes)
                register_fill(owner, forms, key, fill)

        owner._atomically(add)
        return fn

    return register if func is None else register(func)


@overload
def register_fake(
    op: Op, func: None = None, /, *, lib: Library | None = None, allow_override: bool = True
) -> Callable[[Fn], Fn]: ...
@overload
def register_fake(
    op: Op, func: Fn, /, *, lib: Library | None = None, allow_override: bool = True
) -> Fn: ...
def register_fake(
    op: Op, func: Any = None, /, *, lib: Library | None = None, allow_override: bool = True
) -> Any:
    """Register the shape function: the kernel for `meta`. Without `func`, a decorator.

    It returns tensors, of which only shape and dtype count, or `TensorSpec`s.
    """
    name = overload_name(op)

    def register(fn: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(fn):
            raise TypeError(f"a shape function must be callable, got {type(fn).__name__}")

        @wraps(fn)
        def fake(*args: Any, **kwargs: Any) -> Any:
            return _without_data(fn(*args, **kwargs))

        vars(fake)[FORWARDS_TO] = fn
        _owner(name, lib).impl(name, fake, "Meta", allow_override=allow_override, arrays=False)
        return fn

    return register if func is None else register(func)


def register_autograd(
    op: Op,
    backward: Callable[..., Any],
    /,
    *,
    setup_context: Callable[..., Any] | None = None,
    lib: Library | None = None,
    arrays: bool | None = None,
) -> None:
    """Register a backward function, as in PyTorch.

    `setup_context(ctx, inputs, output)` saves what `backward(ctx, *grads)` needs. It also gets
    `keyword_only_inputs` if the schema has such. `backward` returns one gradient for each input,
    and may leave out trailing ones that have a default and hold no tensor.
    """
    with locked():  # so that no child is forked with half a module
        from tdispatch.library.derivatives.backward_functions import backward_registration

    name = overload_name(op)
    owner = _owner(name, lib)
    registration = backward_registration(backward, setup_context, owner._source(), arrays)
    _register_at_autograd(name, registration, owner)


def register_derivative(op: Op, /, **formulas: Any) -> None:
    """Register a formula for each differentiable argument: `x=lambda grad, x: grad * cos(x)`.

    A formula names what it needs among `grad`, `result`, the operator's arguments, `<arg>_shape`,
    `<arg>_dtype` and `<arg>_device`, and only that is saved. Broadcasting and promotion are undone
    for it. None declares an argument not differentiable; one that is left out raises in backward.
    `lib=` and `arrays=` are as for `register_kernel`.
    """
    # An argument may have either name too, so the value decides.
    lib = formulas.pop("lib") if isinstance(formulas.get("lib"), Library) else None
    arrays = formulas.pop("arrays") if isinstance(formulas.get("arrays"), bool) else None
    name = overload_name(op)
    owner = _owner(name, lib)
    registration = derivative_registration(formulas, owner._source(), arrays)
    _register_at_autograd(name, registration, owner)


@overload
def register_vmap(
    op: Op, func: None = None, /, *, lib: Library | None = None
) -> Callable[[Fn], Fn]: ...
@overload
def register_vmap(op: Op, func: Fn, /, *, lib: Library | None = None) -> Fn: ...
def register_vmap(op: Op, func: Any = None, /, *, lib: Library | None = None) -> Any:
    """Register a batching rule, as in PyTorch. Without `func`, a decorator.

    `func(info, in_dims, *args, **kwargs)` gets all the examples at once. `info.batch_size` counts
    them, and `in_dims` has for each positional argument its batch axis or None. It returns
    `(result, out_dims)`, with the same for each result.
    """
    with locked():  # so that no child is forked with half a module
        from tdispatch.library.batching import users_registration

    name = overload_name(op)

    def register(fn: Callable[..., Any]) -> Callable[..., Any]:
        owner = _owner(name, lib)
        rule = users_registration(fn, owner._source())
        owner._atomically(lambda: registry.add_kernel(name, VMAP, rule, owner._journal))
        return fn

    return register if func is None else register(func)


def get_kernel(op: Op, dispatch_key: str) -> HeldKernel:
    """The kernel that an operator has at a key now, as in PyTorch: for an override to call.

    `call_boxed(keyset, *args, **kwargs)` runs it, whatever is registered or closed meanwhile.
    """
    with locked():
        from tdispatch.library.held_kernels import HeldKernel

        key, name = keys.canonical_key(dispatch_key), overload_name(op)
        return HeldKernel(get_operator(name if "." in name else f"{name}.default"), key)


def _owner(name: str, lib: Library | None) -> Library:
    if lib is not None:
        return library_for(name, lib)
    op = registry.find(name)
    return library_for(name, registry.definition_of(op).library) if op else Library("_", "IMPL")


def _register_at_autograd(name: str, registration: Registration, owner: Library) -> None:
    def add() -> None:
        op = registry.find(name)
        if op is None:
            owner.impl(name, registration, keys.AUTOGRAD)
            return
        for form in registry.forms_of(op) or [op]:
            assert registration.build is not None
            registration.build(form)  # to refuse now what does not fit the schema
            owner.impl(form, registration, keys.AUTOGRAD)

    owner._atomically(add)


def _without_data(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_without_data(item) for item in value]
    if isinstance(value, np.ndarray) or (isinstance(value, Tensor) and value.device != "meta"):
        return TensorSpec(value.shape, value.dtype)
    return value
