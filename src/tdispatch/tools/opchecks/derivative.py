"""The derivative against central differences, along a few random directions.

So the cost does not grow with the number of elements, as `gradcheck`'s does.
"""

from typing import Any, NamedTuple

import numpy as np

from tdispatch._core.base.context import GradMode
from tdispatch._core.calls.bind import tensors_in
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd import passes
from tdispatch.errors import AutogradError, MissingDerivativeError
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import map_leaves
from tdispatch.tools.opchecks.trial import Trial

Array = np.ndarray[Any, Any]
_DIRECTIONS = 2
_NUDGE = 0.01


class _Slopes(NamedTuple):
    by_backward: float
    by_differences: float
    tolerance: float


def check_derivative(trial: Trial) -> bool:
    """For the tensors that require grad; if none does, for all that have a derivative."""
    entry = trial.op.table()[f"Autograd{trial.backend}"]
    if entry.origin in ("fallback", "fallthrough") or not trial.has_values:
        return False
    formulas = entry.kernel.fn if entry.kernel and isinstance(entry.kernel.fn, dict) else None
    inputs = [
        (argument.name, x)
        for argument, value in zip(trial.arguments, trial.values, strict=True)
        for x in tensors_in(value)
        if x.dtype.kind in "fc" and x.size and not argument.is_out
        if formulas is None or formulas.get(argument.name) or formulas.get(f"{argument.name}_")
    ]
    inputs = [(name, x) for name, x in inputs if x.requires_grad] or inputs
    with GradMode(True, force=True):
        checked = [_check_input(trial, name, x) for name, x in inputs]
    return any(checked)


def _check_input(trial: Trial, name: str, x: Tensor) -> bool:
    """In double precision first. A kernel may refuse that, or compute in single all the same."""
    is_narrow = any(_widened(y.dtype) != y.dtype for y in tensors_in(trial.values))
    wrong: list[_Slopes] = []
    for widens in (True, False) if is_narrow else (False,):
        try:
            slopes = _compare(_Function(trial, x, widens))
        except Exception as error:
            if _is_refusal(trial, error):
                return False  # a refusal is not a wrong gradient
            if widens:
                continue
            reason = f"{type(error).__name__}: {error}"
            raise trial.error(f"the derivative for '{name}' raises {reason}") from error
        if slopes and not _wrong(slopes):
            return True
        wrong += _wrong(slopes)
    if wrong:
        raise trial.error(
            f"the derivative for '{name}' is wrong.\n  Along a random direction it gives "
            f"{wrong[0].by_backward:.6g}, and finite differences give "
            f"{wrong[0].by_differences:.6g}.\n  autograd.gradcheck finds the element"
        )
    return False


def _is_refusal(trial: Trial, error: BaseException | None) -> bool:
    """A built-in may refuse a point. Any operator may call one that has no derivative."""
    while isinstance(error, AutogradError):
        if trial.case is not None or isinstance(error, MissingDerivativeError):
            return True
        error = error.__cause__  # a user's backward may raise an error of its own from that one
    return False


def _widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, float) if dtype.kind in "fc" else dtype


def _wrong(slopes: list[_Slopes]) -> list[_Slopes]:
    return [s for s in slopes if not abs(s.by_backward - s.by_differences) <= s.tolerance]


class _Function:
    """The call as a function of one of its tensors."""

    def __init__(self, trial: Trial, x: Tensor, widens: bool) -> None:
        self.trial, self.x, self.widens = trial, x, widens

    def dtype_of(self, x: Tensor) -> np.dtype[Any]:
        return _widened(x.dtype) if self.widens else x.dtype

    def __call__(self, point: Array) -> tuple[Tensor, list[Tensor]] | None:
        """The leaf and the floating results, or None if the operator refuses this point."""
        leaf = ops.core.asarray(point, self.dtype_of(self.x), self.x.device, requires_grad=True)

        def replace(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return leaf.copy() if value is self.x else value.detach().astype(self.dtype_of(value))

        values = list(map_leaves(replace, self.trial.values))
        try:
            outputs = self._outputs(values)
        except (ValueError, ArithmeticError, AssertionError):
            return None
        return leaf, [y for y in tensors_in(outputs) if y.dtype.kind in "fc"]

    def _outputs(self, values: list[Any]) -> Any:
        op, case = self.trial.op, self.trial.case
        if case is not None and case.prepare is not None:
            count = sum(not argument.kwarg_only for argument in self.trial.arguments)
            values[:count] = case.prepare(ops.core, *values[:count])
        if case is not None and case.invariant is not None:
            return case.invariant(ops.core, op.call_boxed(values))
        return list(self.trial.outputs(op, values).values())


def _compare(function: _Function) -> list[_Slopes]:
    """A point may lie on a kink. Only a derivative that is also wrong right beside it is wrong."""
    rng, given = np.random.default_rng(0), on_host(function.x)
    point = np.where(np.isfinite(given), given, 1).astype(function.dtype_of(function.x))

    def at(point: Array) -> list[_Slopes]:
        found = [_slopes(function, point, rng) for _ in range(_DIRECTIONS)]
        return [slopes for slopes in found if slopes is not None]

    slopes = at(point)
    if slopes and not _wrong(slopes):
        return slopes
    nudge = _NUDGE * (1 + abs(_random(rng, point))) * np.maximum(abs(point), 0.1)
    return at(point + nudge) or at(point - nudge)  # one side may lie outside the domain


def _random(rng: np.random.Generator, like: Any) -> Array:
    real, imaginary = rng.standard_normal((2, *like.shape))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


def _slopes(function: _Function, point: Array, rng: np.random.Generator) -> _Slopes | None:
    """Of a random weighted sum of the results, along a random direction."""
    if (called := function(point)) is None:
        return None
    leaf, outputs = called
    direction = _random(rng, point) * np.maximum(abs(point), 1e-3)
    weights = [_random(rng, y) for y in outputs]
    step = max(float(np.finfo(x.dtype).eps) for x in (leaf, *outputs)) ** (1 / 3)

    def loss(distance: float) -> float:
        moved = function(np.asarray(point + distance * direction))
        if moved is None or [y.shape for y in moved[1]] != [y.shape for y in outputs]:
            return np.nan
        terms = zip(weights, map(on_host, moved[1]), strict=True)
        return sum(float(np.vdot(w, y.astype(_widened(y.dtype))).real) for w, y in terms)

    slope = size = 0.0
    if recorded := [i for i, y in enumerate(outputs) if y.requires_grad]:
        seeds = [ops.core.asarray(weights[i], device=outputs[i].device) for i in recorded]
        roots = [outputs[i] for i in recorded]
        (grad,) = passes.grad(roots, leaf, seeds, materialize_grads=True)
        terms = np.ravel(np.conj(on_host(grad)) * direction).astype(complex)
        slope, size = float(terms.sum().real), float(np.linalg.norm(terms))
    near, far = ((loss(h) - loss(-h)) / (2 * h) for h in (step, 2 * step))
    if not np.isfinite(near + far):
        return None
    # The results' rounding errors are independent, so they add up as a norm does.
    magnitude = sum(float(np.linalg.norm(on_host(y).astype(complex))) for y in outputs)
    rounding = 10 * step**2 * magnitude
    return _Slopes(slope, near, max(2 * step, 1e-4) * size + 3 * abs(near - far) + rounding)
