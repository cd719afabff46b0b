"""The libraries, behind the few things in which they differ. PyTorch is eager."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

Array = Any
Function = Callable[..., Any]
Run = Callable[[], Any]  # gives arrays, in lists and tuples


class Library(NamedTuple):
    xp: Any
    asarray: Function
    jit: Function
    grad: Function  # by the first argument: an array, or a list of them
    value_and_grad: Function
    jacobian: Function  # of a function with at least about as many results as arguments
    hessian: Function
    vmap: Function
    per_example_grad: Function  # the `grad` that works under `vmap`
    scan: Function  # as `lax.scan`, for a loop inside a jitted function
    compile_loop: Function  # from a step to its `scan`, for the outermost loop
    solve_lower: Function
    softmax: Function
    log_softmax: Function
    border: Function  # a matrix with zeros around it
    wait: Function = lambda result: result
    argument: Function = lambda array: array  # an ndarray, as a jitted function takes it best


def looped(stack: Function) -> Function:
    """`lax.scan` as a Python loop. `xs` is a tuple of arrays, and so is what a step puts out."""

    def scan(
        step: Function, carry: Any, xs: Any = (), length: int = 0, reverse: bool = False
    ) -> tuple[Any, Any]:
        order, outputs = slice(None, None, -1 if reverse else 1), []
        for i in range(length or len(xs[0]))[order]:
            carry, output = step(carry, tuple(x[i] for x in xs))
            outputs.append(output)
        return carry, tuple(stack(column) for column in zip(*outputs[order], strict=True))

    return scan


def tdispatch() -> Library:
    td = import_module("tdispatch")
    scan = looped(td.stack)

    def jit(f: Function) -> Function:
        jitted: Function = td.jit(td.fast_math()(f), strict=True)
        return jitted

    return Library(
        td,
        td.array,
        jit,
        td.grad,
        td.value_and_grad,
        td.jacobian,
        td.hessian,
        td.vmap,
        td.grad,
        scan,
        lambda step: partial(scan, jit(step)),
        partial(td.linalg.solve_triangular, lower=True),
        td.special.softmax,
        td.special.log_softmax,
        partial(import_module("tdispatch.numpy").pad, pad_width=1),
    )


def jax(is_asynchronous: bool) -> Library:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", is_asynchronous)
    jax.config.update("jax_platforms", "cpu")
    return Library(
        jax.numpy,
        jax.numpy.asarray,
        jax.jit,
        jax.grad,
        jax.value_and_grad,
        jax.jacfwd,
        jax.hessian,
        jax.vmap,
        jax.grad,
        jax.lax.scan,
        lambda step: jax.jit(partial(jax.lax.scan, step), static_argnames="length"),
        partial(import_module("jax.scipy.linalg").solve_triangular, lower=True),
        jax.nn.softmax,
        jax.nn.log_softmax,
        partial(jax.numpy.pad, pad_width=1),
        jax.block_until_ready,
    )


def pytorch() -> Library:
    """On all cores, and with `autograd.grad` wherever it can be: `func.grad` costs more."""
    torch = import_module("torch")
    torch.set_default_dtype(torch.float64)
    scan = looped(torch.stack)

    def value_and_grad(f: Function) -> Function:
        def both(first: Any, *rest: Any) -> tuple[Any, Any]:
            is_list = isinstance(first, list)
            leaves = [x.detach().requires_grad_() for x in (first if is_list else [first])]
            value = f(leaves if is_list else leaves[0], *rest)
            gradients = torch.autograd.grad(value, leaves)
            return value.detach(), list(gradients) if is_list else gradients[0]

        return both

    return Library(
        torch,
        lambda values: torch.tensor(np.asarray(values)),
        lambda f: f,
        lambda f: lambda *args: value_and_grad(f)(*args)[1],
        value_and_grad,
        torch.func.jacfwd,
        torch.func.hessian,
        torch.func.vmap,
        torch.func.grad,
        scan,
        lambda step: partial(scan, step),
        partial(torch.linalg.solve_triangular, upper=False),
        torch.softmax,
        torch.log_softmax,
        partial(torch.nn.functional.pad, pad=(1, 1, 1, 1)),
        argument=torch.from_numpy,
    )


OURS, JAX, PYTORCH = "tdispatch", "JAX", "PyTorch"


class Way(NamedTuple):
    """A library's time is that of its best way, which depends on the job."""

    name: str
    load: Callable[[], Library]
    keeps_memory: bool = True  # whether `malloc` is told to


WAYS = [
    Way(OURS, tdispatch),
    Way(JAX, partial(jax, True)),
    Way(JAX, partial(jax, True), keeps_memory=False),
    Way(JAX, partial(jax, False)),
    Way(PYTORCH, pytorch),
]
