"""The examples of autograd and the transforms run, and find what they should."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
from gradient_tools import check_twice, leaf

import tdispatch as td

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def test_the_rates_of_an_ode_are_recovered_through_its_solver():
    example = load("fit_ode")
    assert example.fit(example.observe(noise=0)) == pytest.approx(example.TRUE_RATES, rel=1e-3)
    assert example.objective.runs == 2 < example.objective.replays


def test_a_wrapped_special_function_differentiates_twice_and_fits_within_its_error_bars():
    example = load("wrap_special_function")
    x = leaf()
    example.bessel_j(1, x).sum().backward()
    np.testing.assert_allclose(x.grad, scipy.special.jvp(1, [1, 2, 3]))
    check_twice(lambda x: example.bessel_j(0, x), x)
    values, errors = example.fit(example.measure())
    assert np.all(abs(values - example.TRUE_PARAMETERS) < 3 * errors)
    assert np.all(errors < 0.01)


def test_a_network_with_upsampling_learns_to_beat_upsampling_alone():
    example = load("train_network")
    plain, untrained = example.evaluate(example.train(steps=0))
    _, trained = example.evaluate(example.train(steps=150))
    assert trained < plain / 2 < untrained


def test_a_pendulum_is_swung_up_with_replayed_jacobians_and_hessians():
    example = load("trajectory")
    _, last = example.optimise(iterations=15)
    assert last == pytest.approx(example.UPRIGHT, abs=0.05)
    assert example.expansions.runs == 2 < example.expansions.replays


def test_a_checkpointed_adjoint_is_the_plain_one_in_a_fraction_of_the_memory():
    example = load("heat_adjoint")
    plain, plain_peak = example.with_peak(128, 12, example.advance)
    found, peak = example.with_peak(128, 12, td.checkpoint(example.advance))
    np.testing.assert_array_equal(found, plain)
    assert abs(plain).max() > 0.1
    assert peak < plain_peak / 3
