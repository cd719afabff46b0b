"""The examples of modes and of a layer key run, and find what they should."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tdispatch as td

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def test_flops_are_counted_on_meta_in_forward_and_backward(capsys):
    example = load("count_flops")
    forward, backward = example.count(batch=3, width=5, depth=4)
    product = 2 * 3 * 5 * 5
    assert (forward["core::matmul"], forward["core::tanh"]) == (4 * product, 4 * 3 * 5)
    assert backward["core::matmul"] == (2 * 4 - 1) * product  # the input needs no gradient
    example.main()
    assert f"{24 * 2 * 4096 * 65_536**2 / 1e9:,.1f}" in capsys.readouterr().out


def test_the_first_nan_is_found_in_forward_and_in_backward(capsys):
    example = load("find_first_nan")
    example.main()
    forward, backward = capsys.readouterr().out.splitlines()
    assert forward.startswith("entropy: core::multiply made a NaN")
    assert backward.startswith("length: core::")
    given = td.asarray([np.nan])
    with example.FindNaN():
        passed_on = given + 1
    assert td.isnan(passed_on).all()


def test_mixed_precision_narrows_products_and_keeps_the_gradients_dtype(capsys):
    example = load("mixed_precision")
    w, x = np.random.default_rng(0).normal(size=(2, 4, 4))
    with example.autocast_layer():
        hidden, loss, grad = example.step(
            td.asarray(w, requires_grad=True), td.asarray(x), "Autocast"
        )
        assert (td.asarray(x) @ w).dtype == np.float64
    assert (hidden.dtype, loss.dtype, grad.dtype) == (np.float32, np.float64, np.float64)
    exact = np.tanh(x @ w)
    np.testing.assert_allclose(grad, x.T @ (exact * (1 - exact**2)) / 8, atol=1e-6)
    example.main()
    assert "activations  float32" in capsys.readouterr().out
