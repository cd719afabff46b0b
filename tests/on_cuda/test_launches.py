"""How many kernels a call launches, which only the stand-in can count."""

import numpy as np
import pytest

import tdispatch as td

VALUES = np.arange(6.0).reshape(2, 3)
KERNELS = {
    0: ["x[1:].T[None].reshape(3)", "td.asarray(x.array).to_device('cuda')", "x[:0] + 1"],
    1: [
        *("x + y", "x * 2", "x + n", "n / n", "n ** 0.5", "td.sin(n)", "x.T + 1", "n % 2", "-x"),
        *("x > n", "n < 1000", "u < first", "td.logical_and(x, n)", "mask & mask", "mask + mask"),
        *("x += y", "x += n", "x[0] += y[1]", "x.T[:2] *= 2", "td.add(x, y, out=y)"),
        *("td.less(x, y, out=mask)", "td.add(n, n, out=x)", "td.negative(x[:], out=x)"),
        *(
            "td.where(mask, x, y)",
            "td.where(mask, x, 0)",
            "td.where(n, 1, 2.0)",
            "td.where(x, n, y)",
        ),
        *("td.clip(x, 1, 2)", "td.clip(n, None, y)", "td.special.expit(n)", "td.round(x)"),
        *("x.astype('int8')", "x.T.astype('complex64')", "x.copy()", "x.T.reshape(-1)"),
        *("x[i]", "x[i, i]", "x.T[i]", "x[:, i]", "n[i]", "td.take(x, i, axis=0)"),
        *("x[:, 1] = 2", "x[0] = n[1]", "x[i] = 2", "x[i] = n[0]", "x[i[:1]] = y[:1]"),
        "td.ops.core.scatter_add_(x, [i], y)",
        *("td.sum(mask)", "td.any(x)", "td.mean(x)"),
        *("w * 2.0", "w ** 2", "td.where(mask, w, 0)", "td.clip(w, 1, 2)", "w[i]"),  # recorded
    ],
    2: ["x[i] = y", "x[i] = n", "x[i, i] = y[0, :2]", "x[:, 1:] = x[:, :-1]"],
    3: ["x[i] = x"],
}


@pytest.mark.parametrize(
    ("statement", "kernels"), [(text, count) for count in KERNELS for text in KERNELS[count]]
)
def test_a_call_launches_so_many_kernels_and_makes_no_hidden_copy(machine, statement, kernels):
    arrays = {"x": VALUES, "y": VALUES, "n": VALUES.astype("int8"), "mask": VALUES > 2}
    arrays |= {"u": VALUES.astype("uint64"), "i": np.array([1, 0])}
    names = {"td": td} | {name: td.asarray(x, device="cuda") for name, x in arrays.items()}
    names |= {"first": names["i"][0], "w": names["x"].copy().requires_grad_()}
    before = machine.launches.total() + kernels, machine.copies.total(), machine.waits
    exec(statement, names)
    assert (machine.launches.total(), machine.copies.total(), machine.waits) == before
