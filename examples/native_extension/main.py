"""An extension that adds an operator and overrides a built-in, both with kernels in C."""

import kernels

import tdispatch as td
from tdispatch.library import Library, native

x = td.asarray([0.0, 1.0, 2.0, 6.0])

signal = Library("signal", "DEF")
signal.define("moving_average(Tensor x, int width=2) -> Tensor")
average = native(kernels.MOVING_AVERAGE, "(Tensor[float64], int) -> Tensor[float64]", nogil=True)
signal.impl("moving_average", average, "CPU")
print("moving average:", td.ops.signal.moving_average(x).tolist())

with Library("core", "IMPL") as overrides:
    overrides.impl(
        "tanh", native(kernels.ROUGH_TANH, "(Tensor[float64]) -> Tensor[float64]"), "CPU"
    )
    print("rough tanh(1):", round(td.tanh(x)[1].item(), 4))
    print(td.tanh.table())
print("NumPy's again:", round(td.tanh(x)[1].item(), 4))
