"""The derivative against central differences, along a few random directions.

So the cost does not grow with the number of elements, as `gradcheck`'s does.
"""

import warnings
from typing import Any

import numpy as np

import tdispatch as td
from tdispatch._core.callbacks import tensors_in
from tdispatch._core.context import GradMode
from tdispatch._core.escapes import on_host
from tdispatch._core.tensor import Tensor
from tdispatch.library.contexts import map_leaves
from tdispatch.tools.opchecks.trial import Trial

Array = np.ndarray[Any, Any]
_DIRECTIONS = 2


def check_derivative(trial: Trial) -> bool:
    """For the tensors that require grad; if none does, for all that have a derivative."""
    entry = trial.op.table()[f"Autograd{trial.backend}"]
    if entry.origin in ("fallback", "fallthrough") or trial.backend == "Meta":
        return False
    formulas = entry.kernel.fn if entry.kernel and isinstance(entry.kernel.fn, dict) else None
    inputs = [
        (argument.name, x)
        for argument, value in zip(trial.arguments, trial.values, strict=True)
        for x in tensors_in(value)
        if x.dtype.kind in "fc" and x.size and not argument.is_out
        if formulas is None or formulas.get(argument.name) or formulas.get(f"{argument.name}_")
    ]
    inputs = [pair for pair in inputs if pair[1].requires_grad] or inputs
    if trial.case is not None and trial.case.unset:
        return False
    with GradMode(True, force=True), warnings.catch_warnings(action="ignore"):
        checked = [_check_input(_Function(trial, x), name) for name, x in inputs]
    return any(checked)


class _Function:
    """The call as a function of one tensor, in double precision if the operator takes that."""

    def __init__(self, trial: Trial, x: Tensor) -> None:
        self.trial, self.x, self.widens = trial, x, True
        try:
            self(self.point())
        except (TypeError, ValueError):
            self.widens = False

    def _dtype(self, x: Tensor) -> np.dtype[Any]:
        return np.promote_types(x.dtype, float) if self.widens and x.dtype.kind in "fc" else x.dtype

    def point(self) -> Array:
        return on_host(self.x).astype(self._dtype(self.x))

    def __call__(self, point: Array) -> tuple[Tensor, list[Tensor]]:
        leaf = td.asarray(point, self._dtype(self.x), self.x.device, requires_grad=True)

        def replace(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            return leaf.copy() if value is self.x else value.detach().astype(self._dtype(value))

        op, case, values = (
            self.trial.op,
            self.trial.case,
            list(map_leaves(replace, self.trial.values)),
        )
        if case is not None and case.prepare is not None:
            count = sum(not argument.kwarg_only for argument in self.trial.arguments)
            values[:count] = case.prepare(td, *values[:count])
        if case is not None and case.invariant is not None:
            outputs = case.invariant(td, op.call_boxed(values))
        else:
            outputs = list(self.trial.outputs(op, values).values())
        return leaf, [y for y in tensors_in(outputs) if y.dtype.kind in "fc"]


def _check_input(function: _Function, name: str) -> bool:
    """A point may lie on a kink. Only a derivative that is also wrong right beside it is wrong."""
    rng, point = np.random.default_rng(0), function.point()
    try:
        for nudge in (0.0, 0.01):
            moved = point + nudge * _random(rng, point) * np.maximum(abs(point), 0.1)
            pairs = [_slopes(function, moved, rng) for _ in range(_DIRECTIONS)]
            pairs = [pair for pair in pairs if np.isfinite(pair[1])]
            wrong = [pair for pair in pairs if not abs(pair[0] - pair[1]) <= pair[2]]
            if not wrong:
                return bool(pairs)
    except td.AutogradError as error:
        if function.trial.case is not None or "has no derivative" in str(error):
            return False  # an error is not a wrong gradient
        raise function.trial.error(f"the derivative for '{name}' fails: {error}") from error
    raise function.trial.error(
        f"the derivative for '{name}' is wrong. Along a random direction it gives {wrong[0][0]:.6g}, "
        f"and finite differences give {wrong[0][1]:.6g}. autograd.gradcheck finds the element"
    )


def _random(rng: np.random.Generator, like: Any) -> Array:
    values = rng.standard_normal((2, *like.shape))
    return np.asarray(values[0] + 1j * values[1] if like.dtype.kind == "c" else values[0]).astype(
        like.dtype
    )


def _slopes(
    function: _Function, point: Array, rng: np.random.Generator
) -> tuple[float, float, float]:
    """By backward, by differences, and how far apart the two may be."""
    leaf, outputs = function(point)
    direction = _random(rng, point) * np.maximum(abs(point), 1e-3)
    weights = [_random(rng, y) for y in outputs]
    precision = max(float(np.finfo(x.dtype).eps) for x in (leaf, *outputs))
    step = precision ** (1 / 3)

    def loss(at: Array) -> float:
        values = function(np.asarray(at))[1]
        if [y.shape for y in values] != [y.shape for y in outputs]:
            return np.nan
        return sum(float(np.vdot(w, on_host(y)).real) for w, y in zip(weights, values, strict=True))

    recorded = [i for i, y in enumerate(outputs) if y.requires_grad]
    slope = size = 0.0
    if recorded:
        seeds = [td.asarray(weights[i], device=outputs[i].device) for i in recorded]
        (grad,) = td.autograd.grad(
            [outputs[i] for i in recorded], leaf, seeds, materialize_grads=True
        )
        slope = float(np.vdot(on_host(grad), direction).real)
        size = float(np.linalg.norm(np.ravel(on_host(grad) * direction)))
    near, far = (
        (loss(point + h * direction) - loss(point - h * direction)) / (2 * h)
        for h in (step, 2 * step)
    )
    noise = 10 * step**2 * sum(float(np.abs(on_host(y)).sum()) for y in outputs)
    return slope, near, 30 * step * size + 3 * abs(near - far) + noise
