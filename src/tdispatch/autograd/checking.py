"""Holding gradients against finite differences."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tdispatch._core.autograd import leaves
from tdispatch._core.base.context import GradMode
from tdispatch._core.protocols.export import on_host
from tdispatch._core.tensors.tensor import Tensor
from tdispatch.autograd.gradient_devices import restricted
from tdispatch.autograd.passes import grad, recorded_copy
from tdispatch.errors import AutogradError
from tdispatch.library.namespaces import ops
from tdispatch.library.trees import is_array, leaves_of, map_leaves

Function = Callable[..., Any]
Vector = np.ndarray[Any, Any]


class GradcheckError(AutogradError):
    """A gradient is not its finite difference. `input` counts the tensors that require grad."""

    input: int


class _ShapeChangedError(GradcheckError):
    """A function's outputs have other shapes than they had at the point that is checked."""


def gradcheck(
    func: Function,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float | None = None,
    fast_mode: bool = False,
) -> bool:
    """Whether backward agrees with central differences, for each input that requires grad.

    `inputs` is a tensor or a tuple of arguments, in double precision. They are not changed.
    `fast_mode` compares along one random direction for each input and output, not at each element.
    With `nondet_tol`, backward runs twice, and its two gradients may differ by that much.
    """
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    with GradMode(True, force=True):
        check = (_DirectionCheck if fast_mode else _Check)(func, args, eps, atol, rtol)
        error = check.first_error(nondet_tol)
    if error is not None and raise_exception:
        raise error
    return error is None


