"""Wrap SciPy's Bessel functions with their derivative, and fit a diffraction pattern with them.

The derivative is written with the operator itself, so it can be differentiated again. Here the
Hessian drives a Newton method and then gives the error bars.
"""

import numpy as np
import scipy.optimize
import scipy.special

import tdispatch as td


@td.library.custom_op("bessel::j")
def bessel_j(order: int, x: np.ndarray) -> np.ndarray:
    """The Bessel function of the first kind."""
    return scipy.special.jv(order, x)


bessel_j.register_derivative(
    x=lambda grad, order, x: grad * (bessel_j(order - 1, x) - bessel_j(order + 1, x)) / 2
)

TRUE_PARAMETERS = np.array([3.0, 1.7, 0.2])  # peak, aperture, background
RADII = np.linspace(0.05, 6, 200)
NOISE = 0.02


def airy_pattern(parameters: td.Tensor) -> td.Tensor:
    """The brightness at `RADII` behind a circular aperture."""
    peak, aperture, background = parameters
    x = aperture * RADII
    return peak * (2 * bessel_j(1, x) / x) ** 2 + background


def negative_log_likelihood(parameters: td.Tensor, measured: np.ndarray) -> td.Tensor:
    return td.sum(((airy_pattern(parameters) - measured) / NOISE) ** 2) / 2


def measure() -> np.ndarray:
    exact = airy_pattern(td.asarray(TRUE_PARAMETERS)).numpy()
    return np.random.default_rng(0).normal(exact, NOISE)


def fit(measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest parameters, and their standard errors."""
    hessian = td.autograd.jacobian(td.autograd.jacobian(negative_log_likelihood))
    found = scipy.optimize.minimize(
        td.value_and_grad(negative_log_likelihood),
        np.array([1.0, 1.0, 0.0]),
        args=(measured,),
        jac=True,
        hess=hessian,
        method="trust-exact",
    )
    return found.x, np.sqrt(np.diag(np.linalg.inv(hessian(found.x, measured))))


if __name__ == "__main__":
    names = ("peak", "aperture", "background")
    for name, true, value, error in zip(names, TRUE_PARAMETERS, *fit(measure()), strict=True):
        print(f"{name:10} {value:.4f} +- {error:.4f}  (true: {true})")
