"""Reading a function's annotations, also where they are strings."""

import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

# The classes of tdispatch's own that stand for a schema type; `library` enters them.
OWN_TYPES: dict[object, str] = {}
# The array classes of the backends, which `backends` enters.
ARRAY_TYPES: list[type] = [np.ndarray]
_FROM_TYPING = ("List", "Optional", "Sequence", "Tuple", "Union")
_ANY_NDARRAY = r"[\w.]*\b(?:ndarray|NDArray)\b(?:\[[^][]*\])?"


def written_signature(fn: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    """`inspect.signature`, with a string for each annotation that Python 3.14 fails to evaluate."""
    read = partial(inspect.signature, fn, follow_wrapped=follow_wrapped)
    try:
        return read()
    except (NameError, AttributeError, TypeError):
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            known = read(annotation_format=Format.FORWARDREF)
            return _completed(known, read(annotation_format=Format.STRING))
        raise


def _completed(known: inspect.Signature, texts: inspect.Signature) -> inspect.Signature:
    parameters = [
        texts.parameters[name] if _is_unfinished(parameter.annotation) else parameter
        for name, parameter in known.parameters.items()
    ]
    returns = (texts if _is_unfinished(known.return_annotation) else known).return_annotation
    return known.replace(parameters=parameters, return_annotation=returns)


def _is_unfinished(annotation: object) -> bool:
    parts = typing.get_args(annotation)
    return isinstance(annotation, typing.ForwardRef) or any(map(_is_unfinished, parts))


def signature_of(fn: Callable[..., object]) -> inspect.Signature | None:
    """The signature with its annotations evaluated, or None where ``fn`` has none to read.

    An annotation that can't be evaluated stays a string.
    """
    try:
        signature = written_signature(fn)
    except (TypeError, ValueError):
        return None
    parameters = [
        parameter.replace(annotation=_evaluate(parameter.annotation, fn))
        if isinstance(parameter.annotation, str)
        else parameter
        for parameter in signature.parameters.values()
    ]
    returns = _evaluate(signature.return_annotation, fn)
    return signature.replace(parameters=parameters, return_annotation=returns)


def written_function(fn: Any) -> Any:
    """The function that someone wrote, through `functools.partial` and `functools.wraps`."""
    return inspect.unwrap(fn.func if isinstance(fn, partial) else fn)


def _evaluate(annotation: Any, fn: Any) -> Any:
    if not isinstance(annotation, str):
        return annotation
    fn = written_function(fn)
    module = sys.modules.get(getattr(fn, "__module__", ""))
    scope = getattr(fn, "__globals__", vars(module) if module else {})
    # Names that were local to a function, or imported only for a type checker, are not there now.
    # The usual ones still mean the same.
    ours = sys.modules["tdispatch"]
    usual: dict[str, Any] = {"np": np, "numpy": np, "td": ours, "tdispatch": ours}
    usual |= {name: getattr(typing, name) for name in _FROM_TYPING}
    usual |= {cls.__name__: cls for cls in (*ARRAY_TYPES, *OWN_TYPES) if isinstance(cls, type)}
    for _ in range(2):  # a quoted annotation is quoted again by `from __future__`
        if isinstance(annotation, str):
            annotation = _value_of(annotation, usual | scope)
        if isinstance(annotation, str):
            annotation = _value_of(annotation, usual | scope | _locals_around(fn))
    return annotation


def _locals_around(fn: Any) -> dict[str, Any]:
    """The variables of the function that defined `fn`, if that one is still running."""
    code = getattr(fn, "__code__", None)
    frame = inspect.currentframe() if code else None
    while frame is not None:
        if any(constant is code for constant in frame.f_code.co_consts):
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}


def _value_of(text: str, scope: dict[str, Any]) -> Any:
    """Where `cupy.ndarray` or the like can't be looked up, it is still known to be an array."""
    for spelling in (text, re.sub(_ANY_NDARRAY, "_ndarray", text)):
        try:
            return eval(spelling, scope | {"_ndarray": np.ndarray})
        except (NameError, AttributeError, SyntaxError, TypeError):
            continue
    return text


def split(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """An annotation's class and its parameters. Every union's class is `types.UnionType`."""
    origin, parameters = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return split(parameters[0])
    if isinstance(annotation, typing.NewType):
        return split(annotation.__supertype__)
    if origin is typing.Union:
        return types.UnionType, parameters
    origin = annotation if origin is None else origin
    if type(origin).__name__ == "TypeAliasType":  # `type X = ...`, as NumPy's NDArray may be
        return split(origin.__value__)
    return origin, parameters


def is_array_type(cls: object) -> bool:
    """Whether ``cls`` is an array library's class, of a registered backend or a future one."""
    if not isinstance(cls, type) or cls in OWN_TYPES or issubclass(cls, np.generic):
        return False
    return issubclass(cls, tuple(ARRAY_TYPES)) or (hasattr(cls, "shape") and hasattr(cls, "dtype"))


def classes_in(annotation: Any) -> Iterator[Any]:
    """Every class that an annotation mentions, through unions and containers."""
    cls, parameters = split(annotation)
    yield cls
    if not is_array_type(cls):
        for parameter in parameters:
            yield from classes_in(parameter)


def wants_arrays(signature: inspect.Signature | None) -> bool:
    """Whether a function asks, by its annotations, for the backend's arrays and not Tensors."""
    if signature is None:
        return False
    return any(mentions_arrays(parameter.annotation) for parameter in signature.parameters.values())


def mentions_arrays(annotation: Any) -> bool:
    return any(map(is_array_type, classes_in(annotation)))