def gradgradcheck(func: Function, inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` of the gradient of `func`, for its inputs and for its outputs' gradients.

    Those are `grad_outputs`, one for each output that requires grad, or else seeded random ones.
    """
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    rng = np.random.default_rng(0)
    with GradMode(True, force=True):
        unmoved = _outputs(func, args)

    def gradient(values: Any, seeds: list[Tensor]) -> tuple[Tensor, ...]:
        outputs = _outputs(func, values)
        _require_same_shapes(unmoved, outputs)
        recorded = list(filter(leaves.get_requires_grad, outputs))
        if not recorded:
            return ()
        return grad(recorded, _tracked(values), seeds, create_graph=True, materialize_grads=True)

    if grad_outputs is None:
        grad_outputs = [
            leaves.requires_grad_(_like(y, rng.standard_normal(_real_size(y))))
            for y in filter(leaves.get_requires_grad, unmoved)
        ]
    return gradcheck(gradient, (args, leaves_of(grad_outputs)), **options)


class _Check:
    """Whole Jacobians: a backward pass for each real number out, and two calls for each one in."""

    def __init__(self, func: Function, args: Any, eps: float, atol: float, rtol: float) -> None:
        self.func, self.args, self.eps, self.atol, self.rtol = func, args, eps, atol, rtol
        self.given = _tracked(args)
        if not self.given:
            raise ValueError("gradcheck needs at least one input that requires grad")
        self.points = [_as_reals(x) for x in self.given]
        self.inputs, self.outputs = self.call(self.points)
        _refuse_closures(self.outputs, self.given, self.inputs)

    def call(self, points: list[Vector]) -> tuple[list[Tensor], list[Tensor]]:
        """New inputs with these values, and the outputs for them."""
        pairs = zip(self.given, points, strict=True)
        fresh = {id(x): leaves.requires_grad_(_like(x, point)) for x, point in pairs}
        args = map_leaves(lambda x: fresh.get(id(x), x), self.args)
        return list(fresh.values()), _outputs(self.func, args)

    def first_error(self, nondet_tol: float | None) -> GradcheckError | None:
        analytic = self.by_backward()
        again = analytic if nondet_tol is None else self.by_backward()
        for i, rows in enumerate(analytic):
            try:
                fault = self.mismatch(i, rows)
            except _ShapeChangedError as change:
                fault = f"does not exist. When that input moves by {self.eps}, {change}"
            if nondet_tol is not None and not np.allclose(rows, again[i], 0, nondet_tol, True):
                fault = (
                    f"differs by {abs(rows - again[i]).max():.6g} between two backward passes, "
                    f"and nondet_tol is {nondet_tol}"
                )
            if fault:
                error = GradcheckError(f"the gradient for input {i} {fault}")
                error.input = i
                return error
        return None

    def by_backward(self) -> list[Vector]:
        """For each input, a row for each seed of each output."""
        rows: list[list[Vector]] = [[] for _ in self.inputs]
        for position, output in enumerate(self.outputs):
            for seed in self.seeds(position):
                if leaves.get_requires_grad(output):
                    grads = grad(
                        output,
                        self.inputs,
                        _like(output, seed),
                        retain_graph=True,
                        materialize_grads=True,
                    )
                    found = [_as_reals(g) for g in grads]
                else:
                    found = list(map(np.zeros_like, self.points))
                for matrix, row in zip(rows, found, strict=True):
                    matrix.append(row)
        return [np.reshape(r, (len(r), p.size)) for r, p in zip(rows, self.points, strict=True)]

    def by_differences(self, i: int, direction: Vector) -> list[Vector]:
        """Each output's slope as input `i` moves in this direction."""
        sides = []
        for step in (self.eps, -self.eps):
            points = self.points.copy()
            # Adding 0 would turn -0.0 into 0.0, which is across a branch cut.
            points[i] = np.where(direction, points[i] + step * direction, points[i])
            outputs = self.call(points)[1]
            _require_same_shapes(self.outputs, outputs)
            sides.append([_as_reals(y) for y in outputs])
        return [(after - before) / (2 * self.eps) for after, before in zip(*sides, strict=True)]

    def seeds(self, position: int) -> Iterable[Vector]:
        return _unit_vectors(_real_size(self.outputs[position]))

    def mismatch(self, i: int, analytic: Vector) -> str:
        """What is wrong with the gradient for input `i`. Empty if nothing is."""
        numeric = np.zeros_like(analytic)
        for element, direction in enumerate(_unit_vectors(self.points[i].size)):
            numeric[:, element] = np.concatenate([np.zeros(0), *self.by_differences(i, direction)])
        wrong = ~np.isclose(analytic, numeric, rtol=self.rtol, atol=self.atol)
        if not wrong.any():
            return ""
        row, column = map(int, np.argwhere(wrong)[0])
        return (
            f"is wrong in {wrong.sum()} of {wrong.size} places. For output element {row} and "
            f"input element {column}, {self.both(i, analytic[row, column], numeric[row, column])}"
        )

    def both(self, i: int, analytic: float, numeric: float) -> str:
        dtype = self.given[i].dtype
        is_double = dtype in (float, complex)
        hint = "" if is_double else f". {dtype} is too coarse for this check: use float64"
        return f"backward gives {analytic:.6g} and finite differences give {numeric:.6g}{hint}"


class _DirectionCheck(_Check):
    """One backward pass for each output, and two calls for each input."""

    def weights(self, position: int) -> Vector:
        size = _real_size(self.outputs[position])
        return _random_vector(size, 2 * position) / math.sqrt(size or 1)

    def seeds(self, position: int) -> Iterable[Vector]:
        return [self.weights(position)]

    def mismatch(self, i: int, analytic: Vector) -> str:
        direction = _random_vector(self.points[i].size, 2 * i + 1)
        for position, slopes in enumerate(self.by_differences(i, direction)):
            terms = analytic[position] * direction
            found, expected = float(terms.sum()), float(self.weights(position) @ slopes)
            # Terms of either sign may cancel, so the sum says little of the size of their errors.
            tolerance = self.atol + self.rtol * float(np.linalg.norm(terms))
            if not abs(found - expected) <= tolerance < math.inf:
                return (
                    f"is wrong. For output {position} along a random direction, "
                    f"{self.both(i, found, expected)}. Without fast_mode, the element is named"
                )
        return ""


def _unit_vectors(size: int) -> Iterable[Vector]:
    return (np.eye(1, size, element)[0] for element in range(size))


def _random_vector(size: int, seed: int) -> Vector:
    """No element is near 0, where it would hide a wrong gradient, or moves by more than `eps`."""
    rng = np.random.default_rng(seed)
    vector: Vector = rng.uniform(0.5, 1, size) * rng.choice((-1, 1), size)
    return vector


def _require_same_shapes(before: list[Tensor], after: list[Tensor]) -> None:
    """A complex output has two real numbers for each element, so that is part of its shape."""
    old, new = (
        ", ".join(f"{'complex ' * (y.dtype.kind == 'c')}{y.shape}" for y in outputs) or "none"
        for outputs in (before, after)
    )
    if old != new:
        raise _ShapeChangedError(f"the shapes of the outputs change from {old} to {new}")


def _tracked(args: Any) -> list[Tensor]:
    found = (x for x in leaves_of(args) if isinstance(x, Tensor) and leaves.get_requires_grad(x))
    return list({id(x): x for x in found}.values())


def _outputs(func: Function, args: Any) -> list[Tensor]:
    """Arrays and floats count too: a function that has left the graph must fail the check."""
    returned = func(*map_leaves(recorded_copy, args))
    numbers = (y for y in leaves_of(returned) if is_array(y) or isinstance(y, float | complex))
    return [y for y in map(ops.core.asarray, numbers) if y.dtype.kind in "fc"]


def _refuse_closures(outputs: list[Tensor], given: list[Tensor], fresh: list[Tensor]) -> None:
    """An input that is used only through a closure would pass, with 0 against 0."""
    recorded = _tracked(outputs)
    if not recorded:
        return
    seeds = [_like(y, np.zeros(_real_size(y))) for y in recorded]
    grads = grad(recorded, given + fresh, seeds, retain_graph=True, allow_unused=True)
    for position, of_fresh in enumerate(grads[len(given) :]):
        if of_fresh is None and grads[position] is not None:
            raise ValueError(
                f"gradcheck moves copies of its inputs, but the function uses input {position} "
                "itself, not its argument. Compute from the arguments"
            )


def _real_size(tensor: Tensor) -> int:
    return tensor.size * (2 if tensor.dtype.kind == "c" else 1)


def _as_reals(tensor: Tensor) -> Vector:
    """The elements in one vector, a complex one as two numbers."""
    array: Vector = on_host(tensor).astype(complex if tensor.dtype.kind == "c" else float)
    return array.ravel().view(float)


def _like(tensor: Tensor, reals: Vector) -> Tensor:
    values = reals.view(complex) if tensor.dtype.kind == "c" else reals
    values = values.reshape(tensor.shape).astype(tensor.dtype)
    device = None if tensor.device.backend.restrict else tensor.device
    return restricted(ops.core.asarray(values, device=device), tensor)
