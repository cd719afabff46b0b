"""The forms of a structured operator: functional, `out=` and in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch._core.kernels.structured import StructuredKernel
from tdispatch.errors import RegistrationError
from tdispatch.library import keys, numba_functions
from tdispatch.library.kernels import registration_of
from tdispatch.library.registry import Forms, Registrar, Registration, definition_of, forms_of
from tdispatch.library.sources import name_of, source_of
from tdispatch.schema import AliasInfo, Argument, Schema, Type, parse_schema
from tdispatch.schema.annotations import signature_of
from tdispatch.schema.model import has_tensors, out_names


def join_forms(
    out: Operator, others: list[Operator], rule: Callable[..., Any], casts: bool = False
) -> Forms:
    """Make these operators the forms of one."""
    forms = Forms(out, others, rule, casts)
    for form in forms:
        definition_of(form).forms = forms
    return forms


def fills_out(fn: Any, forms: Forms) -> bool:
    """Whether `fn` is a kernel for the `out` form, as far as its signature tells."""
    signature = signature_of(fn)
    if signature is None or isinstance(fn, np.ufunc):
        return True
    if numba_functions.fills_out(fn, forms.out.schema):
        return True
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    return takes_any or any(name in signature.parameters for name in out_names(forms.out.schema))


def register_rule(lib: Registrar, forms: Forms) -> None:
    rule = Registration(name_of(forms.rule), source_of(forms.rule) or lib._source(), None)
    for form in forms:
        lib.impl(form, rule._replace(build=lambda op: _kernel(forms, op, None)), "Meta")


def register_fill(lib: Registrar, forms: Forms, key: str, fill: Registration) -> None:
    """Register `fill`, a kernel for the `out` form, at one key on every form."""
    if isinstance(fill.fn, np.ufunc):
        by_position = partial(_with_outs_by_position, fill.fn)
        fill = fill._replace(build=registration_of(by_position, fill.source, arrays=True).build)
    build = fill.build
    if build is None or key == "Meta" or not (keys.is_backend_key(key) or key == keys.EXPLICIT):
        raise RegistrationError(
            f"{forms.out.schema.name} is structured: a kernel that fills `out` is for a backend "
            f"with data, not {key}. Use impl to give one form a kernel there"
        )
    if fill.accepts and not has_tensors(forms.functional.schema):  # a native one's first is `out`
        fill = fill._replace(dtypes=None)
    for form in forms:
        lib.impl(form, fill._replace(build=lambda op: _kernel(forms, op, build(forms.out))), key)


def _kernel(forms: Forms, op: Operator, fill: Kernel | None) -> Kernel:
    if forms_of(op) is not forms:
        raise RegistrationError(f"{op.name} was defined anew since this kernel was registered")
    return StructuredKernel(forms.rule, fill, forms.out, forms.casts)


def _with_outs_by_position(ufunc: np.ufunc, /, *args: Any, **outs: Any) -> None:
    """A ufunc knows its outs by no other name than `out`."""
    ufunc(*args, *outs.values())


def schemas_of_forms(functional: Schema, inplace: bool, out_name: str = "out") -> list[Schema]:
    """The functional schema, its in-place one if wanted, and last its `out` one."""
    name, arguments, returns = functional.full_name, functional.arguments, functional.returns
    if not isinstance(out_name, str):
        raise TypeError(f"{name}: `out` is a name, got {type(out_name).__name__}")
    if not (out_name.isidentifier() and out_name.isascii()):
        raise ValueError(f"{name}: `out` is ASCII letters, digits and _, got {out_name!r}")
    if not returns or any(result.type != "Tensor" for result in returns):
        raise RegistrationError(f"{name} can't be structured: its results must be Tensors")
    if any(argument.alias_info for argument in (*arguments, *returns)):
        raise RegistrationError(
            f"{name} can't be structured: give the functional form, which aliases nothing"
        )
    marks = [AliasInfo((chr(ord("a") + i % 26) * (1 + i // 26),), (), True) for i in range(64)]
    results = tuple(r._replace(alias_info=mark) for r, mark in zip(returns, marks, strict=False))
    schemas = [functional]
    if inplace:
        has_target = arguments and arguments[0].type == "Tensor" and not arguments[0].kwarg_only
        if len(returns) > 1 or not has_target:
            raise RegistrationError(
                f"{name} has no in-place form: that needs one result, and a Tensor first"
            )
        written = (arguments[0]._replace(alias_info=marks[0]), *arguments[1:])
        schemas.append(Schema(functional.name + "_", functional.overload_name, written, results))
    names = [result.name or f"out{i}" for i, result in enumerate(returns)]
    outs = [
        Argument(out, Type("Tensor"), kwarg_only=True, alias_info=mark)
        for out, mark in zip([out_name] if len(returns) == 1 else names, marks, strict=False)
    ]
    overload = f"{functional.overload_name}_{out_name}".removeprefix("_")
    schemas.append(Schema(functional.name, overload, (*arguments, *outs), results))
    return [parse_schema(str(schema)) for schema in schemas]  # which refuses a name used twice
