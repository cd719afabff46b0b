"""The one adapter: a backend's kernel from a portable one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.adapter.elementwise import AdaptedElementwise, IntoTarget
from tdispatch._core.adapter.generated import Generated, GeneratedInto
from tdispatch._core.adapter.portable_kernel import Adapted
from tdispatch._core.adapter.standard_index import set_in_place
from tdispatch._core.adapter.wrappers import OrElse, ViaFunctional
from tdispatch._core.base.dtypes import NAMES
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.kernels.mixed_calls import FromHost
from tdispatch.backends.array_api.portable import Portable
from tdispatch.backends.array_api.ufuncs import FORMULAS
from tdispatch.backends.backend import Backend
from tdispatch.errors import MissingKernelError
from tdispatch.library import registry
from tdispatch.library.keys import PORTABLE
from tdispatch.library.registry import Registration
from tdispatch.library.rows import last_resort

Builder = tuple[str, Callable[[Operator], Kernel]]  # a name, and what makes the kernel

# The standard's name for a ufunc of NumPy's, where the two differ.
_STANDARD_NAMES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "absolute": "abs",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
    "power": "pow",
    "rint": "round",
}


def adapt(backend: Backend, op: Operator, portable: Registration) -> Registration | None:
    """None if the library lacks what this operator needs."""
    try:
        name, build = _adapted(backend, op, portable)
    except MissingKernelError:
        return None

    def build_form(form: Operator) -> Kernel:
        forms = registry.forms_of(form)
        functional = form if forms is None else forms.functional
        direct, fallback = build(functional), registry.fallbacks.get(backend.name)
        if isinstance(direct, Generated) and portable.built_in and backend.generator:
            backend.generator.steps[form] = direct if fallback is None else None
        kernel = OrElse(direct, fallback and last_resort(functional, fallback))
        if forms is None or form is functional:
            return kernel
        general = ViaFunctional(functional, kernel, forms.casts)
        if isinstance(direct, Generated):
            return GeneratedInto(direct, general, forms.casts)
        if isinstance(direct, AdaptedElementwise) and _takes_out(backend, portable.fn):
            return IntoTarget(direct, general)
        return general

    def build_mixing(form: Operator) -> Kernel:
        return FromHost(build_form(form))

    builder = build_mixing if backend.mixes_with_cpu else build_form
    return Registration(f"adapter: {name}", portable.source, builder)


def why_missing(backend: Backend, op: Operator) -> str:
    """Why the adapter gave this operator no kernel, if it had a portable one."""
    try:
        for portable in registry.kernels.get(op.name, {}).get(PORTABLE, ())[-1:]:
            _adapted(backend, op, portable)
    except MissingKernelError as error:
        return str(error)
    return ""


def _adapted(backend: Backend, op: Operator, portable: Registration) -> Builder:
    if (generated := _generated(backend, op, portable)) is not None:
        return generated
    if isinstance(portable.fn, Elementwise):
        name, fn = _function_for(backend, portable.fn.ufunc)
        return f"xp.{name}", lambda _: AdaptedElementwise(
            backend, fn, portable.fn, _stand_ins(name)
        )
    return _general(backend, op, portable.fn)


def _generated(backend: Backend, op: Operator, portable: Registration) -> Builder | None:
    generator, fn = backend.generator, portable.fn
    if generator is None:
        return None
    if isinstance(fn, Elementwise) and (formula := generator.for_ufunc(fn.ufunc)):
        return f"generated {formula.name}", lambda form: Generated(backend, formula, form, fn, 0)
    if portable.built_in and (formula := generator.formulas.get(op.name)):
        promoted = _mask(op, fn.promotes or ("x",))
        return f"generated {formula.name}", lambda form: Generated(
            backend, formula, form, _built_rule(form), promoted
        )
    if portable.built_in and (function := generator.functions.get(op.name)):
        promoted = _mask(op, fn.promotes)
        return function.__name__, lambda form: Adapted(
            backend, function, form, _built_rule(form), promoted, None, False, True
        )
    return None


def _function_for(backend: Backend, ufunc: np.ufunc) -> tuple[str, Callable[..., Any]]:
    name = _STANDARD_NAMES.get(ufunc.__name__, ufunc.__name__)
    is_numpys = getattr(np, ufunc.__name__, None) is ufunc
    is_promised = ufunc not in FORMULAS or backend.namespace.has_numpys(name)
    if is_numpys and is_promised and hasattr(backend.namespace, name):
        return name, getattr(backend.namespace, name)
    return ufunc.__name__, backend.namespace.from_ufunc(ufunc)


def _takes_out(backend: Backend, rule: Elementwise) -> bool:
    return backend.aliases and hasattr(_function_for(backend, rule.ufunc)[1], "nin")


def _stand_ins(name: str) -> dict[np.dtype[Any], np.dtype[Any]]:
    """NumPy has loops for dtypes on which the standard does not define this function."""
    if name.startswith("logical_"):
        pairs = dict.fromkeys(NAMES, "bool")
    elif name == "reciprocal":
        pairs = {dtype: "float32" for dtype in NAMES if "int" in dtype}
    elif name == "signbit":
        pairs = {"float16": "float32"}
    else:
        pairs = {} if name.startswith(("bitwise_", "equal", "not_equal")) else {"bool": "int8"}
    return {np.dtype(dtype): np.dtype(stand_in) for dtype, stand_in in pairs.items()}


def _general(backend: Backend, op: Operator, fn: Any) -> Builder:
    portable = fn if isinstance(fn, Portable) else Portable(fn)
    function = portable.bound_to(backend.namespace)
    inverse = portable.inverse and partial(portable.inverse, backend.namespace)
    if backend.lazy and _shape_rule(op) is None:
        raise MissingKernelError(
            f"{backend.name} is lazy, and the shape of this result depends on values"
        )
    indexes = portable.fn in ("get_at", "put_at")
    if inverse and not indexes and backend.set_at is set_in_place and not backend.is_ndarray:
        inverse = partial(_apart, backend.namespace.duplicate, inverse)

    casts = indexes and backend.generator is not None

    def build(form: Operator) -> Kernel:
        rule, promoted = _built_rule(form), _mask(form, portable.promotes)
        return Adapted(backend, function, form, rule, promoted, inverse, indexes, casts)

    return portable.name, build


def _apart(
    duplicate: Callable[[Any], Any], inverse: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    """A base's new value may be the library's view of that base, which it could not assign."""
    return duplicate(inverse(*args, **kwargs))


def _mask(op: Operator, chosen: tuple[str, ...]) -> int:
    names = [argument.name for argument in op.schema.arguments]
    return sum(1 << names.index(name) for name in chosen)


def _built_rule(op: Operator) -> Any:
    rule = _shape_rule(op)
    return rule and last_resort(op, rule)


def _shape_rule(op: Operator) -> Registration | None:
    """The first Meta kernel. An override of it is for `meta` alone."""
    return next(iter(registry.kernels.get(op.name, {}).get("Meta", ())), None)
