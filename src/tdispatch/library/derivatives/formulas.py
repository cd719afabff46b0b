"""Derivative formulas: from the names of their parameters to what a node saves."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from tdispatch._core.autograd.formulas import Formula, Formulas, Need
from tdispatch._core.autograd.python_nodes import RefusingHidden
from tdispatch._core.calls.dispatch import Kernel, Operator
from tdispatch.errors import MissingDerivativeError, RegistrationError, did_you_mean
from tdispatch.library import numba_functions, registry
from tdispatch.library.registry import Registration, forms_of
from tdispatch.library.sources import Source, source_of
from tdispatch.schema import Argument, Schema
from tdispatch.schema.annotations import signature_of, wants_arrays

Slot = tuple[Need, int]
# `register_derivative`'s own keywords. None for one is its default, unless a tensor has that name.
_OPTIONS = ("lib", "arrays")


def derivative_registration(
    formulas: dict[str, Any], source: Source, arrays: bool | None
) -> Registration:
    if not formulas:
        raise TypeError("register_derivative needs a formula, as in x=lambda grad: 2 * grad")
    for name, formula in formulas.items():
        if formula is not None and (not callable(formula) or signature_of(formula) is None):
            raise TypeError(
                f"the formula for '{name}' must be a function with named parameters, or None. "
                f"Got {type(formula).__name__}"
            )
    written = filter(None, map(source_of, formulas.values()))
    names = [name for name, formula in formulas.items() if formula or name not in _OPTIONS]
    name = f"derivative for {', '.join(names or formulas)}"
    build = partial(_build, formulas, arrays, bool(registry.loading))
    return Registration(name, next(written, source), build, fn=formulas)


def is_overwritten(op: Operator, argument: Argument) -> bool:
    """Whether an argument's old value is known to have no part in the result.

    Only a structured operator promises that of its `out`. Any other kernel may add to it.
    """
    return argument.is_out and forms_of(op) is not None


def refusing_hidden(op: Operator, kernel: Kernel) -> Kernel:
    """An autograd kernel that lets no gradient get lost in an argument of type `Any`.

    The built-ins check theirs themselves.
    """
    positions = tuple(i for i, a in enumerate(op.schema.arguments) if a.type.base == "Any")
    if not positions or op.name.startswith("core::"):
        return kernel
    return RefusingHidden(kernel, positions)


def _build(formulas: dict[str, Any], arrays: bool | None, built_in: bool, op: Operator) -> Kernel:
    names = _names(op.schema)
    tensors = {a.name: i for i, a in enumerate(op.schema.arguments) if a.type.base == "Tensor"}
    built: list[Formula | None] = [None] * len(op.schema.arguments)
    for name, position in tensors.items():
        if not is_overwritten(op, op.schema.arguments[position]):
            built[position] = Formula(partial(_unknown, op.name, name), [], False)
    slots: list[Slot] = []
    for name, formula in formulas.items():
        position = tensors.get(name, tensors.get(name.removesuffix("_"), -1))
        if position < 0 and formula is None and name in _OPTIONS:
            continue
        if position < 0:
            raise RegistrationError(
                f"{op.name} has no tensor argument '{name}'.{did_you_mean(name, tensors)} "
                f"Its schema is {op.schema}"
            )
        label = f"{op.name}'s formula for '{name}'"
        built[position] = formula and _formula(label, formula, names, slots, arrays)
    return refusing_hidden(op, Formulas(op, built, slots, built_in))


def _names(schema: Schema) -> dict[str, Slot]:
    """All that a formula may name. `from_` or `grad_` reaches an argument whose name is taken."""
    names: dict[str, Slot] = {}
    for position, argument in enumerate(schema.arguments):
        names[f"{argument.name}_"] = (Need.VALUE, position)
        if argument.type.base == "Tensor":
            names[f"{argument.name}_shape"] = (Need.SHAPE, position)
            names[f"{argument.name}_dtype"] = (Need.DTYPE, position)
            names[f"{argument.name}_device"] = (Need.DEVICE, position)
    names["grads"] = (Need.GRADS, 0)
    names |= {argument.name: (Need.VALUE, i) for i, argument in enumerate(schema.arguments)}
    return names | {"grad": (Need.GRAD, 0), "result": (Need.RESULT, 0)}


def _formula(
    label: str,
    fn: Callable[..., Any],
    names: dict[str, Slot],
    slots: list[Slot],
    arrays: bool | None,
) -> Formula:
    """Adds what `fn` needs to `slots`."""
    signature = signature_of(fn)
    assert signature is not None
    parameters = list(signature.parameters.values())
    needed: list[inspect.Parameter] = []
    for parameter in parameters:
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.name in names and not variadic:
            needed.append(parameter)
        elif parameter.default is parameter.empty:
            variants = ("_", "_shape", "_dtype", "_device", "grads")
            plain = [name for name in names if not name.endswith(variants)]
            raise RegistrationError(
                f"{label} asks for '{parameter}'.{did_you_mean(parameter.name, names)} "
                f"It may name {', '.join(plain)}"
            )
    slots += [slot for slot in dict.fromkeys(names[p.name] for p in needed) if slot not in slots]
    asks_for_arrays = wants_arrays(signature) or numba_functions.takes_arrays(fn)
    fn = numba_functions.as_formula(fn)
    if needed != parameters[: len(needed)] or any(p.kind is p.KEYWORD_ONLY for p in needed):
        fn = partial(_by_name, fn, [parameter.name for parameter in needed])
    takes_arrays = asks_for_arrays if arrays is None else arrays
    return Formula(fn, [slots.index(names[parameter.name]) for parameter in needed], takes_arrays)


def _by_name(fn: Callable[..., Any], names: list[str], *values: Any) -> Any:
    return fn(**dict(zip(names, values, strict=True)))


def _unknown(op: str, argument: str) -> NoReturn:
    raise MissingDerivativeError(
        f"{op} has no derivative for '{argument}'. Give register_derivative a formula for it too, "
        f"or {argument}=None if it is not differentiable"
    )
