"""The one adapter: a backend's kernel from a portable one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tdispatch._core.adapted import Adapted, AdaptedElementwise, ViaFunctional
from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.dispatch import Kernel
from tdispatch._core.dtypes import NAMES
from tdispatch.backends.portable import Portable
from tdispatch.errors import MissingKernelError
from tdispatch.library import registry
from tdispatch.library.registry import Registration

if TYPE_CHECKING:
    from tdispatch.backends.backend import Backend
    from tdispatch.library.operators import Operator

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
        if isinstance(portable.fn, Elementwise):
            name, build = _elementwise(backend, portable.fn)
        else:
            name, build = _general(backend, op, portable.fn)
    except MissingKernelError:
        return None

    def build_form(form: Operator) -> Kernel:
        if form._forms is None or form is form._forms.others[0]:
            return build(form)
        functional = form._forms.others[0]
        return ViaFunctional(functional, build(functional), form._forms.casts)

    return Registration(f"adapter: {name}", portable.source, build_form)


def _elementwise(backend: Backend, rule: Elementwise) -> tuple[str, Callable[[Operator], Kernel]]:
    ufunc = rule.ufunc
    name = _STANDARD_NAMES.get(ufunc.__name__, ufunc.__name__)
    fn = getattr(backend.namespace, name, None) if getattr(np, name, None) is not None else None
    if fn is None or getattr(np, ufunc.__name__, None) is not ufunc:
        name, fn = ufunc.__name__, backend.namespace.from_ufunc(ufunc)
    return f"xp.{name}", lambda _op: AdaptedElementwise(backend, fn, rule, _stand_ins(name))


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


def _general(backend: Backend, op: Operator, fn: Any) -> tuple[str, Callable[[Operator], Kernel]]:
    portable = fn if isinstance(fn, Portable) else Portable(fn)
    function = portable.bound_to(backend.namespace)
    inverse = portable.inverse and partial(portable.inverse, backend.namespace)
    if backend.lazy and _shape_rule(op) is None:
        raise MissingKernelError  # its result's shape could not be known without computing

    def build(form: Operator) -> Kernel:
        names = [argument.name for argument in form.schema.arguments]
        promoted = sum(1 << names.index(name) for name in portable.promotes)
        rule = _shape_rule(form)
        kernel = rule.build(form) if rule and rule.build else None
        return Adapted(backend, function, form, kernel, promoted, inverse)

    return portable.name, build


def _shape_rule(op: Operator) -> Registration | None:
    """The first Meta kernel. An override of it is for `meta` alone."""
    return next(iter(registry.kernels.get(op.name, {}).get("Meta", ())), None)
