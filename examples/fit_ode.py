"""Fit the four rates of a predator-prey model to noisy counts.

The solver is an ordinary Runge-Kutta loop that assigns to the rows of an array. `value_and_grad`
differentiates through all of it, `jit` replays both directions from C, and the result goes straight
into `scipy.optimize.minimize`.
"""

import numpy as np
import scipy.integrate
import scipy.optimize

import tdispatch as td

TRUE_RATES = np.array([1.1, 0.4, 0.1, 0.4])  # birth, predation, conversion, death
START = np.array([6.0, 2.0])  # prey, predators
TIMES = np.linspace(0, 10, 51)


def growth(populations: td.Tensor, rates: td.Tensor) -> td.Tensor:
    """The Lotka-Volterra equations."""
    prey, predators = populations
    birth, predation, conversion, death = rates
    return td.stack(
        [prey * (birth - predation * predators), predators * (conversion * prey - death)]
    )


def solve(rates: td.Tensor) -> td.Tensor:
    """The populations at `TIMES`, one row each, by the classical Runge-Kutta method."""
    y = td.empty((len(TIMES), 2))
    y[0] = START
    for i, h in enumerate(np.diff(TIMES)):
        k1 = growth(y[i], rates)
        k2 = growth(y[i] + h / 2 * k1, rates)
        k3 = growth(y[i] + h / 2 * k2, rates)
        k4 = growth(y[i] + h * k3, rates)
        y[i + 1] = y[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def misfit(log_rates: td.Tensor, counts: td.Tensor) -> td.Tensor:
    """The mean squared relative error. Logarithms keep the rates positive."""
    return td.mean(td.log(solve(td.exp(log_rates)) / counts) ** 2)


objective = td.jit(td.value_and_grad(misfit), strict=True)


def observe(noise: float = 0.05) -> np.ndarray:
    """Counts from SciPy's own solver, each off by about `noise` of itself."""
    exact = scipy.integrate.odeint(lambda y, _t: growth(y, TRUE_RATES), START, TIMES)
    return exact * np.random.default_rng(0).lognormal(0, noise, exact.shape)


def fit(counts: np.ndarray) -> np.ndarray:
    found = scipy.optimize.minimize(
        objective,
        np.log([0.8, 0.3, 0.15, 0.6]),
        args=(counts,),
        jac=True,
        method="L-BFGS-B",
        bounds=[(np.log(0.05), np.log(2))] * 4,
    )
    return np.exp(found.x)


if __name__ == "__main__":
    print("true rates:  ", TRUE_RATES)
    print("fitted rates:", fit(observe()).round(3))
    print(f"{objective.runs} calls ran the solver in Python, and {objective.replays} were replayed")
