"""A gradient that sums many terms is as accurate as its dtype allows."""

import warnings

import numpy as np
import pytest
from gradient_tools import leaf
from long_draws import LongDraw
from walks import walked_names

import tdispatch as td
from tdispatch.autograd import grad
from tdispatch.library.trees import map_leaves
from tdispatch.testing.cases import case_for
from tdispatch.testing.checks import as_function
from tdispatch.testing.outcomes import on_device, run
from tdispatch.testing.samples import Call

TERMS = {"float16": 6000, "float32": 200_000, "complex64": 200_000}


def assert_accurate(found, expected, roundings=4):
    """To a few roundings of the largest element."""
    expected = np.asarray(expected)
    info = np.finfo(found.dtype)
    tolerance = roundings * max(float(info.eps) * np.abs(expected).max(), info.smallest_subnormal)
    np.testing.assert_allclose(found.detach().to_device("cpu").numpy(), expected, 0, tolerance)


def gradients(function, inputs):
    """With every seed the same, since roundings of like terms are the ones that add up."""
    outputs = [y for y in function(*(x.copy() for x in inputs)) if y.requires_grad]
    seeds = [td.full(y.shape, 0.1, "float16").astype(y.dtype) for y in outputs]
    return grad(outputs, inputs, seeds, materialize_grads=True) if outputs else ()


def on_a_grid(value):
    return float(np.float16(value)) if type(value) is float else value


LEFT_OUT = (
    "prod", "cumulative_prod",  # their values, which are NumPy's, leave the range on a long axis
    "linalg_",  # most take no float16, and are only as accurate as their matrix is conditioned
    "asarray", "concatenate",  # their samples name the dtype
)  # fmt: skip


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in walked_names()
        if case_for(name).op.table()["AutogradCPU"].origin != "fallthrough"
        if not (name.startswith(LEFT_OUT) or case_for(name).unset)
    ],
)
def test_a_built_ins_gradient_on_a_long_axis_is_that_of_float64(name, dtype):
    case, valid = case_for(name), 0
    for seed in range(4):
        draw = LongDraw(name, seed, dtype, min(TERMS[dtype], 30_000), smooth=True)
        # Numbers that each dtype holds, or it would have ties that float64 lacks.
        call = on_device(Call(*map_leaves(on_a_grid, tuple(case.sample(draw)))), "cpu")
        if run(case.op, on_device(call, "cpu")).error is not None:
            continue
        valid += 1
        function, inputs = as_function(case, call)
        wide = [leaf(x.detach(), np.promote_types(x.dtype, float)) for x in inputs]
        with warnings.catch_warnings(action="ignore"):
            pairs = list(zip(gradients(function, inputs), gradients(function, wide), strict=True))
            # A step function's jumps move with the dtype.
            values = [function(*(x.detach().copy() for x in given)) for given in (inputs, wide)]
        coarse = float(np.finfo(dtype).eps) ** 0.5
        if all(td.allclose(a, b, coarse, coarse) for a, b in zip(*values, strict=True)):
            for found, expected in pairs:
                error = abs(found - expected).max().item() if found.size else 0
                scale = abs(expected).max().item() if found.size else 0
                if scale < np.finfo(found.dtype).max:
                    assert error <= 32 * np.finfo(dtype).eps * max(scale, 0.1), (seed, inputs)
    assert valid


def rows(n, like):
    return td.zeros((n, 2), like.dtype, device=like.device)


def places(n, like):
    return td.zeros(n, td.int64, device=like.device)


# Each uses both elements of `b` n times.
SPREADS = {
    "broadcasting": lambda b, n: rows(n, b) + b,
    "a stretched axis": lambda b, n: rows(n, b) + b[None],
    "broadcast_to": lambda b, n: td.broadcast_to(b, (n, 2)),
    "a part of broadcast_to": lambda b, n: td.broadcast_to(b, (n + 1, 2))[1:],
    "a gather from broadcast_to": lambda b, n: td.broadcast_to(b, (n, 2))[np.arange(n)],
    "full": lambda b, n: td.full((n, 2), b),
    "where": lambda b, n: td.where(rows(n, b) == 0, b, 0),
    "assignment": lambda b, n: (y := rows(n, b), y.__setitem__(..., b))[0],
    "tile": lambda b, n: td.tile(b, (n, 1)),
    "repeat": lambda b, n: td.repeat(b[None], n, axis=0),
    "repeat by counts": lambda b, n: td.repeat(b, [n, n]),
    "take": lambda b, n: td.take(b[None], places(n, b), axis=0),
    "take from all": lambda b, n: td.take(b[None], np.arange(2 * n) % 2),
    "take_along_axis": lambda b, n: td.take_along_axis(b[None], places(n, b)[:, None], axis=0),
    "an index array": lambda b, n: b[None][places(n, b)],
    "two index arrays": lambda b, n: b[None][places(n, b)[:, None], np.arange(2)],
    "pad by edge": lambda b, n: td.pad(b[None], ((0, n - 1), (0, 0)), "edge"),
    "pad by wrap": lambda b, n: td.pad(b[None], ((0, n - 1), (0, 0)), "wrap"),
    "pad by a value": lambda b, n: td.pad(rows(0, b)[:, :1], ((n, n), (0, 0)), constant_values=b),
    "einsum": lambda b, n: td.einsum("ij,j->ij", rows(n, b) + 1, b),
    "einsum's product": lambda b, n: td.einsum("ij,j->i", rows(n, b) + 1, b),
    "matmul": lambda b, n: (rows(n, b) + 1) @ b[:, None],
    "matmul from the left": lambda b, n: b @ (rows(n, b) + 1).T,
    "dot": lambda b, n: td.dot((rows(n, b) + 1)[None], b[None, :, None]),
    "tensordot": lambda b, n: td.tensordot(rows(n, b) + 1, b, 1),
    "vecdot": lambda b, n: td.vecdot(rows(n, b) + 1, b),
    "outer": lambda b, n: td.linalg.outer(b, rows(n, b)[:, 0] + 1),
    "meshgrid": lambda b, n: td.meshgrid(b, rows(n, b)[:, 0])[0],
    "cumulative_sum": lambda b, n: td.cumulative_sum(td.concat([b[None], rows(n - 1, b)]), axis=0),
}


