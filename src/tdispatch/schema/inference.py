"""A schema from a function's annotations."""

import collections.abc
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tdispatch.errors import SchemaError
from tdispatch.schema.annotations import OWN_TYPES, is_array_type, signature_of, split
from tdispatch.schema.model import format_default
from tdispatch.schema.parser import parse_schema

_PLAIN: dict[object, str] = {
    bool: "bool",
    np.bool: "bool",  # what `bool` means after `from tdispatch import *`
    int: "int",
    float: "float",
    complex: "complex",
    str: "str",
    np.dtype: "ScalarType",
}
_SUPPORTED = (
    "Tensor, an array type, bool, int, float, complex, str, int | float, np.dtype, Device, "
    "and lists and optionals of these"
)


def infer_schema(
    prototype_function: Callable[..., object],
    /,
    *,
    mutates_args: Iterable[str] | str = (),
    op_name: str | None = None,
    tags: object = (),
) -> str:
    """The schema that a function's annotations spell, as text.

    ``mutates_args`` names the arguments that it writes; ``"unknown"`` means every tensor.
    ``tags`` is PyTorch's, and is ignored.
    """
    label = getattr(prototype_function, "__name__", repr(prototype_function))
    signature = signature_of(prototype_function)
    if signature is None:
        raise SchemaError(f"{label} has no signature to infer a schema from: pass schema=")
    try:
        text = f"({_arguments(signature, mutates_args)}) -> {_returns(signature)}"
        parse_schema((op_name or "op") + text)
    except SchemaError as error:
        raise SchemaError(f"can't infer a schema for {label}: {error}") from None
    return (op_name or "") + text


def _arguments(signature: inspect.Signature, mutates_args: Iterable[str] | str) -> str:
    all_written = mutates_args == "unknown"
    if isinstance(mutates_args, str):
        mutates_args = () if all_written else (mutates_args,)
    written = set(mutates_args)
    if unknown := sorted(written - set(signature.parameters)):
        raise SchemaError(f"mutates_args names {unknown[0]!r}, which is not an argument")
    parts = []
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise SchemaError(f"a schema has no '{parameter}': name each argument, or use a list")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        type_ = _type(parameter.annotation, f"argument '{name}'")
        if name in written and not type_.startswith("Tensor"):
            raise SchemaError(f"mutates_args names '{name}', which is {type_} and not a tensor")
        if name in written or all_written:
            type_ = type_.replace("Tensor", f"Tensor(a{position}!)")
        parts.append(f"{type_} {name}{_default(parameter)}")
    return ", ".join(parts)


def _default(parameter: inspect.Parameter) -> str:
    value = parameter.default
    if value is parameter.empty:
        return ""
    if isinstance(value, np.dtype | type):
        return f"={np.dtype(value).name}"
    if isinstance(value, np.generic):
        value = value.item()
    return f"={format_default(str(value) if type(value) in OWN_TYPES else value)}"


def _returns(signature: inspect.Signature) -> str:
    annotation = signature.return_annotation
    if annotation is None or annotation is types.NoneType:
        return "()"
    cls, parameters = split(annotation)
    if cls is tuple and len(parameters) > 1 and ... not in parameters:
        return f"({', '.join(_type(item, 'a result') for item in parameters)})"
    return _type(annotation, "the result")


def _type(annotation: Any, what: str) -> str:
    if annotation is inspect.Parameter.empty:
        raise SchemaError(f"{what} has no annotation. Annotate it, or pass schema=")
    cls, parameters = split(annotation)
    is_sequence = cls in (list, collections.abc.Sequence) and bool(parameters)
    if cls is types.UnionType:
        members = {_type(item, what) for item in parameters if item is not types.NoneType}
        optional = "?" * (types.NoneType in parameters)
        if len(members) == 1:
            return members.pop() + optional
        if members <= {"bool", "int", "float", "complex"}:
            return "Scalar" + optional
    elif is_array_type(cls):
        return "Tensor"
    elif is_sequence or (cls is tuple and parameters[1:] == (...,)):
        return _type(parameters[0], what) + "[]"
    elif cls is tuple and len(set(parameters)) == 1:
        return f"{_type(parameters[0], what)}[{len(parameters)}]"
    elif isinstance(cls, type) and (name := _PLAIN.get(cls) or OWN_TYPES.get(cls)):
        return name
    elif cls is np.random.Generator:
        return "Generator"
    elif isinstance(annotation, str):
        raise SchemaError(
            f"{what} is annotated {annotation!r}, which can't be evaluated in its module. "
            "Import its names there, or pass schema="
        )
    raise SchemaError(f"{what} is annotated {annotation!r}. Supported are: {_SUPPORTED}")
