"""`Library.load_yaml`: declarations checked against each other, then registered all or none."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tdispatch.errors import RegistrationError, did_you_mean
from tdispatch.library import keys, registry
from tdispatch.library.forms import join_forms, register_fill, register_rule
from tdispatch.library.kernels import registration_of
from tdispatch.library.registry import Registrar
from tdispatch.library.sources import Source
from tdispatch.library.yaml.declarations import Declaration, read_declarations
from tdispatch.schema import Argument, Schema
from tdispatch.schema.model import out_names, writes

# At these keys the kernel of a structured `out` form serves every form.
STRUCTURED_KEYS = ("CPU", "CUDA", "MPS", "XPU", "MTIA")


def load(lib: Registrar, path: str | os.PathLike[str], kernels: object, strict: bool) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"load_yaml expects the path of a file, got {type(path).__name__}")
    if kernels is None or isinstance(kernels, str | list | tuple | set):
        raise TypeError(
            f"load_yaml expects a module or a mapping of kernels, got {type(kernels).__name__}"
        )
    declared = _by_name(read_declarations(os.fsdecode(path), lib.ns))
    delegates = _delegates(declared)
    loader = _Loader(lib, kernels, strict, {each.schema.name for each in declared.values()})

    def add() -> None:
        for declaration in declared.values():
            loader.at(declaration, declaration.line, partial(lib.define, declaration.schema))
        for name, forms in delegates.items():
            loader.add_structured(declared[name], forms)
        for declaration in declared.values():  # last, so that a form's own kernel is the newest
            loader.add_plain(declaration)

    lib._atomically(add)


def _by_name(declarations: list[Declaration]) -> dict[str, Declaration]:
    found: dict[str, Declaration] = {}
    for declaration in declarations:
        if first := found.get(declaration.schema.full_name):
            raise declaration.refusal(
                f"it is already declared on line {first.line}. Give one of them an overload name"
            )
        found[declaration.schema.full_name] = declaration
    return found


def _delegates(declared: dict[str, Declaration]) -> dict[str, list[Declaration]]:
    """For each structured `out` form, the forms that delegate to it, the functional one first."""
    found: dict[str, list[Declaration]] = {}
    for name, declaration in declared.items():
        if declaration.structured:
            _check_out_form(declaration)
            found[name] = []
    for declaration in declared.values():
        if declaration.delegate:
            name, line = declaration.delegate
            if name not in found:
                why = "has no 'structured: True'" if name in declared else "is not in this file"
                hint = "" if name in declared else did_you_mean(name, found)
                raise declaration.refusal(f"it delegates to {name}, which {why}.{hint}", line)
            _check_delegate(declaration, declared[name], line)
            found[name].append(declaration)
    for name, forms in found.items():
        forms.sort(key=lambda form: writes(form.schema))
        if not forms or writes(forms[0].schema):
            raise declared[name].refusal(
                "it is structured, but no functional form delegates to it. Declare one with "
                f"'structured_delegate: {name.partition('::')[2]}'"
            )
    return found


def _check_out_form(declaration: Declaration) -> None:
    schema = declaration.schema
    outs = [argument for argument in schema.arguments if argument.is_out]
    inputs = schema.arguments[: len(schema.arguments) - len(outs)]
    returned = [schema.aliased_argument(result) for result in schema.returns]
    if (
        not outs
        or any(argument.alias_info for argument in inputs)
        or any(value.type != "Tensor" for value in (*outs, *schema.returns))
        or returned not in ([], list(range(len(inputs), len(schema.arguments))))
    ):
        raise declaration.refusal(
            "only an out form can be structured: one that ends '*, Tensor(a!) out) -> Tensor(a!)', "
            "or so with several results, and writes nothing else"
        )
    if declaration.delegate:
        raise declaration.refusal("a structured form can't delegate", declaration.delegate.line)
    for key, kernel in (declaration.dispatch or {}).items():
        if key in ("Meta", keys.IMPLICIT):
            raise declaration.refusal(
                f"a structured operator can't have a {key} kernel: its shape rule serves meta, "
                "and no form is a composite",
                kernel.line,
            )


def _check_delegate(form: Declaration, target: Declaration, line: int) -> None:
    name = target.schema.full_name
    if difference := _difference(form.schema, target.schema):
        raise form.refusal(f"its signature differs from that of {name}: {difference}", line)
    for key, kernel in (form.dispatch or {}).items():
        if key in STRUCTURED_KEYS and key in (target.dispatch or {}):
            raise form.refusal(
                f"its {key} kernel comes from {name}, to which it delegates. "
                "Take one of the two out of 'dispatch'",
                kernel.line,
            )


def _difference(form: Schema, out: Schema) -> str:
    """Why `form` is neither the functional nor the in-place form of `out`; empty if it is one."""
    inputs = [argument for argument in out.arguments if not argument.is_out]
    count = len(out.arguments) - len(inputs)
    arguments: list[Argument] = list(form.arguments)
    inplace = bool(arguments) and arguments[0].is_write and not arguments[0].kwarg_only
    if form.name != (name := out.name + "_" * inplace):
        return f"the {'in-place' if inplace else 'functional'} form is named {name}"
    if inplace:
        arguments[0] = arguments[0]._replace(alias_info=None)
    if arguments != inputs:
        return f"it takes ({_listed(arguments)}), and not ({_listed(inputs)})"
    sources = [(result.type, form.aliased_argument(result)) for result in form.returns]
    returns_first = sources in ([], [("Tensor", 0)])
    if inplace and (count > 1 or inputs[0].type != "Tensor" or not returns_first):
        return "an in-place form writes one result to a Tensor that comes first, and returns that"
    if not inplace and sources != [("Tensor", None)] * count:
        return f"it must return {count} new Tensor{'s' * (count > 1)}"
    return ""


def _listed(arguments: list[Argument]) -> str:
    text = str(Schema("", "", tuple(arguments), ()))
    return text.removeprefix("(").removesuffix(") -> ()")


class _Loader:
    def __init__(self, lib: Registrar, kernels: object, strict: bool, operators: set[str]) -> None:
        self.lib, self.kernels, self.strict, self.operators = lib, kernels, strict, operators

    def at(self, declaration: Declaration, line: int, register: Callable[[], object]) -> None:
        """What this registers, or is refused, has its place in the file."""
        try:
            self.lib._on_behalf_of(Source(declaration.path, line), register)
        except (RegistrationError, ValueError) as error:  # a default may name an unknown device
            problem = str(error).removeprefix(f"{declaration.schema.full_name}: ")
            raise declaration.refusal(problem, line) from None

    def find(self, declaration: Declaration, what: str, names: list[str], line: int) -> Any:
        """The first of `names` that the kernels have. None if there is none, and that is let go."""
        for name in names:
            if isinstance(self.kernels, Mapping):
                fn = self.kernels.get(name)
            else:
                fn = getattr(self.kernels, name, None)
            if fn is not None:
                try:
                    registration_of(fn, Source(declaration.path, line))
                except TypeError as error:
                    raise declaration.refusal(f"{name!r} is its {what}: {error}", line) from None
                return fn
        if not self.strict:
            return None
        known = self.kernels if isinstance(self.kernels, Mapping) else dir(self.kernels)
        raise declaration.refusal(
            f"its {what}, {' or '.join(map(repr, dict.fromkeys(names)))}, is not among the kernels."
            f"{did_you_mean(names[-1], map(str, known))} With strict=False it is left out",
            line,
        )

    def add_structured(self, out: Declaration, delegates: list[Declaration]) -> None:
        short = out.schema.name.partition("::")[2]
        names = [f"{stem}_meta" for stem in self.stems(out.schema, short)]
        rule = self.find(out, "shape rule", names, out.line)
        if rule is None:
            return
        *others, last = [registry.operators[form.schema.full_name] for form in (*delegates, out)]
        forms = join_forms(last, others, rule)
        self.at(out, out.line, partial(register_rule, self.lib, forms))
        for key, (name, line) in (out.dispatch or {}).items():
            fn = self.find(out, f"{key} kernel", [name], line) if key in STRUCTURED_KEYS else None
            if fn is not None:
                fill = registration_of(fn, Source(out.path, line))
                self.at(out, line, partial(register_fill, self.lib, forms, key, fill))

    def add_plain(self, declaration: Declaration) -> None:
        schema, dispatch = declaration.schema, declaration.dispatch
        if dispatch is None and not (declaration.structured or declaration.delegate):
            is_out = bool(out_names(schema))
            names = self.stems(schema, schema.name.partition("::")[2] + "_out" * is_out)
            self.add(declaration, keys.IMPLICIT, names, declaration.line)
        for key, kernel in (dispatch or {}).items():
            if not (declaration.structured and key in STRUCTURED_KEYS):
                self.add(declaration, key, [kernel.name], kernel.line)

    def add(self, declaration: Declaration, key: str, names: list[str], line: int) -> None:
        fn = self.find(declaration, f"{key} kernel", names, line)
        if fn is not None:
            name = declaration.schema.full_name
            self.at(declaration, line, partial(self.lib.impl, name, fn, key))

    def stems(self, schema: Schema, shared: str) -> list[str]:
        """`<op>_<overload>`, unless it is another operator's name; then what overloads share."""
        own = f"{schema.name}_{schema.overload_name}"
        if not schema.overload_name or own in self.operators:
            return [shared]
        return [own.partition("::")[2], shared]
