"""A tour of tdispatch: `make demo` runs it."""

import timeit
from functools import partial

import numpy as np

import tdispatch as td


def heading(text):
    print(f"\n== {text} ==\n")


heading("Every call is dispatched, and one line says where to")
x = td.asarray([0.0, 0.5, 1.0], requires_grad=True)
(td.sin(x) * 2.0).sum().backward()
print("the gradient of sum(2 sin x):", x.grad, end="\n\n")
print(td.explain(td.multiply, x, 2.0))


heading("An operator of your own")


@td.library.custom_op("demo::softplus")
def softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, x)


y = softplus(x)
print("softplus(x):", y)


heading("It has no derivative yet, so its gradient is an error")
try:
    y.sum().backward()
except td.AutogradError as error:
    print("AutogradError:", error)

softplus.register_derivative(x=lambda grad, x: grad / (1 + td.exp(-x)))
print("\nwith one more line:", td.autograd.grad(softplus(x).sum(), x)[0])


heading("A backend of your own")


class ListArray:
    """A vector of floats in a Python list."""

    dtype = np.dtype(float)

    def __init__(self, values):
        self.values = [float(value) for value in values]
        self.shape = (len(self.values),)


td.register_backend(
    "List", array_type=ListArray, from_host=ListArray, to_host=lambda a: np.array(a.values)
)


@td.library.impl("core::add", "list")
def add_lists(x1: ListArray, x2: ListArray) -> ListArray:
    return ListArray(a + b for a, b in zip(x1.values, x2.values, strict=True))


v = td.asarray([1.0, 2.0], device="list")
print("v + v:", v + v, end="\n\n")
print(td.add.table(), end="\n\n")
try:
    v * v
except td.MissingKernelError as error:
    print("MissingKernelError:", error)


heading("A loop and its gradient, replayed from C")


def swing(angle, steps=200):
    speed = 0.0
    for _ in range(steps):
        speed = speed - 0.01 * td.sin(angle)
        angle = angle + 0.01 * speed
    return angle


plain = td.grad(swing)
jitted = td.jit(plain)
start = td.asarray(1.0)
for name, gradient in (("plain", plain), ("jitted", jitted)):
    seconds = min(timeit.repeat(partial(gradient, start), number=1, repeat=20))
    print(f"{name:7}{gradient(start).item():.17f} in {seconds * 1e6:5.0f} us")
print(f"\n{jitted.program(start, 1)}")


heading("What a call costs, on 8 float64 elements")
libraries = {xp: {"xp": xp, "a": xp.asarray(np.arange(8.0)), "b": xp.ones(8)} for xp in (td, np)}
print(f"{'call':14}{'tdispatch':>12}{'NumPy':>10}{'ratio':>8}")
for call in ("a + b", "xp.add(a, b)", "a * 2.0", "xp.sin(a)", "a.sum()"):
    rounds = [
        [timeit.timeit(call, globals=names, number=2000) / 2000 for names in libraries.values()]
        for _ in range(30)
    ]
    ours, theirs = np.min(rounds, axis=0) * 1e9
    print(f"{call.removeprefix('xp.'):14}{ours:9.0f} ns{theirs:7.0f} ns{ours / theirs:8.2f}")
