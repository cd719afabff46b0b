"""The decorators that define a structured operator with all of its forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch.library import keys, numba_functions, registry
from tdispatch.library.custom_ops import define_anew, documented
from tdispatch.library.forms import join_forms, register_rule, schemas_of_forms
from tdispatch.library.libraries import Library, overload_name
from tdispatch.library.operators import get_operator
from tdispatch.library.registry import Forms, Registration
from tdispatch.library.sources import source_of
from tdispatch.library.ufuncs import note_operator
from tdispatch.schema import Schema, parse_schema

if TYPE_CHECKING:
    from tdispatch.library.static_types import Defines, Typed


def structured(
    schema: str, *, inplace: bool = False, out: str = "out", lib: Library | None = None
) -> Defines:
    """Make a shape rule an operator, with its `.out` form and, if `inplace`, the form `name_`.

    The rule checks the arguments and returns a `TensorSpec` for each result. It is the kernel on
    `meta` too. `register_kernel` then takes one kernel that fills `out` for all forms. `out` names
    that overload and its argument. For a schema with an overload name, that overload is returned.
    """
    schemas = schemas_of_forms(parse_schema(schema), inplace, out)
    name = overload_name(schemas[0].full_name)

    def decorate(rule: Callable[..., Any]) -> Any:
        if not callable(rule):
            raise TypeError(f"a shape rule must be callable, got {type(rule).__name__}")

        def define(owner: Library) -> None:
            register_rule(owner, _define_forms(owner, schemas, rule, casts=False))

        define_anew(name, [form.full_name for form in schemas], lib, define)
        return documented(name, rule)

    return decorate


def elementwise(
    name: str, ufunc: Callable[..., Any], *, lib: Library | None = None
) -> Typed[..., Any]:
    """Make a ufunc an operator with `.out` and in-place forms, run by the ufunc's own inner loops.

    Its arguments are `x`, or `x1`, `x2` and so on. Unless a built-in computes that ufunc, calling
    the ufunc on a tensor that is recorded, batched or off the CPU now reaches this operator. A
    `numba.vectorize` function counts as a ufunc, and goes on compiling for the dtypes it meets.
    """
    written = None
    if numba_functions.is_numbas(ufunc):
        written, ufunc = source_of(ufunc), numba_functions.ufunc_within(ufunc)
    name, ufunc = overload_name(name), getattr(ufunc, "__wrapped__", ufunc)
    if not isinstance(ufunc, np.ufunc):
        raise TypeError(
            f"elementwise expects a ufunc, got {type(ufunc).__name__}. "
            "For any other function use custom_op"
        )
    kernel = Elementwise(name, ufunc)
    inputs = ["x"] if ufunc.nin == 1 else [f"x{i + 1}" for i in range(ufunc.nin)]
    text = f"{name}(Tensor {', Tensor '.join(inputs)}) -> ({', '.join(['Tensor'] * ufunc.nout)})"
    schemas = schemas_of_forms(parse_schema(text), inplace=ufunc.nout == 1)

    def define(owner: Library) -> None:
        label = f"ufunc {ufunc.__name__}"
        loops = Registration(label, written or owner._source(), lambda _op: kernel, fn=kernel)
        for form in _define_forms(owner, schemas, kernel.rule, casts=True):
            registry.definition_of(form).batching = registry.BROADCASTING
            for key in ("CPU", "Meta", keys.PORTABLE):
                owner.impl(form, loops, key)
        if not registry.loading:
            note_operator(ufunc, name, owner._journal)

    define_anew(name, [form.full_name for form in schemas], lib, define)
    op: Typed[..., Any] = get_operator(name)
    return op


def _define_forms(
    lib: Library, schemas: list[Schema], rule: Callable[..., Any], casts: bool
) -> Forms:
    for schema in schemas:
        lib.define(schema)
    *others, out = [registry.operators[schema.full_name] for schema in schemas]
    return join_forms(out, others, rule, casts)
