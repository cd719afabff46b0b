"""Turning a function into another, as in JAX. `docs/transforms.md` is the manual.

What the later ones need is imported when they are first used, which keeps `import tdispatch` quick.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from tdispatch._core.base.context import is_recording
from tdispatch._core.base.locking import locked
from tdispatch._core.base.messages import describe
from tdispatch.autograd import host_values
from tdispatch.autograd.recorded_calls import Function, Positions, RecordedCall, as_one_tensor
from tdispatch.errors import AutogradError
from tdispatch.library.trees import is_value, leaves_of


def _check_options(name: str, f: object, has_aux: object = False) -> None:
    if not callable(f):
        way_out = ". PyTorch's grad(outputs, inputs) is td.autograd.grad" * (name == "grad")
        raise TypeError(f"{name} needs a function, got {describe(f)}{way_out}")
    if type(has_aux) is not bool:
        raise TypeError(f"{name}: has_aux must be True or False, got {describe(has_aux)}")


def _of_number(
    name: str, f: Function, argnums: Positions, args: Any, kwargs: Any, has_aux: bool
) -> tuple[RecordedCall, Any]:
    """A call of a function that returns one number, and its gradient."""
    call = RecordedCall(f, argnums, args, kwargs, as_one_tensor, has_aux).checked(stacklevel=4)
    if call.result.size != 1:
        raise AutogradError(
            f"{name} needs a function that returns one number, got shape {call.result.shape}. "
            "Sum it, or use jacobian"
        )
    gradient = call.arrange(call.gradient())
    call.finish()
    return call, gradient


def value_and_grad(
    f: Function, argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns `f`'s value, a real number, and its gradient for `argnums`.

    An argument may be a tensor, an array, a number, or lists, tuples and dicts of those. Given
    ndarrays it returns ndarrays, so it goes straight into `scipy.optimize.minimize(jac=True)`.
    With `has_aux`, `f` returns `(value, aux)`, and this returns `((value, aux), gradient)`.
    """
    _check_options("value_and_grad", f, has_aux)

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call, gradient = _of_number("value_and_grad", f, argnums, args, kwargs, has_aux)
        value = call.export(call.result)
        return ((value, call.export_aux()) if has_aux else value), gradient

    return evaluate


def grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """`value_and_grad` without the value. With `has_aux` it returns `(gradient, aux)`."""
    _check_options("grad", f, has_aux)

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        call, gradient = _of_number("grad", f, argnums, args, kwargs, has_aux)
        return (gradient, call.export_aux()) if has_aux else gradient

    return evaluate


def jacobian(f: Function, argnums: Positions = 0) -> Function:
    """A function that returns the Jacobian of `f`, of shape `f(x).shape + x.shape`.

    It runs `f` once, and then takes all rows or all columns in batches, whichever is cheaper.
    Arguments are as for `value_and_grad`. A list or tuple of results of one shape is stacked, and
    any other result keeps its structure.
    """
    _check_options("jacobian", f)
    return _jacobian(f, argnums, stacks=True)


def hessian(f: Function, argnums: Positions = 0) -> Function:
    """A function that returns the second derivatives of `f`, of shape `f(x).shape + 2 * x.shape`.

    For several arguments, or a structure of them, it gives a block for each pair.
    """
    _check_options("hessian", f)
    return _jacobian(_jacobian(f, argnums, stacks=True), argnums, stacks=False)


def _jacobian(f: Function, argnums: Positions, stacks: bool) -> Function:
    with locked():  # so that no child is forked with half a module
        from tdispatch.autograd import jacobians

    as_result = jacobians.as_stack_or_tree if stacks else jacobians.as_tree

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        call = RecordedCall(f, argnums, args, kwargs, as_result).checked(stacklevel=3)
        return jacobians.jacobian_of(call)

    return evaluate


def vjp(f: Function, *primals: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*primals)`, and its pullback, which may be called any number of times.

    `pullback(cotangent)` takes something like the value, and gives a gradient for each primal.
    """
    _check_options("vjp", f)
    with locked():
        from tdispatch.autograd import products

    return products.vjp(f, primals)


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative in the direction `tangents`. Both are tuples."""
    _check_options("jvp", f)
    with locked():
        from tdispatch.autograd import products

    return products.jvp(f, primals, tangents)


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that gives what a loop of `f` over the examples and a `stack` would, in one run.

    `in_axes` says along which axis each argument holds its examples, or with None that it is the
    same for all. It is one for all arguments, or a tuple that follows their structure. `out_axes`
    says likewise where the results get that axis.
    """
    _check_options("vmap", f)
    with locked():
        from tdispatch.autograd import mapping

    mapping.check_axes("in_axes", in_axes)
    mapping.check_axes("out_axes", out_axes)

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        result = mapping.MappedCall(f, in_axes, args, kwargs).run(out_axes)
        return result if host_values.has_tensors((args, kwargs)) else host_values.as_arrays(result)

    return evaluate


def checkpoint(f: Function) -> Function:
    """A function with the values and gradients of `f`, which keeps only what `f` read from outside.

    `f` runs once. Backward computes what it needs again, from the calls that `f` made.
    """
    _check_options("checkpoint", f)
    with locked():
        from tdispatch._core.autograd.tapes import Tape

    @wraps(f)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        result = Tape().during(f, *args, **kwargs) if is_recording() else f(*args, **kwargs)
        given = leaves_of((args, kwargs))
        has_data = any(is_value(x) and not isinstance(x, int) for x in given)
        gives_arrays = has_data and not host_values.has_tensors(given)
        return host_values.as_arrays(result) if gives_arrays else result

    return evaluate
