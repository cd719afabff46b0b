"""Holding gradients against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core import leaves, services
from tdispatch._core.context import GradMode
from tdispatch._core.escapes import on_host
from tdispatch._core.tensor import Tensor
from tdispatch.autograd.passes import grad, recorded_copy
from tdispatch.errors import AutogradError
from tdispatch.library.trees import is_array, leaves_of, map_leaves

Function = Callable[..., Any]
Vector = np.ndarray[Any, Any]


class GradcheckError(AutogradError):
    """A gradient is not its finite difference. `input` counts the tensors that require grad."""

    input: int


def gradcheck(
    func: Function,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether backward agrees with central differences, for each input that requires grad.

    `inputs` is a tensor or a tuple of arguments, in double precision. They are not changed.
    """
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    tracked = _tracked(args)
    if not tracked:
        raise ValueError("gradcheck needs at least one input that requires grad")
    points = [_as_reals([x]) for x in tracked]

    def evaluate(values: list[Vector]) -> tuple[list[Tensor], list[Tensor]]:
        fresh = [leaves.requires_grad_(_like(x, v)) for x, v in zip(tracked, values, strict=True)]
        by_id = {id(x): new for x, new in zip(tracked, fresh, strict=True)}
        return fresh, _outputs(func, map_leaves(lambda x: by_id.get(id(x), x), args))

    with GradMode(True, force=True):
        fresh, outputs = evaluate(points)
        _refuse_closures(outputs, tracked, fresh)
        analytic = _by_backward(fresh, outputs)
        for i, point in enumerate(points):
            numeric = np.zeros_like(analytic[i])
            for element in range(point.size):
                for sign in (1, -1):
                    moved = point.copy()
                    moved[element] += sign * eps
                    outputs = evaluate([*points[:i], moved, *points[i + 1 :]])[1]
                    numeric[:, element] += sign * _as_reals(outputs) / (2 * eps)
            wrong = ~np.isclose(analytic[i], numeric, rtol=rtol, atol=atol)
            if wrong.any():
                if raise_exception:
                    raise _mismatch(i, tracked[i], analytic[i], numeric, wrong)
                return False
    return True


def gradgradcheck(func: Function, inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` of the gradient of `func`, for its inputs and for its outputs' gradients.

    Those are `grad_outputs`, one for each output that requires grad, or else seeded random ones.
    """
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    rng = np.random.default_rng(0)

    def recorded_outputs(values: Any) -> list[Tensor]:
        return [y for y in _outputs(func, values) if leaves.get_requires_grad(y)]

    def gradient(values: Any, seeds: list[Tensor]) -> tuple[Tensor, ...]:
        outputs = recorded_outputs(values)
        if not outputs:
            return ()
        return grad(outputs, _tracked(values), seeds, create_graph=True, materialize_grads=True)

    if grad_outputs is None:
        with GradMode(True, force=True):
            grad_outputs = [
                leaves.requires_grad_(_like(y, rng.standard_normal(_as_reals([y]).size)))
                for y in recorded_outputs(args)
            ]
    return gradcheck(gradient, (args, leaves_of(grad_outputs)), **options)


def _tracked(args: Any) -> list[Tensor]:
    found = (x for x in leaves_of(args) if isinstance(x, Tensor) and leaves.get_requires_grad(x))
    return list({id(x): x for x in found}.values())


def _outputs(func: Function, args: Any) -> list[Tensor]:
    """Arrays and floats count too: a function that has left the graph must fail the check."""
    returned = func(*map_leaves(recorded_copy, args))
    numbers = (y for y in leaves_of(returned) if is_array(y) or isinstance(y, float | complex))
    return [y for y in map(services.asarray, numbers) if y.dtype.kind in "fc"]


def _refuse_closures(outputs: list[Tensor], given: list[Tensor], fresh: list[Tensor]) -> None:
    """An input that is used only through a closure would pass, with 0 against 0."""
    recorded = _tracked(outputs)
    if not recorded:
        return
    seeds = [_like(y, np.zeros(_as_reals([y]).size)) for y in recorded]
    grads = grad(recorded, given + fresh, seeds, retain_graph=True, allow_unused=True)
    for position, of_fresh in enumerate(grads[len(given) :]):
        if of_fresh is None and grads[position] is not None:
            raise ValueError(
                f"gradcheck moves copies of its inputs, but the function uses input {position} "
                "itself, not its argument. Compute from the arguments"
            )


def _by_backward(inputs: list[Tensor], outputs: list[Tensor]) -> list[Vector]:
    """For each input, its Jacobian: a row for each real number in the outputs."""
    sizes = [_as_reals([y]).size for y in outputs]
    jacobians = [np.zeros((sum(sizes), _as_reals([x]).size)) for x in inputs]
    for i, (output, size) in enumerate(zip(outputs, sizes, strict=True)):
        for element in range(size if leaves.get_requires_grad(output) else 0):
            seed = _like(output, np.eye(1, size, element)[0])
            grads = grad(output, inputs, seed, retain_graph=True, materialize_grads=True)
            for jacobian, found in zip(jacobians, grads, strict=True):
                jacobian[sum(sizes[:i]) + element] = _as_reals([found])
    return jacobians


def _as_reals(tensors: list[Tensor]) -> Vector:
    """All the elements in one vector, a complex one as two numbers."""
    arrays = [on_host(x).astype(complex if x.dtype.kind == "c" else float) for x in tensors]
    return np.concatenate([np.zeros(0), *(array.ravel().view(float) for array in arrays)])


def _like(tensor: Tensor, reals: Vector) -> Tensor:
    values = reals.view(complex) if tensor.dtype.kind == "c" else reals
    values = values.reshape(tensor.shape).astype(tensor.dtype)
    like: Tensor = services.asarray(values, device=tensor.device)
    return like


def _mismatch(
    position: int, x: Tensor, analytic: Vector, numeric: Vector, wrong: Vector
) -> GradcheckError:
    row, column = map(int, np.argwhere(wrong)[0])
    is_double = x.dtype in (float, complex)
    hint = "" if is_double else f". {x.dtype} is too coarse for this check: use float64"
    error = GradcheckError(
        f"the gradient for input {position} is wrong in {wrong.sum()} of {wrong.size} places. "
        f"For output element {row} and input element {column}, backward gives "
        f"{analytic[row, column]:.6g} and finite differences give {numeric[row, column]:.6g}{hint}"
    )
    error.input = position
    return error
