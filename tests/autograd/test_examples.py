"""The three examples of autograd run, and find what they should."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special
from gradient_tools import check_twice, leaf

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
