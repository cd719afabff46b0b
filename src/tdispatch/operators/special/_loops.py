"""A ufunc of SciPy's as a built-in: SciPy's loops give the values, and a slope the gradient.

SciPy is optional, so the schema is written out and not read from the ufunc. An operator is then
defined and listed without SciPy too, and only a call of it fails.
"""

from collections.abc import Sequence
from functools import partial, wraps
from inspect import Parameter, Signature, signature
from typing import Any, NoReturn

import numpy as np

from tdispatch._core.autograd.accurate_sums import wide
from tdispatch._core.autograd.common_formulas import conjugate
from tdispatch._core.calls.dispatch import Operator
from tdispatch._core.cpu.elementwise import Elementwise
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import MissingDerivativeError
from tdispatch.library import keys, registry
from tdispatch.library.forms import join_forms, schemas_of_forms
from tdispatch.library.operators import OverloadPacket
from tdispatch.library.registry import BROADCASTING, Registration
from tdispatch.operators._declare import Function, core, declare, define, differentiate, lib
from tdispatch.operators._scipy import from_scipy
from tdispatch.schema import parse_schema


def by_scipy(call: str, doc: str, *, results: str = "", **slopes: Function) -> OverloadPacket:
    """Declare `core::special_<name>` from a `call` such as "gammainc(a, x)".

    - `results` names them, as in "si, ci", if there are several.
    - A slope is the derivative by one argument, or a tuple with that of each result. It names the
      arguments that it needs, or `result`, and gets them in double precision. One that names `grad`
      too returns the gradient itself. Backward raises for an argument that has no slope.
    """
    name, _, listed = call.removesuffix(")").partition("(")
    arguments = listed.split(", ")
    returned = f"({_as_tensors(results)})" if results else "Tensor"
    schema = f"core::special_{name}({_as_tensors(listed)}) -> {returned}"

    def register() -> None:
        schemas = [schema] if results else schemas_of_forms(parse_schema(schema), inplace=False)
        op, *outs = forms = [define(str(each)) for each in schemas]
        try:
            kernel = Elementwise(op.name, ufunc_named(name))
        except ModuleNotFoundError:
            for form in forms:
                lib.impl(form, partial(_without_scipy, name), keys.IMPLICIT)
            return
        if outs:
            join_forms(outs[0], [op], kernel.rule, casts=True)
        loops = Registration(f"ufunc {name}", lib._source(), lambda _op: kernel, fn=kernel)
        for form in forms:
            registry.definition_of(form).batching = BROADCASTING
            for key in ("CPU", "Meta", keys.PORTABLE):
                lib.impl(form, loops, key)
        refusals = {argument: no_derivative(name, argument) for argument in arguments}
        formulas = {key: _formula(op, arguments, slopes, key) for key in slopes}
        differentiate(op, {**refusals, **formulas})

    return declare(f"special_{name}", doc, register, stacklevel=2)


def _as_tensors(names: str) -> str:
    return ", ".join(f"Tensor {name}" for name in names.split(", "))


def ufunc_named(name: str) -> np.ufunc:
    """Some public names are wrappers: `zeta` always, and many under SCIPY_ARRAY_API=1."""
    special = from_scipy("special", f"td.special.{name.removeprefix('riemann_')}")
    found = getattr(special, name, None)
    if isinstance(found, np.ufunc):
        return found
    ufunc: np.ufunc = getattr(special._ufuncs, name, None) or getattr(special._ufuncs, f"_{name}")
    return ufunc


def _without_scipy(name: str, /, *_args: Any, **_kwargs: Any) -> NoReturn:
    ufunc_named(name)
    raise ImportError(f"td.special.{name} was defined before SciPy was installed. Restart Python")


def no_derivative(name: str, argument: str) -> Function:
    """The formula for an argument that has none."""

    def refuse() -> NoReturn:
        raise MissingDerivativeError(
            f"core::special_{name} has no derivative for '{argument}'. "
            f"If {argument} is a constant, pass {argument}.detach()"
        )

    return refuse


def _formula(op: Operator, arguments: list[str], slopes: dict[str, Function], key: str) -> Function:
    slope = slopes[key]
    wanted = list(signature(slope).parameters)
    saved = [*arguments, "result"] if "result" in wanted else arguments

    @wraps(slope)
    def formula(grads: Any, *values: Tensor) -> Any:
        grads = grads if len(op.schema.returns) > 1 else [grads]
        grad = wide(next(each for each in grads if each is not None))
        named = dict(zip(saved, values, strict=True), grad=grad)
        for name in arguments:
            # An order is real even where x is not, and only an order lacks a slope.
            value = named[name] if name in slopes else core.real(named[name])
            dtype = grad.dtype if name in slopes else np.finfo(grad.dtype).dtype
            named[name] = core.astype(value, dtype, copy=False)
        if "result" in named and named["result"].dtype != grad.dtype:
            named["result"] = op(*(named[name] for name in arguments))
        with np.errstate(all="ignore"):  # SciPy's own loops are silent, at poles too
            found = slope(*(named[name] for name in wanted))
            return found if "grad" in wanted else _chained(grads, found)

    names = ["grads" if len(op.schema.returns) > 1 else "grad", *saved]
    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    vars(formula)["__signature__"] = Signature(parameters)
    return formula


def _chained(grads: Sequence[Tensor | None], slopes: Any) -> Any:
    """An unused result is left out, since 0 times its slope would be NaN at a pole."""
    pairs = zip(grads, slopes if len(grads) > 1 else [slopes], strict=True)
    first, *rest = (grad * conjugate(slope) for grad, slope in pairs if grad is not None)
    return sum(rest, first)
