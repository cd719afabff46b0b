"""One call of an operator, to be made again and again on fresh copies of its arguments."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.base.keys import Device
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.calls.dispatch import Operator
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.copying import clone
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.errors import MissingDtypeError, MissingKernelError, OpCheckError
from tdispatch.library import registry
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import map_leaves
from tdispatch.schema.model import out_names, writes
from tdispatch.testing.cases import built_in_names, case_for
from tdispatch.testing.samples import Case
from tdispatch.tools.overloads import select_overload

_built_ins = cache(built_in_names)


class Trial:
    """`expected` has what the call gives, as `outputs` names it."""

    def __init__(
        self,
        op: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        rtol: float | None,
        atol: float | None,
    ) -> None:
        self.op, self.values, keyset = select_overload(op, args, kwargs)
        self.arguments, self.backend = self.op.schema.arguments, list(keyset)[-1]
        self.rtol, self.atol = rtol, atol
        self.out_forms, self.other_forms = _forms(self.op)
        # A built-in's samples say where it is defined, and which of its results are not unique.
        space, _, name = self.op.schema.name.partition("::")
        is_built_in = space == "core" and name in _built_ins()
        self.case: Case | None = case_for(name) if is_built_in else None
        if self.op.name == "core::concatenate" and kwargs.get("dtype") is not None:
            self.out_forms = []  # as in NumPy, it takes one of the two
        self.expected = self.outputs(self.op, self.fresh())  # a call that fails, fails here
        self.results = tensors_in(list(self.expected.values()))
        self.has_values = self.backend != "Meta" and self._repeats()

    def _repeats(self) -> bool:
        """Whether the call gives the same again. If it is random, no values can be compared."""
        if self.case is not None:
            return not self.case.unset
        again = tensors_in(list(self.outputs(self.op, self.fresh()).values()))
        same_forms = list(map(_form, again)) == list(map(_form, self.results))
        return same_forms and not any(map(self._difference, again, self.results))

    def fresh(self, change: Callable[[Tensor], Any] = clone) -> list[Any]:
        """The arguments with each tensor replaced by a copy, or by what `change` makes of it."""

        def replace(value: Any) -> Any:
            return change(leaves.detach(value)) if isinstance(value, Tensor) else value

        return list(map_leaves(replace, self.values))

    def on(self, device: Device) -> list[Any]:
        values = self.fresh(lambda x: ops.core.asarray(x, device=device, copy=True))
        makes_there = not tensors_in(values)
        for position, argument in enumerate(self.arguments):
            if argument.type.base == "Device" and (makes_there or values[position] is not None):
                values[position] = device
        return values

    @staticmethod
    def outputs(op: Operator, values: list[Any]) -> dict[str, Any]:
        """Call, and name each result, and each written tensor that is not also one."""
        with warnings.catch_warnings(action="ignore"):
            returned = op.call_boxed(values)
        if len(op.schema.returns) == 1:
            named = {"the result": returned}
        else:
            named = {f"result {i}": result for i, result in enumerate(returned or ())}
        results = list(named.values())
        for argument, value in zip(op.schema.arguments, values, strict=True):
            if argument.is_write and all(value is not result for result in results):
                named[f"'{argument.name}'"] = value
        return dict(item for label, value in named.items() for item in _spread(label, value))

    def attempt(self, who: str, form: Operator, values: list[Any]) -> dict[str, Any]:
        """`outputs` by another way of making this call, which has no reason to fail."""
        try:
            return self.outputs(form, values)
        except (MissingKernelError, MissingDtypeError):
            raise
        except Exception as error:
            raise self.error(f"{who} raises {type(error).__name__}: {error}") from error

    def error(self, text: str) -> OpCheckError:
        return OpCheckError(f"{self.op.name}: {text}\n  schema: {self.op.schema}")

    def compare(self, found: dict[str, Any], who: str, *, values: bool) -> None:
        """Hold another way of making this call against the first."""
        if len(found) != len(self.expected):
            raise self.error(f"{who} gives {len(found)} results, not {len(self.expected)}")
        for (label, expected), other in zip(self.expected.items(), found.values(), strict=True):
            self.compare_one(label, other, expected, who, f"the {self.backend} kernel", values)

    def compare_one(
        self, label: str, found: Any, expected: Any, who: str, other: str, values: bool = True
    ) -> None:
        if _form(found) != _form(expected):
            raise self.error(
                f"for {label}, {who} gives {_form(found)}, but {other} gives {_form(expected)}"
            )
        if values and expected is not None and (where := self._difference(found, expected)):
            raise self.error(f"for {label}, {who} and {other} differ: {where}")

    def _difference(self, found: Any, expected: Any) -> str:
        if isinstance(expected, Tensor) and expected.device == "meta":
            return ""
        one, other = _values(found), _values(expected)
        if other.dtype.kind in "fc":
            tolerance = float(np.finfo(other.dtype).eps) ** 0.55
            scale = float(np.abs(other[np.isfinite(other)].astype(complex)).max(initial=0))
            rtol = tolerance if self.rtol is None else self.rtol
            atol = tolerance * scale if self.atol is None else self.atol
            with np.errstate(all="ignore"):
                wrong = ~np.isclose(one, other, rtol, atol, equal_nan=True)
        else:
            wrong = np.asarray(one != other)
        if not wrong.any():
            return ""
        index = tuple(map(int, np.argwhere(wrong)[0]))
        places = f"{wrong.sum()} of {wrong.size} places"
        return f"{one[index]} against {other[index]} at {index}, and in all at {places}"


def _spread(label: str, value: Any) -> list[tuple[str, Any]]:
    if not (isinstance(value, list | tuple) and tensors_in(value)):
        return [(label, value)]
    return [pair for i, item in enumerate(value) for pair in _spread(f"item {i} of {label}", item)]


def _values(value: Any) -> np.ndarray[Any, Any]:
    return on_host(value) if isinstance(value, Tensor) else np.asarray(value)


def _form(value: Any) -> str:
    is_tensor = isinstance(value, Tensor)
    return f"shape {value.shape} and dtype {value.dtype}" if is_tensor else type(value).__name__


def _forms(op: Operator) -> tuple[list[Operator], list[Operator]]:
    """The overloads that take the same inputs: those with `out` arguments, and the rest."""

    def inputs(form: Operator) -> list[tuple[str, bool]]:
        return [(a.type, a.kwarg_only) for a in form.schema.arguments if not a.is_out]

    names = (op.schema.name.removesuffix("_"), op.schema.name.removesuffix("_") + "_")
    siblings = registry.forms_of(op) or [
        other
        for other in list(registry.operators.values())
        if other.schema.name in names and inputs(other) == inputs(op)
        if len(other.schema.returns) in (0, len(op.schema.returns))
        if writes(other.schema) or other is op
    ]
    outs = [form for form in siblings if out_names(form.schema)]
    return outs, [form for form in siblings if form not in outs and form is not op]