@pytest.mark.parametrize("dtype", TERMS)
@pytest.mark.parametrize("name", SPREADS)
def test_a_tensor_that_is_spread_wide_gets_the_whole_sum(name, dtype):
    b, n = leaf([1, 2], dtype), TERMS[dtype]
    spread, seed = SPREADS[name](b, n), td.asarray(0.1, dtype)
    (found,) = grad(spread, b, td.broadcast_to(seed, spread.shape))
    assert_accurate(found, [n * seed.item()] * 2)


@pytest.mark.parametrize("name", SPREADS)
def test_so_it_does_on_another_backend(name, device):
    b, n = leaf([1, 2], "float32", device), 20_000
    spread = SPREADS[name](b, n)
    (found,) = grad(spread, b, td.full(spread.shape, 0.1, "float32", device=device))
    assert_accurate(found, [n * float(np.float32(0.1))] * 2)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_mean_of_a_million_rows_gives_a_bias_its_half(dtype):
    bias = leaf([0, 0], dtype)
    td.mean(td.zeros((10**6, 2), dtype) + bias).backward()
    assert_accurate(bias.grad, [0.5, 0.5], 1)


def whole(b, n):
    return [b * 1 for _ in range(n)]


def by_slices(b, n):
    return [b[:2] for _ in range(n)]


def by_views(b, n):
    return [b[None].T[:, 0] for _ in range(n)]


def by_a_list(b, n):
    return [b] * n


def along_a_chain(b, n):
    return [b := b + 0 for _ in range(n)]


def along_a_chain_of_views(b, n):
    return [(b := b.reshape(2).T) * 1 for _ in range(n)]


def after_a_chain_of_views(b, n):
    views = [b := b[:] for _ in range(n)]
    return [view * 1 for view in views]


def between_writes(b, n):
    y, seen = td.stack([b, b * 0]), []
    for _ in range(n):
        seen.append(y[0] * 1)
        y[1] = 0
    return seen


def between_writes_to_a_view(b, n):
    y, seen = td.stack([b, b * 0]), []
    for _ in range(n):
        seen.append(y[0] * 1)
        y.T[:, 1] += 1
    return seen


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "uses",
    [
        whole,
        by_slices,
        by_views,
        by_a_list,
        along_a_chain,
        along_a_chain_of_views,
        after_a_chain_of_views,
        between_writes,
        between_writes_to_a_view,
    ],
)
def test_a_tensor_that_is_used_thousands_of_times_gets_the_whole_sum(uses, create_graph, dtype):
    b, n, seed = leaf([1, 2], dtype), 3000, td.asarray(0.1, dtype)
    used = td.stack(uses(b, n))
    (found,) = grad(used, b, td.broadcast_to(seed, used.shape), create_graph=create_graph)
    assert found.dtype == dtype
    assert_accurate(found, [n * seed.item()] * 2)


def test_hooks_and_users_formulas_see_their_tensors_own_dtype(lib):
    seen = []
    double = td.library.custom_op(
        "grads::double", lambda x: x * 2, schema="(Tensor x) -> Tensor", lib=lib
    )
    double.register_derivative(x=lambda grad: seen.append(grad.dtype) or grad * 2)
    b = leaf([1, 2], "float16")
    middle = b + 0
    middle.register_hook(lambda grad: seen.append(grad.dtype))
    middle.retain_grad()
    (td.zeros((100, 2), "float16") + middle + double(b)).sum().backward()
    assert [*seen, middle.grad.dtype, b.grad.dtype] == ["float16"] * 4
