"""A user's program. It runs, and passes `mypy --strict`, which also reports an unused `ignore`."""

from contextlib import suppress
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tdispatch as td
from tdispatch.linalg import solve

x = td.asarray([[2.0, 1.0], [1.0, 3.0]], dtype=td.float64, device="cpu")
assert_type(td.add(x, np.ones(2), out=td.empty((2, 2))), td.Tensor)
assert_type(td.sum(2 * x + 1, axis=(0, 1), keepdims=True), td.Tensor)
assert_type(td.where(x == 1, x, np.float32(0)).shape, tuple[int, ...])
assert_type(td.zeros(x.shape, td.bool, device=x.device), td.Tensor)
assert_type(td.concat([x, x]), td.Tensor)
assert_type(td.nonzero(x), tuple[td.Tensor, ...])
assert_type(td.allclose(x, x), bool)
assert_type(td.einsum("ij->ji", x), td.Tensor)
assert_type(td.linalg.svd(x).S, td.Tensor)
assert_type(td.linalg.norm(x, "nuc"), td.Tensor)
assert_type(td.fft.rfft(solve(x, x)), td.Tensor)
assert_type(td.special.logsumexp(x), td.Tensor)
assert_type(td.finfo(x.dtype).eps, float)
assert_type(td.add.table()["CPU"].origin, str)
q, r = td.linalg.qr(x)
assert_type(r, td.Tensor)

with suppress(TypeError):
    td.sin([1.0])  # type: ignore[arg-type]
with suppress(TypeError):
    td.sum(x, dim=0)  # type: ignore[call-arg]
with suppress(AttributeError):
    print(td.linalg.svd(x).V)  # type: ignore[attr-defined]
with suppress(AttributeError):
    print(td.fft.np)  # type: ignore[attr-defined]


@td.library.custom_op("typed::cube")
def cube(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return x * x * x


@cube.register_fake
def cube_shape(x: td.Tensor) -> td.Tensor:
    return td.empty_like(x)


@td.library.structured("typed::twice(Tensor self) -> Tensor")
def twice(x: td.Tensor) -> td.TensorSpec:
    return td.TensorSpec(x.shape, x.dtype)


@twice.register_kernel("cpu")
def twice_on_cpu(x: NDArray[Any], *, out: NDArray[Any]) -> None:
    out[...] = 2 * x


@twice.register_kernel("cpu", dtypes=np.float32)
def twice_in_single(x: NDArray[Any], *, out: NDArray[Any]) -> None:
    out[...] = x + x


td.library.define("typed::count", "(Tensor x) -> int")


@td.library.impl("typed::count", "cpu")
def count(x: td.Tensor) -> int:
    return x.size


@td.no_grad()
def largest(x: td.Tensor) -> float:
    return float(td.max(x))


@td.enable_grad
def loss(x: td.Tensor) -> td.Tensor:
    return td.sum(cube(x))


class Double(td.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: td.Tensor) -> td.Tensor:
        return twice(x)

    @staticmethod
    @td.autograd.once_differentiable
    def backward(ctx: Any, grad: td.Tensor) -> td.Tensor:
        return 2 * grad


class Passing(td.DispatchMode):
    def __dispatch__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return op(*args, **kwargs)


cube.register_derivative(x=lambda grad, x: 3 * grad * x * x)
value, gradient = td.autograd.value_and_grad(loss)(x)
with td.no_grad(), Passing(), td.profile():
    assert_type(cube(x), td.Tensor)
    assert_type(twice(x), td.Tensor)
    assert_type(count(x), int)
    assert_type(largest(x), float)
    assert_type(loss(x), td.Tensor)
