"""Holding gradients against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdispatch._core import leaves, services
from tdispatch._core.callbacks import tensors_in
from tdispatch._core.context import GradMode
from tdispatch._core.escapes import on_host
from tdispatch._core.tensor import Tensor
from tdispatch.autograd.passes import grad
from tdispatch.errors import AutogradError
from tdispatch.library.contexts import map_leaves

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
    args = (
        inputs
        if isinstance(inputs, tuple)
        else tuple(inputs)
        if isinstance(inputs, list)
        else (inputs,)
    )
    tracked = list({id(x): x for x in tensors_in(args) if leaves.get_requires_grad(x)}.values())
    if not tracked:
        raise ValueError("gradcheck needs at least one input that requires grad")
    points = [_as_reals([x]) for x in tracked]

    def evaluate(values: list[Vector]) -> tuple[list[Tensor], list[Tensor]]:
        fresh = [leaves.requires_grad_(_like(x, v)) for x, v in zip(tracked, values, strict=True)]
        by_id = {id(x): new for x, new in zip(tracked, fresh, strict=True)}

        def argument(value: Any) -> Any:  # a copy, which `func` may write to
            is_tensor = isinstance(value, Tensor)
            return services.cast(by_id.get(id(value), value), value.dtype) if is_tensor else value

        outputs = tensors_in(func(*map_leaves(argument, args)))
        return fresh, [output for output in outputs if output.dtype.kind in "fc"]

    with GradMode(True, force=True):
        analytic = _by_backward(*evaluate(points))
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


def gradgradcheck(func: Function, inputs: Any, **options: Any) -> bool:
    """`gradcheck` of the gradient of `func`, for its inputs and for seeded output gradients."""
    args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    rng = np.random.default_rng(0)

    def recorded_outputs(values: Any) -> list[Tensor]:
        copies = map_leaves(
            lambda x: services.cast(x, x.dtype) if isinstance(x, Tensor) else x, values
        )
        return [y for y in tensors_in(func(*copies)) if leaves.get_requires_grad(y)]

    def gradient(values: Any, seeds: list[Tensor]) -> tuple[Tensor, ...]:
        tracked = [x for x in tensors_in(values) if leaves.get_requires_grad(x)]
        outputs = recorded_outputs(values)
        return (
            grad(outputs, tracked, seeds, create_graph=True, materialize_grads=True)
            if outputs
            else ()
        )

    with GradMode(True, force=True):
        seeds = [
            leaves.requires_grad_(_like(y, rng.standard_normal(_as_reals([y]).size)))
            for y in recorded_outputs(args)
        ]
    return gradcheck(gradient, (args, seeds), **options)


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
    like: Tensor = services.asarray(
        values.reshape(tensor.shape).astype(tensor.dtype), device=tensor.device
    )
    return like


def _mismatch(
    position: int, x: Tensor, analytic: Vector, numeric: Vector, wrong: Vector
) -> GradcheckError:
    row, column = map(int, np.argwhere(wrong)[0])
    hint = (
        ""
        if x.dtype in (float, complex)
        else f". {x.dtype} is too coarse for this check: use float64"
    )
    error = GradcheckError(
        f"the gradient for input {position} is wrong in {wrong.sum()} of {wrong.size} places. "
        f"For output element {row} and input element {column}, backward gives "
        f"{analytic[row, column]:.6g} and finite differences give {numeric[row, column]:.6g}{hint}"
    )
    error.input = position
    return error
